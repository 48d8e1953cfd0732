"""Pictures in the terminal, where it speaks Kitty's protocol or Sixel, as iTerm2 does."""

import logging
import os
import sys
from collections.abc import Callable

from PIL import Image


def show(draw: Callable[[], Image.Image]) -> bool:
    """Show a picture if the terminal can, and return whether it was shown.

    Args:
        draw: Makes the picture. It is called only for a terminal that can show one.
    """
    # The terminal is asked what it can do, and answers through stdin.
    if not (sys.stdout.isatty() and sys.stdin is not None and sys.stdin.isatty()):
        return False
    if not all(os.get_terminal_size()):  # Some serial lines and containers give no size.
        return False
    # It would log a traceback when a terminal keeps quiet about its cell size, and then go on.
    logging.getLogger("textual_image").setLevel(logging.ERROR)
    try:
        from textual_image import renderable  # Importing it asks which protocol is spoken.
    except ValueError:  # A key was typed into the answer.
        return False
    if renderable.Image not in (renderable.SixelImage, renderable.TGPImage):
        return False
    from rich.console import Console

    console, picture = Console(), draw()
    try:
        # Printing asks for the size of a cell, with the same risk.
        console.print(renderable.Image(picture, min(console.width, picture.width // 9), "auto"))
    except ValueError:
        return False
    return True
