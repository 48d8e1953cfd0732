"""The plainest way to do each of nearpix's jobs with its dependencies. It imports no nearpix.

plain.py FUNCTION ARGUMENT...
"""

import sys
from typing import Any

import numpy as np
from PIL import Image

SIZE, PATCH = (384, 256), 16


def pixels(path: str) -> Any:
    return np.asarray(Image.open(path).convert("RGB").resize(SIZE))


def patch_means(path: str) -> Any:
    blocks = pixels(path).reshape(SIZE[1] // PATCH, PATCH, -1, PATCH, 3)
    return blocks.mean(axis=(1, 3)).reshape(-1, 3) / 255


def texture(grey: Any, patch: int) -> Any:
    from skimage.feature import graycomatrix, graycoprops

    names, levels = ("entropy", "contrast", "correlation", "ASM", "homogeneity"), grey // 8
    matrices = (
        graycomatrix(levels[top : top + patch, left : left + patch], [1], [0], 32)
        for top in range(0, grey.shape[0], patch)
        for left in range(0, grey.shape[1], patch)
    )
    return np.array([[graycoprops(matrix, name)[0, 0] for name in names] for matrix in matrices])


def probes(path: str) -> Any:
    return texture(np.asarray(Image.open(path).convert("L").resize(SIZE)), PATCH)


def compare(a: str, b: str) -> Any:
    return measure("tnm", probes(a), probes(b))


def measure(name: str, x: Any, y: Any) -> Any:
    """Measures that share their costly step stand for each other."""
    from scipy.spatial.distance import cdist

    if name == "mahalanobis":
        gap, pooled = x.mean(axis=0) - y.mean(axis=0), (np.cov(x.T) + np.cov(y.T)) / 2
        return gap @ np.linalg.solve(pooled + 1e-5 * np.eye(len(gap)), gap)
    if name == "hamming":
        return len(set(map(tuple, x // 0.4)) ^ set(map(tuple, y // 0.4)))
    if name == "histogram":
        return np.minimum(*(np.histogram(z, 256, (-1, 1))[0] for z in (x, y))).sum()
    if name == "cosine":
        return cdist([x.mean(axis=0)], [y.mean(axis=0)], "cosine")
    if name.endswith("hausdorff"):
        distances = cdist(x, y, "cityblock")
        return max(distances.min(axis=0).max(), distances.min(axis=1).max())
    near = cdist(*[np.vstack([x, y])] * 2, "cityblock") <= 0.4 * x.shape[1] / 13
    if name == "tnm-cliques":
        import networkx

        return len(list(networkx.find_cliques(networkx.Graph(np.argwhere(near).tolist()))))
    a, b = near[: len(x)].sum(axis=0), near[len(x) :].sum(axis=0)
    return ((a + b) * np.minimum(a, b) / np.maximum(a, b)).sum() / (a + b).sum()


def nearest(vectors: Any) -> Any:
    return np.argsort(-vectors @ vectors[0])[:10]


def segment(path: str, method: str) -> Any:
    """The labels, at the working size."""
    if method == "palette":
        from sklearn.cluster import KMeans

        image = Image.open(path).convert("RGB")
        image.thumbnail((1800, 1800))
        return KMeans(16).fit_predict(np.asarray(image, float).reshape(-1, 3))
    if method == "mean-shift":
        import cv2
        from skimage.segmentation import felzenszwalb

        return felzenszwalb(cv2.pyrMeanShiftFiltering(pixels(path), 9, 14), 60, 0, 100)
    if method in ("grid", "equivalence"):
        return np.unique(patch_means(path) // 0.25, axis=0, return_inverse=True)[1]
    if method == "tolerance":
        from scipy.cluster.hierarchy import fclusterdata

        return fclusterdata(patch_means(path), 0.25, "distance", "cityblock", method="complete")
    from skimage.filters import sobel
    from skimage.segmentation import watershed

    return watershed(sobel(pixels(path).mean(axis=2)), 100)


def features(path: str, kind: str = "ORB") -> Any:
    import cv2

    image = Image.open(path).convert("L")
    image.thumbnail((800, 800))
    points, vectors = getattr(cv2, kind).create(2000).detectAndCompute(np.asarray(image), None)
    return np.array([point.pt for point in points]), vectors


def inliers(ours: Any, theirs: Any) -> int:
    import cv2

    if min(len(ours[0]), len(theirs[0])) < 4:
        return 0
    norm = cv2.NORM_HAMMING if ours[1].dtype == np.uint8 else cv2.NORM_L2
    pairs = cv2.BFMatcher(norm).knnMatch(ours[1], theirs[1], 2)
    good = np.array([(a.queryIdx, a.trainIdx) for a, b in pairs if a.distance < 0.75 * b.distance])
    if len(good) < 4:
        return 0
    return int(cv2.findHomography(ours[0][good[:, 0]], theirs[0][good[:, 1]], cv2.RANSAC)[1].sum())


def fragments(a: str, b: str) -> int:
    """It finds one object at most."""
    return inliers(features(a, "SIFT"), features(b, "SIFT"))


def perceptual_hash(path: str) -> np.uint64:
    """The usual 64 bits: which of the lowest DCT coefficients exceed their median."""
    from scipy.fft import dctn

    small = Image.open(path).convert("L").resize((32, 32), Image.Resampling.LANCZOS)
    lowest = dctn(np.asarray(small, float))[:8, :8]
    return np.uint64(np.packbits(lowest > np.median(lowest)).view(np.uint64)[0])


def preview(path: str) -> None:
    import io

    image = Image.open(path)
    image.thumbnail((800, 800))
    image.convert("RGB").save(io.BytesIO(), "JPEG")


def sql(catalogue: str, statements: str) -> Any:
    import duckdb

    with duckdb.connect() as db:
        db.execute("ATTACH '{}' AS c (READ_ONLY); USE c".format(catalogue.replace("'", "''")))
        return db.execute(statements).fetchall()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
