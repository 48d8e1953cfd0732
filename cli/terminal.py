"""Pictures in the terminal, where it speaks Kitty's protocol or Sixel, as iTerm2 does."""

import logging
import os
import sys
from collections.abc import Callable

from PIL import Image


def show(draw: Callable[[], Image.Image]) -> bool:
    """Call `draw` only if it can be shown, and say if so. The terminal answers through stdin."""
    if not (sys.stdout.isatty() and sys.stdin is not None and sys.stdin.isatty()):
        return False
    if not all(os.get_terminal_size()):  # Some serial lines and containers give no size.
        return False
    # It would log a traceback when a terminal keeps quiet about its cell size, and then go on.
    logging.getLogger("textual_image").setLevel(logging.ERROR)
    from textual_image import renderable

    if renderable.Image not in (renderable.SixelImage, renderable.TGPImage):
        return False
    from rich.console import Console

    console, picture = Console(), draw()
    console.print(renderable.Image(picture, min(console.width, picture.width // 9), "auto"))
    return True
