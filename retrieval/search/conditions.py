"""A filter's dates and positions, as people type them."""

import math
import re
from collections.abc import Sequence
from datetime import datetime

import numpy as np

from nearpix.index.errors import UsageError
from nearpix.index.facts import UNKNOWN_TIME

KINDS = ("photo", "video", "page", "slice")
NEAR_KM = 5.0
_DAY = re.compile(r"(\d{4})(?:[-/.:](\d\d?)(?:[-/.:](\d\d?))?)?")


def period(text: str) -> tuple[int, int]:
    """From a year, a month or a day, or FIRST..LAST, to its first second and the one after it."""
    first, dots, last = (part.strip() for part in text.replace("…", "..").partition(".."))
    last = last.lstrip(".") if dots else first
    if not (first or last):
        raise _no_date(text)
    start = int(_span(first, text)[0]) if first else UNKNOWN_TIME + 1
    end = int(_span(last, text)[1]) if last else -(UNKNOWN_TIME + 1)
    if start >= end:
        raise UsageError(f"the dates {text!r} run backwards; put the earlier one first")
    return start, end


def circle(given: str | Sequence[float]) -> tuple[float, float, float]:
    """From LAT,LON or LAT,LON,KM to all three."""
    parts = given.replace("−", "-").strip("()[] ").split(",") if isinstance(given, str) else given
    try:
        latitude, longitude, km = (*map(float, parts), *[NEAR_KM] * (len(parts) == 2))
    except ValueError:
        raise UsageError(
            f"--near takes LAT,LON or LAT,LON,KM with decimal points, as in 48.86,2.35,10, "
            f"not {given!r}"
        ) from None
    if not (abs(latitude) <= 90 and abs(longitude) <= 180 and 0 < km < math.inf):
        raise UsageError(
            f"--near takes a latitude to ±90, a longitude to ±180 and over 0 km, not {given!r}"
        )
    return latitude, longitude, km


def _span(text: str, whole: str) -> tuple[np.int64, np.int64]:
    if not (match := _DAY.fullmatch(text)):
        raise _no_date(whole)
    parts = [int(part) for part in match.groups() if part]
    year, month, day = [*parts, 1, 1][:3]
    try:
        start = np.datetime64(datetime(year, month, day)).astype(f"M8[{'YMD'[len(parts) - 1]}]")
    except ValueError as error:
        raise UsageError(f"there is no date {text}: {error}") from None
    return start.astype("M8[s]").astype(np.int64), (start + 1).astype("M8[s]").astype(np.int64)


def _no_date(text: str) -> UsageError:
    return UsageError(
        f"--date takes the year first, as in 2019, 2019-06 or 2019-06-01..2020, not {text!r}"
    )
