"""Each stored descriptor is still what release 0.1.0 stored, so that old indexes stay valid.

If one must change, it needs a new version in the index. Do not make the golden arrays again.
"""

import numpy as np
import pytest
from released_files import GOLDEN_PHOTOS, describe_golden, golden
from scipy.spatial.distance import cdist

from nearpix.retrieval.description import DESCRIPTORS
from nearpix.retrieval.descriptors.mops import Keypoints
from nearpix.retrieval.matching import verification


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


@pytest.mark.parametrize("photo", GOLDEN_PHOTOS)
def test_the_keypoints_are_those_of_version_2_within_rounding(photo):
    """OpenCV's versions interpolate differently, which moves a few codes and swaps a few points."""
    assert DESCRIPTORS["keypoints"].version == 2
    now, then = describe_golden(photo).keypoints, golden(photo, "keypoints-2")
    assert (now.dtype, now.shape) == (then.dtype, then.shape)
    now, shared = shared_keypoints(now, then)
    assert len(shared) > 0.95 * len(then)
    assert (now["size"] == shared["size"]).all()
    assert (now["angle"] == shared["angle"]).mean() > 0.9
    assert (now["levels"] == shared["levels"]).mean() > 0.9


@pytest.mark.parametrize("photo", GOLDEN_PHOTOS)
def test_keypoints_of_version_1_mean_the_same_and_still_match(photo):
    """Version 2 chooses other corners, but describes each as before."""
    now, then = describe_golden(photo).keypoints, golden(photo, "keypoints")
    new, old = shared_keypoints(now, then)
    assert len(old) > 50
    assert (new["levels"][:, 1:] == old["levels"][:, 1:]).mean() > 0.9
    assert not Keypoints.of_records(then).on_backdrop.any()
    assert verification.match(*map(Keypoints.of_records, (now, then))).verified


def shared_keypoints(now, then):
    # One corner may occur on several levels, so the size is part of what makes a keypoint itself.
    distances = cdist(*(np.c_[one["place"], one["size"]] for one in (then, now)), "chebyshev")
    kept = distances.min(axis=1) <= 1
    return now[distances.argmin(axis=1)[kept]], then[kept]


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
