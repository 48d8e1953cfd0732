"""A binary image at eight pixels a byte, laid out so that any translation of it is a slice."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearpix.index.arrays import Array

REACH = 64  # No point of a window lies further from its centre, in rows or in columns.


@dataclass(frozen=True, eq=False)
class Bitmap:
    """`rows` are packed, and each ends in at least `REACH` clear bits. Beyond the image is paper.

    Those bits are the right margin of their own row, and the left margin of the next.
    """

    rows: Array
    width: int

    @classmethod
    def of(cls, ink: Array) -> "Bitmap":
        """Pack a Boolean image."""
        return cls(np.pad(np.packbits(ink, axis=1), ((0, 0), (0, REACH // 8))), ink.shape[1])

    def unpacked(self) -> Array:
        """The Boolean image."""
        return np.unpackbits(self.rows, axis=1, count=self.width).view(bool)

    def like(self, bits: Array) -> "Bitmap":
        """The image of the same size that flat `bits` hold, whatever is in their margins."""
        inside = np.packbits(np.arange(8 * self.rows.shape[1]) < self.width)
        return Bitmap(bits.reshape(self.rows.shape) & inside, self.width)

    def differences(self, other: "Bitmap") -> int:
        """The number of pixels at which the two differ."""
        return int(np.bitwise_count(self.rows ^ other.rows).sum())

    def at(self, down: int, right: int) -> Array:
        """Flat bits that hold, in each pixel's place, its neighbour so far `down` and `right`."""
        start = (REACH + 1 + down) * self.rows.shape[1] + right // 8
        return self._phases[right % 8][start : start + self.rows.size]

    @cached_property
    def _phases(self) -> list[Array]:
        """The image, between margins above and below, moved left by 0 to 7 pixels."""
        flat = np.pad(self.rows, ((REACH + 1, REACH + 1), (0, 0))).ravel()
        pairs = flat[:-1].astype(np.uint16) << 8 | flat[1:]
        return [(pairs >> (8 - bits)).astype(np.uint8) for bits in range(8)]
