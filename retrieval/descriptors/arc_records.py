"""The layout of an outline's description. It stands apart, so that a search needs no OpenCV."""

import numpy as np

FINE_ARCS, COARSE_ARCS = 48, 24
ARCS = FINE_ARCS + COARSE_ARCS
STEPS = 100
"""A value of 1 is stored as this."""
BENDS = 8
"""An arc's first `even` values say how it bends, from a short reach to a long one."""
ARC = np.dtype([("even", "i1", 79), ("odd", "i1", 48)])
"""A mirror keeps an arc's `even` values, and changes the sign of its `odd` ones."""
