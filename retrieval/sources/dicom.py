"""DICOM: each frame is a slice, windowed as its file says.

Nothing but pixels leaves this module. pydicom's errors can quote any element, a patient's name
included, so none of their text is passed on.
"""

import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.sources import channels, formats, tones
from nearpix.retrieval.sources.formats import ImageError
from nearpix.retrieval.sources.picture import Picture, Still

_PIXEL_ELEMENTS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_BYTES_A_SAMPLE = 40  # The decoder's buffers, and copies in 64-bit floats.
_DEFLATED = b"1.2.840.10008.1.2.1.99"
_MAX_INFLATED_BYTES = 256 << 20


def open_still(data: bytes, pixels: int) -> Still:
    """Read every element, and decode none."""
    pydicom = formats.extra("pydicom", "DICOM", "dicom")
    with _discreetly("its elements cannot be read"):
        _check_inflated_size(data)
        file = pydicom.dcmread(io.BytesIO(data), force=True)
        stored = next((file[name].value for name in _PIXEL_ELEMENTS if name in file), None)
        if not stored:
            if "Rows" in file:
                raise formats.damaged("its pixels are missing")
            raise ImageError("the DICOM file holds no image")
        if not file.file_meta.get("TransferSyntaxUID"):
            file.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
        size, slices = (int(file.Columns), int(file.Rows)), int(file.get("NumberOfFrames") or 1)
        samples = size[0] * size[1] * int(file.get("SamplesPerPixel") or 1)
        syntax, cut_short = file.file_meta.TransferSyntaxUID, False
        if not syntax.is_transfer_syntax:
            raise ImageError("the DICOM file has a private transfer syntax, which is not read")
        if not syntax.is_encapsulated:
            expected = pydicom.pixels.utils.get_expected_length(file)
            if cut_short := len(stored) < expected:
                slices = file.NumberOfFrames = slices * len(stored) // expected
                if not slices:
                    raise formats.damaged(formats.CUT_SHORT)
                file.PixelData = stored[: pydicom.pixels.utils.get_expected_length(file)]
        _check_codec(pydicom, syntax)

    def decode(index: int) -> Picture:
        with (
            channels.admitted(size, _BYTES_A_SAMPLE * samples),
            _discreetly("its pixels cannot be decoded"),
        ):
            return _slice(pydicom.pixels, file, index, pixels)

    return Still(decode, (), max(slices, 1), "slice", cut_short)


@contextmanager
def _discreetly(cause: str) -> Iterator[None]:
    try:
        yield
    except (ImageError, MemoryError):
        raise
    except Exception:
        raise formats.damaged(cause) from None


def _check_inflated_size(data: bytes) -> None:
    """pydicom inflates a deflated file whole, before its size can be known."""
    body = 144 + int.from_bytes(data[140:144], "little")  # It follows the file's own header.
    if data.find(_DEFLATED, 0, body) > 0:
        inflater, rest = zlib.decompressobj(-zlib.MAX_WBITS), data[body:]
        for _ in range(_MAX_INFLATED_BYTES >> 24):
            if not inflater.decompress(rest, 1 << 24) or inflater.eof:
                return
            rest = inflater.unconsumed_tail
        raise ImageError(f"the file inflates to over the limit of {_MAX_INFLATED_BYTES >> 20} MiB")


def _check_codec(pydicom: Any, syntax: Any) -> None:
    try:
        decoder = pydicom.pixels.get_decoder(syntax)
    except NotImplementedError:
        raise ImageError(f"DICOM in this compression is not read: {syntax.name}") from None
    if not decoder.is_available:
        raise formats.MissingExtraError("compressed DICOM", "dicom")


def _slice(library: Any, file: Any, index: int, pixels: int) -> Picture:
    values, model = library.pixel_array(file, index=index), file.PhotometricInterpretation
    if model == "PALETTE COLOR":
        colours = library.apply_color_lut(values, file)
        return channels.picture(list(colours.transpose(2, 0, 1)), "RGB", pixels)
    if values.ndim == 3:  # pydicom has made it RGB.
        bits = min(int(file.BitsStored), 8 * values.itemsize)
        info = {"icc_profile": file.get("ICCProfile")}
        return channels.picture(
            list(values.transpose(2, 0, 1)), "RGB", pixels, bits=bits, info=info
        )
    is_padding = values == file.get("PixelPaddingValue")
    values = library.apply_modality_lut(values, _group(file, index, "PixelValueTransformation"))
    window = _group(file, index, "FrameVOILUT")
    grey = _windowed(values, window)
    if grey is None:
        if window.get("VOILUTSequence"):
            values = library.apply_voi(np.rint(values).astype(np.int32), window)
        low, high = tones.extremes(values if is_padding.all() else values[~is_padding])
        grey = tones.eight_bits(values, low, high if high > low else low + 1)
    return channels.picture([grey], "L", pixels, inverted=model == "MONOCHROME1")


def _group(file: Any, index: int, name: str) -> Any:
    """The elements that hold one setting of a slice: its own, the shared ones, or the file's."""
    for groups, at in (("PerFrame", index), ("Shared", 0)):
        with suppress(LookupError):
            return file[f"{groups}FunctionalGroupsSequence"][at][f"{name}Sequence"][0]
    return file


def _windowed(values: Array, window: Any) -> Array | None:
    """Through the first window, by DICOM PS3.3 C.11.2.1. None if there is no usable one."""
    try:
        centre, width = (float(np.ravel(window.get(f"Window{n}"))[0]) for n in ("Center", "Width"))
    except (TypeError, ValueError):
        return None
    function = window.get("VOILUTFunction") or "LINEAR"
    if function == "LINEAR" and width > 1:
        centre, width = centre - 0.5, width - 1
    if not width > 0:
        return None
    if function == "SIGMOID":
        return tones.eight_bits(np.tanh(2 * (values - centre) / width), -1, 1)
    return tones.eight_bits(values, centre - width / 2, centre + width / 2)
