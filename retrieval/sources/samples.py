"""The photos that come inside scikit-image."""

from importlib.util import find_spec
from pathlib import Path

NOT_PHOTOS = ("*.tif", "*.gif", "chessboard*", "color.png", "logo.png", "phantom.png")


def folder() -> Path:
    """Found without importing the package, whose loaders may go to the network."""
    package = find_spec("skimage")
    assert package is not None and package.origin is not None
    return Path(package.origin).parent / "data"
