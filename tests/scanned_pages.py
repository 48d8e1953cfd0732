"""Drawn scans, and a cleaner that changes nothing."""

from functools import cache

import numpy as np

from nearpix.eval.benchmarks.cleaning import drawn
from nearpix.retrieval.cleaning import Cleaner
from nearpix.retrieval.cleaning.operators import INK, PAPER, Operator

SIZE = 701, 500
UNCHANGED = Cleaner([[Operator(np.zeros((1, 3), np.int16), np.array([PAPER, INK, 0], np.int16))]])


@cache
def page(seed):
    """A scan, and its text alone. True is white."""
    return drawn(seed, SIZE)
