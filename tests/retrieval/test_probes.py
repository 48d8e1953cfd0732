"""Each classic probe against a plain version of its formula."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.feature import graycomatrix
from support import photo

from nearpix.retrieval import UsageError
from nearpix.retrieval.descriptors import grid, probes
from nearpix.retrieval.descriptors.histograms import _local_binary_patterns, joint_histogram


def plain_colour(rgb, grey):
    r, g, b = rgb.reshape(-1, 3).mean(axis=0) / 255
    # The HSI hue as textbooks give it, by an arc cosine.
    root = math.sqrt((r - g) ** 2 + (r - b) * (g - b))
    angle = math.acos(np.clip((2 * r - g - b) / 2 / root, -1, 1)) if root > 1e-12 else 0
    hue = (angle if b <= g else 2 * math.pi - angle) / (2 * math.pi)
    return [grey.mean() / 255, r, g, b, hue, 1 - 3 * min(r, g, b) / (r + g + b) if r + g + b else 0]


def plain_edges(grey):
    """gx and gy, with 0 wherever the gradient is not a maximum along its own direction."""
    blur, slope = [1, 4, 6, 4, 1], [-1, -2, 0, 2, 1]
    gx = ndimage.correlate(grey.astype(float), np.outer(blur, slope), mode="mirror")
    gy = ndimage.correlate(grey.astype(float), np.outer(slope, blur), mode="mirror")
    power, kept = np.pad(gx**2 + gy**2, 1), np.zeros(grey.shape)
    for y, x in np.ndindex(grey.shape):
        angle = round(math.atan2(gy[y, x], gx[y, x]) / (math.pi / 4)) * math.pi / 4
        dy, dx = round(math.sin(angle)), round(math.cos(angle))
        kept[y, x] = power[y + 1, x + 1] >= max(
            power[y + 1 + dy, x + 1 + dx], power[y + 1 - dy, x + 1 - dx]
        )
    return (gx + 1j * gy) * kept


def plain_edge_probes(gradients):
    edges = gradients[gradients != 0]
    if not len(edges):
        return [0, 0]
    return [
        min(1, np.abs(edges).mean() / (255 * 48)),
        np.angle((edges**2).sum()) / (2 * math.pi) % 1,
    ]


def plain_texture(grey):
    counts = graycomatrix(grey // 8, [1], [0], 32)[:, :, 0, 0]
    p, (i, j) = counts / counts.sum(), np.indices((32, 32))
    mean_i, mean_j = (i * p).sum(), (j * p).sum()
    spread = math.sqrt(((i - mean_i) ** 2 * p).sum() * ((j - mean_j) ** 2 * p).sum())
    correlation = ((i - mean_i) * (j - mean_j) * p).sum() / spread if spread > 1e-9 else 1
    return [
        -(p[p > 0] * np.log2(p[p > 0])).sum() / math.log2(counts.sum()),
        math.sqrt(((i - j) ** 2 * p).sum()) / 31,
        (1 + correlation) / 2,
        (p**2).sum(),
        (p / (1 + abs(i - j))).sum(),
    ]


def check(rgb, patch):
    cut = grid.cut(rgb, patch)
    edges, expected = plain_edges(cut.grey), []
    for row, column in np.ndindex(rgb.shape[0] // patch, rgb.shape[1] // patch):
        at = np.s_[row * patch : (row + 1) * patch, column * patch : (column + 1) * patch]
        grey = cut.grey[at]
        expected.append(
            plain_colour(rgb[at], grey) + plain_edge_probes(edges[at]) + plain_texture(grey)
        )
    errors = np.abs(probes.measure_patches(cut) - 255 * np.array(expected))
    circular = np.isin(probes.CLASSIC, probes.CIRCULAR)
    errors[:, circular] = np.minimum(errors, 255 - errors)[:, circular]
    assert dict(zip(probes.CLASSIC, errors.max(axis=0), strict=True)) == pytest.approx(
        dict.fromkeys(probes.CLASSIC, 0), abs=0.51
    )


@pytest.mark.parametrize("patch", [5, 8, 16, 64])
def test_probes_of_a_photo(patch):
    check(np.asarray(photo(side=130)), patch)


@given(st.integers(0, 2**32), st.integers(4, 9), st.integers(1, 256))
def test_probes_of_noise(seed, patch, levels):
    check(np.random.default_rng(seed).integers(0, levels, (19, 21, 3), np.uint8), patch)


@pytest.mark.parametrize("value", [0, 128, 255])
def test_probes_of_a_flat_image(value):
    check(np.full((64, 64, 3), value, np.uint8), 64)


def test_lists_of_probes():
    assert probes.select(" Edge , grey,edge-intensity,") == (
        "grey",
        "edge-intensity",
        "edge-orientation",
    )
    for wrong in ("edge,shape", ","):
        with pytest.raises(UsageError):
            probes.select(wrong)


@given(st.integers(0, 2**32))
def test_a_joint_histogram_shares_each_value_by_a_tent(seed):
    line, circle = np.random.default_rng(seed).uniform(0, 1, (2, 9))
    along = (1 - np.abs(line[:, None] * 3 - np.arange(4))).clip(0)
    around = (1 - np.abs((circle[:, None] * 5 - np.arange(5) + 2.5) % 5 - 2.5)).clip(0)
    assert joint_histogram([(line, 4)], circular=(circle, 5)) == pytest.approx(
        (along.T @ around).ravel()
    )


def test_local_binary_patterns():
    plane = np.random.default_rng(0).integers(235, 256, (9, 40), np.uint8)
    ring = [(-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1)]
    codes = [
        sum(
            2**bit * (int(plane[y + dy, x + dx]) > int(plane[y, x]) + 3)
            for bit, (dy, dx) in enumerate(ring)
        )
        for y in range(1, 8)
        for x in range(1, 39)
    ]
    assert _local_binary_patterns(plane, 3).tolist() == np.bincount(codes, minlength=256).tolist()
