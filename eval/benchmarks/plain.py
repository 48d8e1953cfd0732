"""The plainest way to do each of nearpix's jobs with its dependencies. It imports no nearpix.

Segmenting, outlines and cleaning are in `plain_regions.py`.

    plain.py FUNCTION ARGUMENT...
"""

import hashlib
import os
import sys
import tempfile
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

SIZE, PATCH = (384, 256), 16


def pixels(path: str) -> Any:
    return np.asarray(Image.open(path).convert("RGB").resize(SIZE))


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


def _vectors(count: str) -> Any:
    """They stand for those that a script would have saved."""
    return np.random.default_rng(0).random((int(count), 384), np.float32)


def mean_average_precision(count: str) -> Any:
    vectors, labels = _vectors(count), np.arange(int(count)) % 10
    right = labels[np.argsort(-vectors @ vectors.T)[:, 1:]] == labels[:, None]
    return (right * right.cumsum(axis=1) / np.arange(1, int(count))).sum() / right.sum()


def classifier(count: str) -> Any:
    from sklearn.svm import SVC

    return SVC().fit(_vectors(count), np.arange(int(count)) % 10)


def odd_labels(count: str) -> Any:
    """An audit's simplest part: the images whose neighbours have other labels."""
    vectors, labels = _vectors(count), np.arange(int(count)) % 10
    neighbours = np.argsort(-vectors @ vectors.T)[:, 1:11]
    return np.argsort((labels[neighbours] == labels[:, None]).mean(axis=1))


def informative_probes(count: str) -> Any:
    from sklearn.feature_selection import mutual_info_classif

    return mutual_info_classif(_vectors(count)[:, :13], np.arange(int(count)) % 10)


def themes(count: str) -> Any:
    """It has to be told how many there are."""
    from sklearn.cluster import MiniBatchKMeans

    return MiniBatchKMeans(round((int(count) / 2) ** 0.5)).fit_predict(_vectors(count))


def encode(model: str, folder: str) -> Any:
    """The vectors of a folder's images, or of one image, by an ONNX file."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    session, place = onnxruntime.InferenceSession(model), Path(folder)
    paths = place.glob("*.jpg") if place.is_dir() else [place]
    images = (Image.open(path).convert("RGB").resize((224, 224)) for path in paths)
    batches = (np.asarray(image, np.float32).transpose(2, 0, 1)[None] / 255 for image in images)
    return [session.run(None, {"input": batch}) for batch in batches]


def store_vectors(file: str) -> None:
    import duckdb

    with np.load(file) as arrays, tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/vectors.npy", arrays["vector"])
        with duckdb.connect(f"{folder}/paths.duckdb") as db:
            db.register("given", {"path": arrays["path"].astype(object)})
            db.execute("CREATE TABLE paths AS FROM given")


def frames(video: str, every: str) -> Any:
    import av

    with av.open(video) as file:
        file.streams.video[0].thread_type = "AUTO"
        return [frame.to_image() for frame in islice(file.decode(video=0), 0, None, int(every))]


def pages(document: str) -> Any:
    import pypdfium2

    return [page.render().to_pil() for page in pypdfium2.PdfDocument(document)]


def move_twins(folder: str, spare: str) -> None:
    """Move the files whose bytes equal an earlier one's."""
    seen = set()
    for path in sorted(Path(folder).iterdir()):
        if (digest := hashlib.sha256(path.read_bytes()).digest()) in seen:
            path.rename(Path(spare, path.name))
        seen.add(digest)


def move_back(spare: str, folder: str) -> None:
    for path in list(Path(spare).iterdir()):
        path.rename(Path(folder, path.name))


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
