"""A fitted curve in an image's pixels: its equation, its parameters, and its path."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.sources.decoding import Box

_ROUND = 1e-6  # How little a circle's two axes differ, in proportion.
_TRACE_STEPS = 96


@dataclass(frozen=True, eq=False)
class Curve:
    """The points of `box` where (x, y, 1)·`form`·(x, y, 1) is 0. Its sides differ by `contrast`."""

    form: Array
    box: Box
    contrast: float

    @classmethod
    def from_window(cls, curve: Array, window: Box, box: Box, contrast: float) -> "Curve":
        """From the coefficients that `conics` gives for a window at that place."""
        c, x, y, xx, yy, xy = curve
        form = np.array([[xx, xy / 2, x / 2], [xy / 2, yy, y / 2], [x / 2, y / 2, c]])
        left, top, width, height = window
        moved = _substituted(form, (width / 2, height / 2), (left + width / 2, top + height / 2))
        return cls(moved, box, contrast)

    @property
    def is_line(self) -> bool:
        return not self.form[:2, :2].any()

    def enlarged(self, factor: float) -> "Curve":
        """In the pixels of the same image at `factor` times the size."""
        shift, (left, top, width, height) = (factor - 1) / 2, np.multiply(self.box, factor).tolist()
        form = _substituted(self.form, (factor, factor), (shift, shift))
        return Curve(form, (left + shift, top + shift, width, height), self.contrast)

    def parameters(self) -> dict[str, Any]:
        """As JSON gives them. An angle is in degrees, from the x axis towards the y axis."""
        (xx, xy, x), (_, yy, y), (_, _, c) = self.form
        coefficients = np.array([c, 2 * x, 2 * y, xx, yy, 2 * xy])
        return self._geometry() | {
            "coefficients": (coefficients / np.linalg.norm(coefficients)).tolist(),
            "box": list(self.box),
            "contrast": self.contrast,
        }

    def values(self, x: Array, y: Array) -> Array:
        """(y, x): its function on a grid. The sign says on which side a point lies."""
        (xx, xy, px), (_, yy, py), (_, _, c) = self.form.tolist()
        y = y[:, None]
        return np.asarray(c + (2 * px + xx * x) * x + (2 * py + yy * y) * y + 2 * xy * y * x)

    def crosses_its_box(self) -> bool:
        """Whether it has any `traces`."""
        values = self._over_the_box()
        return bool(values.min() < 0 < values.max())

    def traces(self) -> list[Array]:
        """Its stretches within the box, each as rows of x and y."""
        from skimage.measure import find_contours

        left, top, width, height = self.box
        found = find_contours(self._over_the_box().T, 0)
        return [(left, top) + trace / _TRACE_STEPS * (width, height) for trace in found]

    def _over_the_box(self) -> Array:
        left, top, width, height = self.box
        steps = np.arange(_TRACE_STEPS + 1) / _TRACE_STEPS
        return self.values(left + width * steps, top + height * steps)

    def _geometry(self) -> dict[str, Any]:
        quadratic, linear, constant = self.form[:2, :2], self.form[:2, 2], self.form[2, 2]
        if self.is_line:
            ends = [point.tolist() for trace in self.traces() for point in trace[[0, -1]]]
            return {"kind": "line", "angle": _degrees(-linear[1], linear[0]), "ends": ends}
        scales, directions = np.linalg.eigh(quadratic)
        if np.abs(scales).min() < _ROUND * np.abs(scales).max():
            return {"kind": "parabola", "angle": _degrees(*directions[:, np.abs(scales).argmin()])}
        centre = -np.linalg.solve(quadratic, linear)
        squares = -(constant + linear @ centre) / scales
        order = np.argsort(-squares)
        radii = np.sqrt(np.abs(squares[order])).tolist()
        if math.isclose(*squares, rel_tol=_ROUND):
            return {"kind": "circle", "centre": centre.tolist(), "radius": radii[0]}
        return {
            "kind": "ellipse" if squares.min() > 0 else "hyperbola",
            "centre": centre.tolist(),
            "radii": radii,
            "angle": _degrees(*directions[:, order[0]]),
        }


def _substituted(form: Array, scale: tuple[float, float], shift: tuple[float, float]) -> Array:
    """The same curve in coordinates that are the old ones times `scale`, plus `shift`."""
    back = np.linalg.inv(np.array([[scale[0], 0, shift[0]], [0, scale[1], shift[1]], [0, 0, 1]]))
    return np.asarray(back.T @ form @ back)


def _degrees(x: float, y: float) -> float:
    return math.degrees(math.atan2(y, x)) % 180
