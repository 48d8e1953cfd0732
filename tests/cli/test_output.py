"""What the command prints is safe to pass on."""

import csv
import os
import struct
import sys

import pytest
from support import drawing, installed

from nearpix.cli import output


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
@pytest.mark.parametrize("style", ["paths", "table", "csv"])
@pytest.mark.parametrize("name", ["a\nb.png", "\udcff\x1b.png", "a\u2028b.png", "a;=\t.png"])
def test_an_escaped_name_is_never_another_files(style, name, tmp_path, capsys):
    def printed():
        if style == "paths":
            output.print_paths([tmp_path / name], null=False)
        else:
            output.print_rows(style, None, [[tmp_path / name]])
        (line,) = capsys.readouterr().out.splitlines()
        return next(csv.reader([line]))[0] if style == "csv" else line

    for _ in range(3):
        with open(printed(), "x"):
            assert not os.path.lexists(printed())


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    """The installed command's ingest of a photo with an odd name and damaged tags."""
    photo, index = tmp_path_factory.mktemp("photos") / "é写真.jpg", tmp_path_factory.mktemp("index")
    # One tag, whose text lies beyond the end of the block.
    exif = b"Exif\0\0II*\0" + struct.pack("<IHHHIII", 8, 1, 270, 2, 100, 5000, 0)
    drawing(9).save(photo, exif=exif)
    options = "--probes", "classic", "--workers", 1, "--index", index
    return photo, index, installed("ingest", photo.parent, *options, text=True)


def test_workers_print_none_of_pillows_warnings(odd):
    *_, ingest = odd
    assert (ingest.returncode, "Warning" in ingest.stderr) == (0, False)


@pytest.mark.parametrize("style", ["csv", "table"])
def test_redirected_output_is_utf8_whatever_the_code_page_and_has_no_warning(style, odd):
    (photo, index, _), windows = odd, os.environ | {"PYTHONIOENCODING": "cp1252"}
    run = installed("query", photo, "--format", style, "--index", index, env=windows)
    assert (run.returncode, b"Warning" in run.stderr) == (0, False)
    assert str(photo) in run.stdout.decode()
