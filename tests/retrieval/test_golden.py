"""Each stored descriptor is still what release 0.1.0 stored, so that old indexes stay valid.

If one must change, it needs a new version in the index. Do not make the golden arrays again.
"""

import numpy as np
import pytest
from released_files import GOLDEN_PHOTOS, describe_golden, golden
from scipy.spatial.distance import cdist


@pytest.fixture(scope="module", params=GOLDEN_PHOTOS)
def now_and_then(request):
    """Gives a descriptor of one photo as it is computed today, and as the release stored it."""
    described = describe_golden(request.param)

    def both(descriptor):
        now, then = getattr(described, descriptor), golden(request.param, descriptor)
        assert (now.dtype, now.shape) == (then.dtype, then.shape)
        return now, then

    return both


@pytest.mark.parametrize("descriptor", ["patches", "classes", "regions", "histograms", "thumbnail"])
def test_the_bytes_are_the_same(now_and_then, descriptor):
    """They are equal with SIMD from SSE4 to AVX-512, and with OpenCV 4.10 and 5.1."""
    now, then = now_and_then(descriptor)
    assert now.tobytes() == then.tobytes()


def test_the_keypoints_are_the_same_within_rounding(now_and_then):
    """OpenCV's versions interpolate differently, which moves a few codes and swaps a few points."""
    now, then = now_and_then("keypoints")
    # One corner may occur on several levels, so the size is part of what makes a keypoint itself.
    distances = cdist(*(np.c_[one["place"], one["size"]] for one in (then, now)), "chebyshev")
    kept = distances.min(axis=1) <= 1
    assert kept.mean() > 0.95
    now, then = now[distances.argmin(axis=1)[kept]], then[kept]
    assert (now["size"] == then["size"]).all()
    assert (now["angle"] == then["angle"]).mean() > 0.9
    assert (now["levels"] == then["levels"]).mean() > 0.9


def test_the_learned_classes_are_the_same_within_the_models_rounding(now_and_then):
    """The int8 model rounds differently on each kind of CPU, and k-means magnifies that.

    So the bounds are tight for the weighted mean of the centres, which hardly depends on how the
    parts were divided, and loose for the classes themselves. With AVX2 in place of VNNI, with other
    photos for calibration, or with 1% of the pixels off by one level, the means have a cosine over
    0.98 and lengths within 0.007, the classes lie under 0.27 apart, and their radii within 0.1.
    """
    now, then = now_and_then("learned")
    ours, theirs = (one["centres"] / 320 for one in (now, then))
    means = now["weights"] @ ours, then["weights"] @ theirs
    lengths = np.linalg.norm(means, axis=1)
    assert means[0] @ means[1] / lengths.prod() > 0.975
    assert lengths[0] == pytest.approx(lengths[1], abs=0.009)

    distances = cdist(ours, theirs)
    assert now["weights"].sum() == pytest.approx(1, abs=1e-5)
    assert now["weights"] @ distances.min(axis=1) < 0.32
    assert then["weights"] @ distances.min(axis=0) < 0.32
    assert now["weights"] @ now["radii"] == pytest.approx(then["weights"] @ then["radii"], abs=0.13)
