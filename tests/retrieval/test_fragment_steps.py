"""The neighbours, triangles and components behind shared fragments, against plain versions."""

from itertools import combinations

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from nearpix.retrieval.matching import fragments


@pytest.mark.parametrize("seed", range(20))
def test_components_are_scipys(seed):
    starts, ends = np.random.default_rng(seed).integers(40, size=(2, 3 * seed))
    ours = fragments._components(40, starts, ends)
    graph = coo_array((np.ones(len(starts)), (starts, ends)), shape=(40, 40))
    theirs = connected_components(graph, directed=False)[1]
    assert ((ours == ours[:, None]) == (theirs == theirs[:, None])).all()


def winding(a, b, c):
    """1 or −1, or 0 for a triangle that is too small, large or thin."""
    sides = abs(a - b), abs(b - c), abs(c - a)
    angles = np.angle([(b - a) / (c - a), (c - b) / (a - b), (a - c) / (b - c)])
    sized = min(sides) > fragments.SHORTEST_SIDE and max(sides) < fragments.LONGEST_SIDE
    return np.sign(angles[0]) * (sized and np.sin(abs(angles).min()) > fragments.LEAST_SINE)


@pytest.mark.parametrize("count", [7, 25, 40])
def test_triangles_are_the_well_shaped_ones_among_neighbours(count):
    random = np.random.default_rng(count)
    ours = random.uniform(0, 0.5, (count, 2)) @ [1, 1j]
    theirs = 0.8j * ours + random.normal(0, 0.03, (count, 2)) @ [1, 1j]
    both = np.column_stack([ours.real, ours.imag, theirs.real, theirs.imag])
    near = KDTree(both).query(both, min(fragments.NEIGHBOURS + 1, count))[1].tolist()
    triples = {tuple(sorted((i, *two))) for i, *others in near for two in combinations(others, 2)}
    expected = [t for t in sorted(triples) if winding(*ours[[*t]]) * winding(*theirs[[*t]]) > 0]
    assert expected
    assert sorted(map(tuple, fragments._triangles(ours, theirs).tolist())) == expected
