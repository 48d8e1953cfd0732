"""The plainest ways to segment, to trace and to clean an image. It imports no nearpix.

Each works at about the size that its counterpart does.

    plain_regions.py FUNCTION ARGUMENT...
"""

import sys
from typing import Any

import numpy as np
from PIL import Image

PATCH, WINDOW, LEARNED_PIXELS = 16, 11, 100_000


def _rgb(path: str, pixels: int = 98_304) -> Any:
    image = Image.open(path).convert("RGB")
    scale = min(1, (pixels / image.width / image.height) ** 0.5)
    return np.asarray(image.resize((round(image.width * scale), round(image.height * scale))))


def _patch_means(path: str) -> Any:
    return np.asarray(Image.fromarray(_rgb(path)).reduce(PATCH)).reshape(-1, 3) / 255


def _modes(rgb: Any) -> Any:
    import cv2

    return cv2.pyrMeanShiftFiltering(rgb, 0.03 * (rgb.size / 3) ** 0.5, 14)


def watershed(path: str) -> Any:
    from skimage import filters, segmentation

    return segmentation.watershed(filters.sobel(_rgb(path).mean(axis=2)), 100)


def palette(path: str) -> Any:
    from sklearn.cluster import KMeans

    return KMeans(16).fit_predict(_rgb(path, 2_400_000).reshape(-1, 3).astype(float))


def mean_shift(path: str) -> Any:
    from skimage.segmentation import felzenszwalb

    return felzenszwalb(_modes(_rgb(path)), 60, 0, 100)


def fuzzy_mean_shift(path: str) -> Any:
    """One mean shift, and then thirty rounds of fuzzy c-means."""
    colours = _modes(_rgb(path, 15_000)).reshape(-1, 3).astype(float)
    centres = np.random.default_rng(0).choice(colours, 4)
    for _ in range(30):
        nearness = 1 / (((colours[:, None] - centres) ** 2).sum(axis=2) + 1e-9)
        weights = (nearness / nearness.sum(axis=1, keepdims=True)) ** 2
        centres = weights.T @ colours / weights.sum(axis=0)[:, None]
    return weights.argmax(axis=1)


def dirichlet(path: str) -> Any:
    from sklearn.mixture import BayesianGaussianMixture

    colours = _modes(_rgb(path, 15_000)).reshape(-1, 3).astype(float)
    return BayesianGaussianMixture(n_components=8, tol=10, random_state=0).fit_predict(colours)


def merging(path: str) -> Any:
    """Superpixels, joined where their mean colours are alike."""
    from skimage import graph, segmentation

    labels = segmentation.slic(rgb := _rgb(path, 38_400), 600)
    return graph.cut_threshold(labels, graph.rag_mean_color(rgb, labels), 29)


def snake(path: str) -> Any:
    from skimage import filters, segmentation

    grey, turns = _rgb(path, 24_576).mean(axis=2) / 255, np.linspace(0, 2 * np.pi, 200)
    circle = np.array(grey.shape) / 2 + min(grey.shape) / 3 * np.c_[np.sin(turns), np.cos(turns)]
    return segmentation.active_contour(filters.gaussian(grey, 2), circle)


def equivalence(path: str) -> Any:
    return np.unique(_patch_means(path) // 0.25, axis=0, return_inverse=True)[1]


def tolerance(path: str) -> Any:
    from scipy.cluster.hierarchy import fclusterdata

    return fclusterdata(_patch_means(path), 0.25, "distance", "cityblock", method="complete")


def curves(path: str) -> Any:
    """A line and an ellipse for each chain of edge pixels, whether or not they fit it."""
    import cv2

    edges = cv2.Canny(_rgb(path, 400_000), 50, 150)
    chains = cv2.findContours(edges, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    return [
        (cv2.fitLine(chain, cv2.DIST_L2, 0, 0.01, 0.01), cv2.fitEllipse(chain))
        for chain in chains
        if len(chain) >= 12
    ]


def outline(path: str) -> Any:
    import cv2

    ink = (np.asarray(Image.open(path).convert("L")) < 128).view(np.uint8)
    contours = cv2.findContours(ink, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    return max(contours, key=len)


def match_outlines(a: Any, b: Any) -> float:
    """By Hu's moments."""
    import cv2

    return cv2.matchShapes(a, b, cv2.CONTOURS_MATCH_I1, 0)


def compare_outlines(a: str, b: str) -> float:
    return match_outlines(outline(a), outline(b))


def learn_cleaning(scan: str, corrected: str) -> Any:
    """One tree, on the square windows of some pixels."""
    from sklearn.tree import DecisionTreeClassifier

    before, after = (np.asarray(Image.open(path)) for path in (scan, corrected))
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(before, WINDOW // 2), (WINDOW,) * 2)
    y, x = np.random.default_rng(0).integers(before.shape, size=(LEARNED_PIXELS, 2)).T
    return DecisionTreeClassifier().fit(windows[y, x].reshape(len(y), -1), after[y, x])


def clean(scan: str, out: str) -> None:
    """A median, and then an opening of the ink."""
    import cv2

    paper = cv2.medianBlur(np.asarray(Image.open(scan).convert("L")), 3)
    paper = cv2.morphologyEx(paper, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    Image.fromarray(paper > 127).save(out)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
