"""A few photos that are free of copyright. CREDITS.txt says who took them."""

from pathlib import Path


def folder() -> Path:
    """The folder that holds them, as JPEG files."""
    return Path(__file__).parent
