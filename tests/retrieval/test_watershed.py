import higra
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import label
from support import photo

from nearpix.retrieval.segmenters import watershed


def same_partition(a, b):
    return (
        len(set(zip(a.ravel(), b.ravel(), strict=True))) == len(np.unique(a)) == len(np.unique(b))
    )


HIGRA = {
    "volume": higra.watershed_hierarchy_by_volume,
    "area": higra.watershed_hierarchy_by_area,
    "depth": higra.watershed_hierarchy_by_dynamics,
}


def check_against_higra(rgb, wanted, criterion):
    graph = higra.get_4_adjacency_graph(rgb.shape[:2])
    heights = higra.weight_graph(graph, rgb.astype(float), higra.WeightFunction.L1)
    tree, volumes = HIGRA[criterion](graph, heights)
    # Higra cuts only between different volumes, so ask for a count that ties leave reachable.
    theirs = higra.labelisation_horizontal_cut_from_num_regions(
        tree, volumes, min(wanted, tree.num_vertices() - tree.num_leaves())
    )
    assert same_partition(watershed.watershed(rgb, len(np.unique(theirs)), criterion), theirs)


@pytest.mark.parametrize("wanted", [2, 100, 400])
@pytest.mark.parametrize("criterion", HIGRA)
def test_a_photo_has_higras_regions(wanted, criterion):
    check_against_higra(np.asarray(photo(side=150)), wanted, criterion)


@given(st.integers(0, 2**32), st.integers(1, 30), st.integers(2, 256), st.sampled_from(list(HIGRA)))
def test_noise_has_higras_regions(seed, wanted, levels, criterion):
    check_against_higra(
        np.random.default_rng(seed).integers(0, levels, (12, 17, 3), np.uint8), wanted, criterion
    )


def test_regions_are_connected_and_as_many_as_asked():
    labels = watershed.watershed(np.asarray(photo(side=150)), 100)
    assert labels.max() + 1 == label(labels + 1, connectivity=1).max() == 100


def test_a_flat_image_is_one_region():
    assert not watershed.watershed(np.zeros((20, 30, 3), np.uint8), 100).any()


@given(st.integers(0, 2**32))
def test_each_waterfall_level_is_higras_watershed_of_the_last_ones_regions(seed):
    graph = higra.get_4_adjacency_graph((20, 25))
    heights = np.random.default_rng(seed).permutation(graph.num_edges()).astype(np.uint16)
    ends = np.column_stack(graph.edge_list()).astype(np.uint32)
    labels = higra.labelisation_watershed(graph, heights)
    for level in range(3):
        assert same_partition(watershed.waterfall_on(ends, heights, 500, level), labels)
        regions = higra.make_region_adjacency_graph_from_labelisation(graph, labels)
        passes = higra.rag_accumulate_on_edges(regions, higra.Accumulators.min, heights)
        labels = higra.rag_back_project_vertex_weights(
            regions, higra.labelisation_watershed(regions, passes)
        )
