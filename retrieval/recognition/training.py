"""Fitting RBF support-vector machines, one a class or one for each column of an output code."""

import itertools
import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.errors import NearpixError, UsageError
from nearpix.retrieval.descriptors.records import Reader
from nearpix.retrieval.recognition.model import Model, reader_of, squared_distances
from nearpix.retrieval.recognition.recipes import Recipe
from nearpix.retrieval.sources.items import Source

FOLDS = 5
MOST_IMAGES = 15_000  # The kernel between all of them is held in memory.
CS = (0.5, 4.0, 32.0, 256.0)
GAMMAS = (0.125, 0.5, 2.0)  # As multiples of 1 / the mean squared distance.
# Learned probes separate classes so well that validation cannot tell settings apart.
LEARNED_C, LEARNED_GAMMA = 4.0, 1.0
SPARSE_MACHINES_PER_BIT = 15  # A sparse random code has 15·log₂(classes) columns.


def train(
    images: Sequence[Source], labels: Sequence[str | Collection[str]], recipe: Recipe | None = None
) -> Model:
    """Train a classifier.

    Args:
        images: Paths, files' bytes, arrays or Pillow images.
        labels: For each image, its class, or a collection of all the classes that it shows.
        recipe: How an image becomes a vector, and the SVMs' settings. By default, `Recipe()`.
    """
    if len(images) != len(labels):
        raise UsageError(f"there are {len(images)} images, but labels for {len(labels)}")
    recipe = recipe or Recipe()
    shown = [{one} if isinstance(one, str) else set(one) for one in labels]
    classes = sorted(set().union(*shown))
    truth = np.array([[1 if name in names else -1 for name in classes] for names in shown])
    check(truth, classes, recipe)
    return fit(reader_of(images, recipe), truth, classes, recipe)


def check(truth: Array, classes: Sequence[str], recipe: Recipe) -> None:
    """Raise `NearpixError` unless `recipe` can be trained on these examples.

    Args:
        truth: (images, classes): 1 for shown, −1 for not shown, and 0 for left out.
        classes: The name of each column of `truth`.
        recipe: It says whether cross-validation, which needs more examples, will run.
    """
    if not len(classes) or len(truth) > MOST_IMAGES:
        raise NearpixError(f"training takes up to {MOST_IMAGES:,} labelled images")
    least = 1 if recipe.c and recipe.gamma else FOLDS
    for name, column in zip(classes, truth.T, strict=True):
        if min(counts := ((column > 0).sum(), (column < 0).sum())) < least:
            raise NearpixError(
                f"too few examples of {name!r}: {counts[0]} training images show it and "
                f"{counts[1]} do not, and each needs {least}; add images, or remove the class"
            )
    if recipe.codes and not _is_exclusive(truth):
        raise NearpixError("output codes need exactly one class an image; leave out --codes")


def fit(read: Reader, truth: Array, classes: Sequence[str], recipe: Recipe) -> Model:
    """Train on images that are already described.

    `read` gives their stored descriptions. The other parameters are those of `check`.
    """
    check(truth, classes, recipe)
    fitted = recipe.fit(read)
    vectors = recipe.vectors(read, fitted)
    distances = squared_distances(vectors, vectors)
    code = output_code(len(classes), recipe.codes)
    targets = truth if code is None else code[truth.argmax(axis=1)]
    learned, mean_distance = recipe.name == "learned", max(float(distances.mean()), 1e-9)
    cs = [recipe.c] if recipe.c else [LEARNED_C] if learned else CS
    gammas = (
        [recipe.gamma]
        if recipe.gamma
        else np.array([LEARNED_GAMMA] if learned else GAMMAS) / mean_distance
    )

    duals, outputs = np.zeros(targets.shape), np.empty(targets.shape)
    biases, chosen_gammas, best_aucs = np.full((3, targets.shape[1]), -1.0)
    has_choice = len(cs) * len(gammas) > 1
    for gamma in gammas:
        kernel = np.exp(-gamma * distances.astype(float))
        for machine, column in enumerate(targets.T):
            rows = np.flatnonzero(column)
            part, sides = kernel if column.all() else kernel[np.ix_(rows, rows)], column[rows]
            score, c = _cross_validate(part, sides, cs) if has_choice else (0, cs[0])
            if score > best_aucs[machine]:
                duals[rows, machine], biases[machine] = _svm(part, sides, c)
                chosen_gammas[machine], best_aucs[machine] = gamma, score
                outputs[:, machine] = kernel @ duals[:, machine] + biases[machine]
    decoding = (
        np.eye(len(classes)) if code is None else loss_weighted(code, outputs, truth.argmax(axis=1))
    )
    used = duals.any(axis=1)
    return Model(
        recipe,
        list(classes),
        _is_exclusive(truth),
        fitted,
        vectors[used],
        duals[used],
        biases,
        chosen_gammas,
        decoding,
    )


def output_code(classes: int, kind: str | None) -> Array | None:
    """(classes, machines) of 1, −1 and 0: the side that each machine puts each class on.

    `classes` is their number. `kind` is "one-vs-one", "sparse", or None for no code.
    """
    if kind is None:
        return None
    identity = np.eye(classes, dtype=int)
    if kind == "one-vs-one":
        return np.column_stack([a - b for a, b in itertools.combinations(identity, 2)])
    # 1, −1 and 0 are equally likely. Each machine then has one class forced to each side, in
    # turn, so that no machine has an empty side and no class goes unused.
    count = max(classes, math.ceil(SPARSE_MACHINES_PER_BIT * math.log2(classes)))
    code, machines = np.random.default_rng(0).integers(-1, 2, (classes, count)), np.arange(count)
    code[machines % classes, machines], code[(machines + 1) % classes, machines] = 1, -1
    return np.unique(code, axis=1)


def loss_weighted(code: Array, outputs: Array, labels: Array) -> Array:
    """The decoding matrix, in which a machine counts for a class as often as it was right.

    These are Escalera's eqs. 5 to 7, with a linear loss.

    Args:
        code: (classes, machines), from `output_code`.
        outputs: (images, machines): the decision values for the training images.
        labels: Each image's class, as a row of `code`.
    """
    right = np.sign(outputs) == code[labels]
    performance = np.array([right[labels == label].mean(axis=0) for label in range(len(code))])
    return np.asarray(code * performance / np.maximum(performance.sum(axis=1, keepdims=True), 1e-9))


def auc(sides: Array, outputs: Array) -> float:
    """The chance that an image on side 1 has a higher output than one on side −1. A tie is half.

    scikit-learn's takes longer to check its input than a small machine does to train.
    """
    lower, shown = np.sort(outputs[sides < 0]), outputs[sides > 0]
    beaten = np.searchsorted(lower, shown, "left") + np.searchsorted(lower, shown, "right")
    return float(beaten.mean() / (2 * len(lower)))


def _is_exclusive(truth: Array) -> bool:
    return bool(((truth > 0).sum(axis=1) == 1).all())


def _cross_validate(kernel: Array, sides: Array, cs: Sequence[float]) -> tuple[float, float]:
    """The best cross-validated AUC, and its C. Accuracy would reward saying no to a rare class."""
    from sklearn.model_selection import StratifiedKFold

    aucs = np.zeros(len(cs))
    for taught, held in StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(sides, sides):
        training, testing = kernel[np.ix_(taught, taught)], kernel[np.ix_(held, taught)]
        for place, c in enumerate(cs):
            outputs = testing @ _svm(training, sides[taught], c)[0]
            aucs[place] += auc(sides[held], outputs) / FOLDS
    return float(aucs.max()), cs[int(aucs.argmax())]


def _svm(kernel: Array, sides: Array, c: float) -> tuple[Array, float]:
    """A dual coefficient for every image, and the bias."""
    import sklearn
    from sklearn.svm import SVC

    balance = {side: len(sides) / (2 * np.count_nonzero(sides == side)) for side in (-1, 1)}
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        machine: Any = SVC(C=c, kernel="precomputed", class_weight=balance).fit(kernel, sides)
    duals = np.zeros(len(sides))
    duals[machine.support_] = machine.dual_coef_[0]
    return duals, float(machine.intercept_[0])
