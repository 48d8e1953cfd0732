"""Images that the tests draw, and ways to run the command."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from skimage import data

NEARPIX = str(Path(sys.executable).with_name("nearpix"))
PHOTOS = ("astronaut.png", "chelsea.png", "coffee.png", "rocket.jpg", "motorcycle_left.png")


def photo(name="astronaut.png", side=400):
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


def contents(archive):
    """Every visible path with its raw descriptions, to compare two indexes by."""
    return archive.catalogue.select(
        "SELECT path, images.* EXCLUDE (id) FROM files JOIN images ON image = id "
        "WHERE NOT missing ORDER BY path"
    )
