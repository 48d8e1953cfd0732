"""Runs the commands in the manual's guides, and compares what they print and draw with the pages.

To write the transcripts and pictures afresh: uv run python tests/transcripts.py
"""

import contextlib
import io
import logging
import math
import os
import re
import shlex
import tempfile
from itertools import zip_longest
from pathlib import Path

import guide_photos
from PIL import Image, ImageChops, ImageFilter

from nearpix.cli import main, output

# They run in this order in one folder, so the second uses the index of the first, and the fourth
# the descriptions of the third.
GUIDES = [
    Path(__file__).resolve().parents[1] / "docs/guides" / f"{name}.md"
    for name in ("find", "copies", "audit", "benchmark")
]
HOME = "/home/me"

_CONSOLE = re.compile(r"(?<=```console\n).*?(?=```)", re.DOTALL)
_SCRIPT = re.compile(r"`(\w+\.py)`:\n\n```python\n(.*?)```", re.DOTALL)
_PICTURE = re.compile(r"!\[[^]]*]\(([\w-]+\.jpg)\)")
_DECIMAL = re.compile(r"(\d+\.\d+(?:e-\d+)?|\d+e-\d+)")
# Said only when the cache lacks a model, so it depends on what ran before.
_ONCE = re.compile(r"^(Preparing|Downloading) .*\n", re.MULTILINE)
# The models run in eight bits, and each kind of CPU rounds in its own way.
_RELATIVE, _ABSOLUTE = 0.08, 0.02
# A blur of this radius hides JPEG's noise, another digit in a caption, and the pixel or two by
# which each version of OpenCV moves an outline. It does not hide a tile or a line.
_BLUR, _LEVELS = ImageFilter.GaussianBlur(8), 24


def replay(desk):
    """Each guide's text, with what its commands print when they are run in the folder `desk`."""
    guide_photos.write(desk)
    texts = {}
    with contextlib.chdir(desk):
        for guide in GUIDES:
            text = guide.read_text("utf-8")
            for name, code in _SCRIPT.findall(text):
                Path(name).write_text(code)
            texts[guide] = _CONSOLE.sub(lambda block: _transcript(block[0], desk), text)
    return texts


def _transcript(block, desk):
    commands = [line for line in block.splitlines() if line.startswith("$ ")]
    printed = "".join(f"{command}\n{_run(command)}" for command in commands)
    return _ONCE.sub("", printed).replace(str(desk), HOME)


def _run(command):
    """Results and messages together, as a terminal shows them."""
    screen = io.TextIOWrapper(io.BytesIO(), "utf-8", newline="\n", write_through=True)
    with contextlib.redirect_stdout(screen), contextlib.redirect_stderr(screen):
        code = main.run(shlex.split(command.removeprefix("$ nearpix ")))
    printed = screen.buffer.getvalue().decode()
    assert code == 0, (command, printed)
    return printed


def differences(shown, printed):
    """The pairs of lines that differ by more than spacing, times and a CPU's rounding."""
    pairs = zip_longest(_without_times(shown), _without_times(printed), fillvalue="nothing")
    return [pair for pair in pairs if not _alike(*pair)]


def _without_times(text):
    """The lines, with single spaces, and with any table's column `ms` masked."""
    lines, from_end = [], None
    for line in text.splitlines():
        cells = re.split(" {2,}", line.strip())
        if "ms" in cells:
            from_end = cells.index("ms") - len(cells)
        elif len(cells) == 1:
            from_end = None
        elif from_end:
            cells[from_end] = "TIME"
        lines.append(" ".join(cells))
    return lines


def _alike(shown, printed):
    ours, theirs = _DECIMAL.split(shown), _DECIMAL.split(printed)
    return ours[::2] == theirs[::2] and all(
        math.isclose(float(a), float(b), rel_tol=_RELATIVE, abs_tol=_ABSOLUTE)
        for a, b in zip(ours[1::2], theirs[1::2], strict=True)
    )


def pictures(guide, desk):
    """Each picture that a guide shows, with the PNG of its name that a command drew."""
    for name in _PICTURE.findall(guide.read_text("utf-8")):
        [drawn] = desk.rglob(f"{Path(name).stem}.png")
        yield guide.with_name(name), drawn


def look_alike(shown, drawn):
    a, b = (Image.open(path).convert("RGB") for path in (shown, drawn))
    if a.size != b.size:
        return False
    difference = ImageChops.difference(a.filter(_BLUR), b.filter(_BLUR))
    return max(most for _, most in difference.getextrema()) <= _LEVELS


def rewrite():
    logging.getLogger("nearpix").addHandler(output.Messages())
    logging.getLogger("nearpix").setLevel(logging.INFO)
    with tempfile.TemporaryDirectory() as scratch:
        desk = Path(scratch).resolve()
        os.environ.update(NEARPIX_INDEX=str(desk / "index"), NEARPIX_CACHE=str(desk / "cache"))
        for guide, text in replay(desk).items():
            guide.write_text(text, "utf-8")
            for shown, drawn in pictures(guide, desk):
                Image.open(drawn).convert("RGB").save(shown, quality=80, optimize=True)


if __name__ == "__main__":
    rewrite()
