"""Results as thumbnails, in HTML that needs no file, script or style sheet."""

from base64 import b64encode
from collections.abc import Sequence
from html import escape
from pathlib import Path

from nearpix.retrieval.text import printable

MOST_SHOWN = 100
# The classes keep a notebook from reading dollar signs in a file's name as mathematics.
_GRID = """<div class="tex2jax_ignore mathjax_ignore" style="display:flex;flex-wrap:wrap;gap:12px">\
{tiles}</div>"""
_TILE = """<figure title="{path}" style="margin:0;width:144px;font-size:12px;text-align:center">\
<img alt="{name}" src="data:image/jpeg;base64,{jpeg}" \
style="width:144px;height:144px;margin:0;object-fit:contain">\
<figcaption style="overflow-wrap:anywhere"><b>{title}</b><br>{name}</figcaption></figure>"""


def thumbnails(tiles: Sequence[tuple[Path, str, bytes]], total: int) -> str:
    """A grid of the first of `total` results, each given as its path, its title and its JPEG."""
    figures = (
        _TILE.format(
            path=escape(printable(path)),
            name=escape(printable(path.name)),
            title=escape(title),
            jpeg=b64encode(jpeg).decode(),
        )
        for path, title, jpeg in tiles
    )
    more = f"<p>The first {len(tiles):,} of {total:,} results.</p>" * (total > len(tiles))
    return _GRID.format(tiles="".join(figures)) + more if total else "<p>No results.</p>"
