"""Images that the tests draw, ways to run the command, and faults to run it under."""

import errno
import io
import json
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from PIL.ExifTags import GPS, IFD, Base
from skimage import data

from nearpix.index import database, locks

ROOT = Path(__file__).parents[1]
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


def saved(image, kind="PNG", **options):
    """The bytes of an image's file."""
    image.save(file := io.BytesIO(), kind, **{"compress_level": 1} | options)
    return file.getvalue()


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


def write_classes(root, size, subjects=PHOTOS):
    """A folder for each of the `subjects`, with `size` crops of it."""
    for number, name in enumerate(subjects):
        (folder := root / name.split(".")[0]).mkdir(parents=True)
        for i in range(size):
            crop(name, 10 * number + i).save(folder / f"{folder.name}{i}.jpg", quality=90)
    return root


def examples(page, language):
    """The blocks of code in a page of the manual."""
    text = (ROOT / "docs" / page).read_text("utf-8")
    found = re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)
    assert found
    return found


def installed(*arguments, **options):
    """Run the installed command in a process of its own."""
    return subprocess.run(
        [NEARPIX, *map(str, arguments)], capture_output=True, timeout=300, **options
    )


def full_disk(room):
    """A `preexec_fn` that lets a process write only `room` bytes to any file."""
    import resource

    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))


def make_read_only(monkeypatch):
    """Permissions do not bind root. Every write to an index begins with a lock, so refuse that."""

    def refuse(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(locks, "holding", refuse)


def local_cluster(workers=1, processes=False):
    """A Dask cluster on the loopback address. By default its worker is a thread of this process."""
    from distributed import LocalCluster

    address = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    return LocalCluster(n_workers=workers, threads_per_worker=1, processes=processes, **address)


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
