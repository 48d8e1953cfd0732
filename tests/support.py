"""Images that the tests draw, and ways to run the command."""

import json
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from PIL.ExifTags import GPS, IFD, Base
from skimage import data

from nearpix.index import database

NEARPIX = str(Path(sys.executable).with_name("nearpix"))
PHOTOS = ("astronaut.png", "chelsea.png", "coffee.png", "rocket.jpg", "motorcycle_left.png")


def photo(name="astronaut.png", side=400):
    return _photo(name, side).copy()


@cache
def _photo(name, side):
    stem = name.split(".")[0]
    pixels = data.stereo_motorcycle()[0] if stem == "motorcycle_left" else getattr(data, stem)()
    image = Image.fromarray(pixels).convert("RGB")
    image.thumbnail((side, side))
    return image


def drawing(seed, size=(160, 120)):
    """Shapes in seeded colours: no two seeds look alike."""
    random = np.random.default_rng(seed)
    image = Image.new("RGB", size, tuple(random.integers(0, 256, 3).tolist()))
    pen = ImageDraw.Draw(image)
    for _ in range(12):
        corners = random.integers(0, size, (3, 2)).tolist()
        pen.polygon([tuple(c) for c in corners], tuple(random.integers(0, 256, 3).tolist()))
    return image


def draw_files(folder, seeds):
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        drawing(seed).save(folder / f"{seed}.png")
    return [folder / f"{seed}.png" for seed in seeds]


def shoot(path, seed, taken=None, camera=(None, None), at=None, xmp=None):
    """Save a drawing with a camera's tags."""
    exif = Image.Exif()
    exif.update(
        {tag: text for tag, text in zip((Base.Make, Base.Model), camera, strict=True) if text}
    )
    exif[Base.DateTime] = "2024:02:02 02:02:02"
    if taken:
        exif.get_ifd(IFD.Exif).update({Base.DateTimeOriginal: taken, Base.LensModel: "50mm"})
    if at:
        north, east = ((int(abs(v)), int(abs(v) % 1 * 60), abs(v) * 3600 % 60) for v in at)
        sides = {GPS.GPSLatitudeRef: "NS"[at[0] < 0], GPS.GPSLongitudeRef: "EW"[at[1] < 0]}
        exif.get_ifd(IFD.GPSInfo).update({GPS.GPSLatitude: north, GPS.GPSLongitude: east, **sides})
    drawing(seed).save(path, exif=exif.tobytes(), **({"xmp": xmp.encode()} if xmp else {}))
    return path


def crop(name, seed):
    """Most of a photo, so that the crops of one photo make a class."""
    image = photo(name, 256)
    left, top, right, bottom = np.random.default_rng(seed).uniform(0, 0.2, 4)
    width, height = image.size
    return image.crop((left * width, top * height, (1 - right) * width, (1 - bottom) * height))


def installed(*arguments, **options):
    """Run the installed command in a process of its own."""
    return subprocess.run(
        [NEARPIX, *map(str, arguments)], capture_output=True, timeout=300, **options
    )


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def names(ranking):
    return [result.path.name for result in ranking]


def sql(archive, query, write=False):
    with database.visit(archive.catalogue.path, write=write) as db:
        return db.execute(query).fetchall()


def contents(archive):
    """Every visible path with its raw descriptions, to compare two indexes by."""
    names = [name for (name,) in sql(archive, "SELECT DISTINCT name FROM descriptors ORDER BY 1")]
    data = "".join(f", (SELECT data FROM descriptions_{name} WHERE item = id)" for name in names)
    return sql(
        archive,
        f"SELECT path, sha256, width, height {data} FROM files JOIN images ON image = content "
        "WHERE NOT missing ORDER BY path, id",
    )


_DYING = """
import os, pkgutil, signal, sys
from nearpix.cli.main import main

owner, _, name = sys.argv.pop(1).rpartition(".")
setattr(pkgutil.resolve_name(owner), name, lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL))
main()
"""


def killed_at(function, *arguments):
    """Run a command, and kill it just as it calls the function with this dotted name."""
    run = subprocess.run([sys.executable, "-c", _DYING, function, *map(str, arguments)])
    assert run.returncode == -9
