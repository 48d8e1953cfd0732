"""The pictures that the manual's guides use, made from photos that come with scikit-image.

To follow a guide, write them into a folder: uv run python tests/guide_photos.py FOLDER
"""

import itertools
import shutil
import sys
from pathlib import Path

from PIL import Image, ImageDraw, ImageFilter, ImageFont
from PIL.ExifTags import IFD, Base
from skimage import data

# Each photo of the album: its name in scikit-image, and a made-up date.
ALBUM = {
    "2019/IMG_01.jpg": ("astronaut", "2019:03:09 11:20:00"),
    "2019/IMG_02.jpg": ("rocket", "2019:03:10 18:03:00"),
    "2019/IMG_03.jpg": ("hubble_deep_field", "2019:03:10 23:41:00"),
    "2019/IMG_04.jpg": ("camera", "2019:08:17 15:12:00"),
    "2021/IMG_05.jpg": ("chelsea", "2021:05:01 08:30:00"),
    "2021/IMG_06.jpg": ("coffee", "2021:05:01 09:15:00"),
    "2021/IMG_07.jpg": ("coins", "2021:06:12 14:00:00"),
    "2021/IMG_08.jpg": ("grass", "2021:07:04 12:45:00"),
}
# Each class of the data set, and the photo that its nine tiles are cut from.
CLASSES = {
    "brick": "brick",
    "grass": "grass",
    "gravel": "gravel",
    "stars": "hubble_deep_field",
    "tissue": "immunohistochemistry",
}
TILE = 170


def write(folder):
    write_album(folder)
    write_tiles(folder / "tiles")


def write_album(folder):
    """`photos`, with one copy of each kind in it, and `a.jpg`, a tilted crop of one photo."""
    photos = folder / "photos"
    for name, (source, taken) in ALBUM.items():
        exif = Image.Exif()
        exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] = taken
        save(photo(source), photos / name, exif=exif.tobytes())
    cat, coffee = photo("chelsea"), photo("coffee")
    save(coffee.resize((360, 240), Image.Resampling.LANCZOS), photos / "Downloads/small.jpg")
    shutil.copy(photos / "2021/IMG_06.jpg", photos / "Downloads/IMG_06 (1).jpg")
    save(cat.crop((60, 20, 400, 290)), photos / "Downloads/cropped.jpg")
    ImageDraw.Draw(cat).text((20, 250), "Feed me", "white", ImageFont.load_default(32))
    save(cat, photos / "Downloads/caption.jpg")
    save(coffee.rotate(20, Image.Resampling.BICUBIC).crop((150, 60, 450, 330)), folder / "a.jpg")


def write_tiles(root):
    """A data set with six tiles a class in `train` and three in `test`, and three faults."""
    for label, source in CLASSES.items():
        whole = photo(source)
        for number, (x, y) in enumerate(itertools.product(range(0, 3 * TILE, TILE), repeat=2), 1):
            split = "train" if number <= 6 else "test"
            tile = whole.crop((x, y, x + TILE, y + TILE))
            if (label, number) == ("gravel", 2):
                tile = tile.filter(ImageFilter.GaussianBlur(3))
            save(tile, root / split / label / f"{number}.jpg")
    (root / "train/brick/6.jpg").rename(root / "train/grass/10.jpg")
    with Image.open(root / "train/tissue/1.jpg") as tile:
        save(tile.resize((140, 140), Image.Resampling.LANCZOS), root / "test/tissue/10.jpg")


def photo(name):
    return Image.fromarray(getattr(data, name)()).convert("RGB")


def save(image, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, quality=90, **options)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
