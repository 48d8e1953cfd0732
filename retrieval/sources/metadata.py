"""When, where and with what a picture was taken, from the tags that its file carries."""

import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from nearpix.index.records import Metadata

FIRST_YEAR = 1826  # That of the oldest photograph.
# Where clocks start counting. A file that says so had no date to give.
_EPOCHS = tuple(datetime(year, 1, 1) for year in (1899, 1900, 1904, 1970, 1980))
_LONGEST_TEXT, _MOST_KEYWORDS = 200, 200
_DATE = re.compile(
    r"\s*(\d{4})(?:[-:/.](\d\d?)(?:[-:/.](\d\d?)(?:[T ]+(\d\d?):(\d\d)(?::(\d\d))?)?)?)?(?!\d)"
)
_NAMESPACES = {
    "http://ns.adobe.com/xap/1.0/": "xmp",
    "http://ns.adobe.com/exif/1.0/": "exif",
    "http://ns.adobe.com/exif/1.0/aux/": "exif",
    "http://cipa.jp/exif/1.0/": "exif",
    "http://ns.adobe.com/tiff/1.0/": "tiff",
    "http://ns.adobe.com/photoshop/1.0/": "photoshop",
    "http://purl.org/dc/elements/1.1/": "dc",
}


def of_tags(exif: Image.Exif | None = None, xmp: bytes | str | None = None) -> Metadata:
    """What EXIF says, and XMP where that is silent. A broken block says nothing."""
    readings: list[Callable[[], Metadata]] = [lambda: _of_exif(exif)]
    if xmp:  # Within a file it is UTF-8, and may be padded with NULs.
        readings.append(
            lambda: of_xmp((xmp.encode() if isinstance(xmp, str) else xmp).strip(b"\0"))
        )
    found = Metadata()
    for reading in readings:
        with suppress(Exception):  # A viewer shows a photo whose tags are broken in any way.
            found = merged(found, reading())
    return found


def merged(first: Metadata, second: Metadata) -> Metadata:
    """What `first` knows, and the rest from `second`."""
    return Metadata._make(b if a is None else a for a, b in zip(first, second, strict=True))


def date(value: object) -> datetime | None:
    """The local time in a text or a datetime, without its zone. None if it is zeroed or absurd."""
    if isinstance(value, str) and (match := _DATE.match(value)):
        year, month, day, *time = (int(part) if part else None for part in match.groups())
        hour, minute, second = (part or 0 for part in time)
        with suppress(ValueError):
            month, day = (1 if part is None else part for part in (month, day))
            value = datetime(year or 0, month, day, hour, minute, min(second, 59))
    if not isinstance(value, datetime):
        return None
    value = value.replace(tzinfo=None, microsecond=0)
    plausible = value.year >= FIRST_YEAR and value < datetime.now() + timedelta(days=2)
    return value if plausible and value not in _EPOCHS else None


def position(latitude: float, longitude: float) -> tuple[float, float] | tuple[None, None]:
    """Degrees north and east, unless they are zeroed, or lie on no map."""
    known = abs(latitude) <= 90 and abs(longitude) <= 180 and (latitude or longitude)
    return (latitude, longitude) if known else (None, None)


def text(value: object) -> str | None:
    """A tag as one clean line, or None if it is blank. Cameras pad with NULs and spaces."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if not isinstance(value, str):
        return None
    with suppress(UnicodeError):  # Pillow reads EXIF's text as Latin-1, and most writers use UTF-8.
        value = value.encode("latin-1").decode()
    words = value.partition("\0")[0].encode(errors="replace").decode().split()
    return " ".join(words)[:_LONGEST_TEXT].strip("-") or None


def camera(make: object, model: object) -> str | None:
    """The maker and the model, with the maker said once."""
    maker, name = text(make), text(model)
    if not (maker and name):
        return maker or name
    repeated = name.split()[0].casefold() in maker.casefold().replace(",", " ").split()
    return name if repeated else f"{maker} {name}"


def of_xmp(packet: bytes | str) -> Metadata:
    """What an XMP packet says. Raises ElementTree.ParseError if it is no XML."""
    values = _xmp_values(packet)

    def first(*names: str) -> str:
        return next((values[name][0] for name in names if values.get(name)), "")

    dates = "exif:DateTimeOriginal", "photoshop:DateCreated", "xmp:CreateDate"
    latitude, longitude = position(*(_degrees(first(f"exif:GPS{a}itude")) for a in ("Lat", "Long")))
    keywords = list(dict.fromkeys(filter(None, map(text, values.get("dc:subject", ())))))
    return Metadata(
        taken=next(filter(None, (date(first(name)) for name in dates)), None),
        camera=camera(first("tiff:Make"), first("tiff:Model")),
        lens=text(first("exif:LensModel", "exif:Lens")),
        latitude=latitude,
        longitude=longitude,
        rating=_rating(first("xmp:Rating")),
        keywords=keywords[:_MOST_KEYWORDS] if "dc:subject" in values else None,
    )


def _of_exif(exif: Image.Exif | None) -> Metadata:
    if exif is None:
        return Metadata()
    tags: dict[int, Any] = {**exif, **exif.get_ifd(IFD.Exif)}
    # The tag DateTime is when a program last saved the file.
    dates = (date(text(tags.get(tag))) for tag in (Base.DateTimeOriginal, Base.DateTimeDigitized))
    latitude, longitude = None, None
    with suppress(Exception):  # A broken position must not cost the date.
        latitude, longitude = _exif_position(exif.get_ifd(IFD.GPSInfo))
    return Metadata(
        taken=next(filter(None, dates), None),
        camera=camera(tags.get(Base.Make), tags.get(Base.Model)),
        lens=text(tags.get(Base.LensModel)),
        latitude=latitude,
        longitude=longitude,
    )


def _exif_position(gps: Mapping[int, Any]) -> tuple[float, float] | tuple[None, None]:
    def degrees(tag: int, side: int) -> float:
        parts = [float(part) for part in (gps[tag] if isinstance(gps[tag], tuple) else [gps[tag]])]
        # Some writers give the seconds that they do not use as 0/0.
        size = parts[0] + sum(p / 60**i for i, p in enumerate(parts) if i and not math.isnan(p))
        return -abs(size) if (text(gps.get(side)) or "").upper()[:1] in ("S", "W") else size

    return position(
        degrees(GPS.GPSLatitude, GPS.GPSLatitudeRef), degrees(GPS.GPSLongitude, GPS.GPSLongitudeRef)
    )


def _xmp_values(packet: bytes | str) -> dict[str, list[str]]:
    """By prefix and name, the values of each property, whether an attribute or an element."""
    from xml.etree import ElementTree

    values: dict[str, list[str]] = {}
    for element in ElementTree.fromstring(packet.lstrip()).iterfind(".//{*}RDF/{*}Description"):
        properties = [(tag, [value]) for tag, value in element.attrib.items()]
        properties += [(child.tag, list(child.itertext())) for child in element]
        for tag, texts in properties:
            namespace, _, name = tag[1:].partition("}")
            if prefix := _NAMESPACES.get(namespace):
                values[f"{prefix}:{name}"] = [one.strip() for one in texts if one.strip()]
    return values


def _degrees(value: str) -> float:
    """From XMP's "48,49.3N" or "48,49,20N", or a plain number. NaN if it is neither."""
    with suppress(ValueError):
        parts = map(float, value.rstrip("NSEWnsew ").split(","))
        size = sum(part / 60**place for place, part in enumerate(parts))
        return -abs(size) if value[-1] in "SWsw" else size
    return math.nan


def _rating(value: str) -> int | None:
    """From −1, rejected, to 5 stars."""
    with suppress(ValueError):
        if -1 <= float(value) <= 5:
            return round(float(value))
    return None
