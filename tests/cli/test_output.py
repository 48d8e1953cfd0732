"""What the command prints is safe to pass on."""

import csv
import os
import struct
import sys

import pytest
from support import drawing, installed

from nearpix.cli import output
from nearpix.retrieval import Archive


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


@pytest.mark.parametrize("style", ["csv", "table"])
def test_redirected_output_is_utf8_whatever_the_code_page(style, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    drawing(0).save(photo := photos / "é写真.png")
    Archive().ingest(photos, probes="classic")
    windows = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert str(photo) in installed("query", photo, "--format", style, env=windows).stdout.decode()


def test_neither_the_command_nor_its_workers_print_pillows_warnings(photos):
    # One tag, whose text lies beyond the end of the block.
    exif = b"Exif\0\0II*\0" + struct.pack("<IHHHIII", 8, 1, 270, 2, 100, 5000, 0)
    drawing(9).save(photos / "odd.jpg", exif=exif)
    for arguments in (["ingest", photos, "--probes", "classic"], ["query", photos / "odd.jpg"]):
        run = installed(*arguments, text=True)
        assert (run.returncode, "Warning" in run.stderr) == (0, False)
