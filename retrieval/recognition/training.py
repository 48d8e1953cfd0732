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


def train(
    images: Sequence[Source], labels: Sequence[str | Collection[str]], recipe: Recipe | None = None
) -> Model:
    """Each image has one label, or a collection of all that it shows."""
    if len(images) != len(labels):
        raise UsageError(f"there are {len(images)} images, but labels for {len(labels)}")
    recipe, shown = (
        recipe or Recipe(),
        [{one} if isinstance(one, str) else set(one) for one in labels],
    )
    classes = sorted(set().union(*shown))
    truth = np.array([[1 if name in names else -1 for name in classes] for names in shown])
    check(truth, classes, recipe)
    return fit(reader_of(images, recipe), truth, classes, recipe)


def check(truth: Array, classes: Sequence[str], recipe: Recipe) -> None:
    """`truth` is (images, classes): 1 for shown, −1 for not shown, and 0 for left out."""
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
    check(truth, classes, recipe)
    fitted = recipe.fit(read)
    vectors = recipe.vectors(read, fitted)
    distances = squared_distances(vectors, vectors)
    code = output_code(len(classes), recipe.codes)
    targets = truth if code is None else code[truth.argmax(axis=1)]
    learned, typical = recipe.name == "learned", max(float(distances.mean()), 1e-9)
    cs = [recipe.c] if recipe.c else [LEARNED_C] if learned else CS
    gammas = (
        [recipe.gamma]
        if recipe.gamma
        else np.array([LEARNED_GAMMA] if learned else GAMMAS) / typical
    )

    duals, (biases, chosen, merits) = np.zeros(targets.shape), np.full((3, targets.shape[1]), -1.0)
    outputs = np.empty(targets.shape)
    for gamma in gammas:
        kernel = np.exp(-gamma * distances.astype(float))
        for machine, column in enumerate(targets.T):
            rows = np.flatnonzero(column)
            part, wanted = kernel if column.all() else kernel[np.ix_(rows, rows)], column[rows]
            merit, c = _validate(part, wanted, cs) if len(cs) * len(gammas) > 1 else (0, cs[0])
            if merit > merits[machine]:
                duals[rows, machine], biases[machine] = _svm(part, wanted, c)
                chosen[machine], merits[machine] = gamma, merit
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
        chosen,
        decoding,
    )


def output_code(classes: int, kind: str | None) -> Array | None:
    """(classes, machines) of 1, −1 and 0: the side that each machine puts each class on."""
    if kind is None:
        return None
    single = np.eye(classes, dtype=int)
    if kind == "one-vs-one":
        return np.column_stack([a - b for a, b in itertools.combinations(single, 2)])
    # Random thirds, with one class forced to each side in turn, so that none is ever left out.
    count = max(classes, math.ceil(15 * math.log2(classes)))
    code, machines = np.random.default_rng(0).integers(-1, 2, (classes, count)), np.arange(count)
    code[machines % classes, machines], code[(machines + 1) % classes, machines] = 1, -1
    return np.unique(code, axis=1)


def loss_weighted(code: Array, outputs: Array, labels: Array) -> Array:
    """Escalera, eqs. 5 to 7 with a linear loss: a machine counts as often as it was right."""
    right = np.sign(outputs) == code[labels]
    performance = np.array([right[labels == label].mean(axis=0) for label in range(len(code))])
    return np.asarray(code * performance / np.maximum(performance.sum(axis=1, keepdims=True), 1e-9))


def _is_exclusive(truth: Array) -> bool:
    return bool(((truth > 0).sum(axis=1) == 1).all())


def _validate(kernel: Array, wanted: Array, cs: Sequence[float]) -> tuple[float, float]:
    """The best cross-validated AUC, and its C. Accuracy would reward saying no to a rare class."""
    folds = np.empty(len(wanted), int)
    folds[np.lexsort((np.random.default_rng(0).random(len(wanted)), wanted))] = (
        np.arange(len(wanted)) % FOLDS
    )
    aucs = np.zeros(len(cs))
    for held in (folds == fold for fold in range(FOLDS)):
        inner, outer = kernel[np.ix_(~held, ~held)], kernel[np.ix_(held, ~held)]
        for place, c in enumerate(cs):
            outputs = outer @ _svm(inner, wanted[~held], c)[0]
            aucs[place] += (
                np.mean(outputs[wanted[held] > 0, None] > outputs[wanted[held] < 0]) / FOLDS
            )
    return float(aucs.max()), cs[int(aucs.argmax())]


def _svm(kernel: Array, wanted: Array, c: float) -> tuple[Array, float]:
    """A dual coefficient for every image, and the bias."""
    import sklearn
    from sklearn.svm import SVC

    sizes = {side: len(wanted) / (2 * np.count_nonzero(wanted == side)) for side in (-1, 1)}
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        machine: Any = SVC(C=c, kernel="precomputed", class_weight=sizes).fit(kernel, wanted)
    duals = np.zeros(len(wanted))
    duals[machine.support_] = machine.dual_coef_[0]
    return duals, float(machine.intercept_[0])
