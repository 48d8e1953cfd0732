import csv
import io
import os
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import draw_files, drawing, installed, json_lines, shoot

from nearpix.cli import examples
from nearpix.retrieval import Archive
from nearpix.retrieval.measures import MEASURES
from nearpix.retrieval.text import write_csv

ODD_NAMES = [
    b"two\nlines.png",
    b"[bold red]x.png",
    b"=cmd|' calc'!A0.png",
    b"\x1b[31m.png",
    b"\xff\xfe.png",
    b'a,"b";=1.png',
]


@pytest.fixture(scope="module")
def _indexed_once(tmp_path_factory):
    photos, archive = tmp_path_factory.mktemp("photos"), Archive(tmp_path_factory.mktemp("index"))
    draw_files(photos, range(4))
    draw_files(photos / "sub", range(4, 6))
    (photos / "notes.txt").write_text("hello")
    archive.ingest(photos, probes="classic")
    return photos, archive


@pytest.fixture
def indexed(_indexed_once, monkeypatch):
    """The current folder, whose photos are in the default index. Tests change neither."""
    photos, archive = _indexed_once
    monkeypatch.setenv("NEARPIX_INDEX", str(archive.folder))
    monkeypatch.chdir(photos)
    return photos


def test_the_installed_demo(tmp_path):
    run = installed("demo", "--format", "json", "--sheet", "demo.png", cwd=tmp_path, text=True)
    results = json_lines(run.stdout)[0]["results"]
    assert [os.path.basename(r["path"])[:7] for r in results[:4]] == ["coffee-"] * 4
    assert [path.name for path in tmp_path.iterdir()] == ["demo.png"]


def test_ingest_and_info(photos, cli):
    (photos / "bad.jpg").write_text("text")
    run = cli("ingest", photos, "--probes", "classic", "--format", "json")
    (report,) = run.json()
    assert (run.code, report["added"], report["skipped"][0]["path"]) == (
        0,
        6,
        str(photos / "bad.jpg"),
    )
    assert run.err == f"skipping {photos / 'bad.jpg'}: {report['skipped'][0]['reason']}\n"
    (info,) = cli("info", "--format", "json").json()
    assert (info["images"], info["format"], info["settings"]["probes"]) == (6, 2, "classic")
    assert str(photos) in cli("info").out


def test_files_that_need_an_extra_are_counted(photos, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "rawpy", None)
    for name in ("a.NEF", "b.cr2"):
        (photos / name).write_text(name)
    (line,) = cli("ingest", photos, "--probes", "classic").err.splitlines()
    assert line.startswith("skipping 2 files: camera RAW")
    assert "pip install '.[raw]'" in line


def test_the_four_formats_agree(indexed, cli):
    query = ["query", "0.png", "sub", "--top", 3, "--no-self", "--format"]
    lines = cli(*query, "json").json()
    assert [line["query"] for line in lines] == [
        str(indexed / n) for n in ("0.png", "sub/4.png", "sub/5.png")
    ]
    paths = [result["path"] for line in lines for result in line["results"]]
    assert len(paths) == 9
    assert cli(*query, "paths").out.splitlines() == paths
    assert [row["path"] for row in csv.DictReader(io.StringIO(cli(*query, "csv").out))] == paths
    assert [
        line.split()[-1] for line in cli(*query, "table").out.splitlines() if line.startswith(" ")
    ] == paths


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_any_name_stays_text(tmp_path, cli):
    (folder := tmp_path / "odd").mkdir()
    files = [folder / os.fsdecode(name) for name in ODD_NAMES]
    for seed, file in enumerate(files):
        drawing(seed).save(file)
    (folder / "bad\n\x1b.png").touch()
    assert (
        cli("ingest", folder, "--probes", "classic").err
        == f"skipping {folder}/bad\\n\\x1b.png: the file is empty\n"
    )
    query = ["query", files[4], "--sheet", tmp_path / "sheet.png", "--format"]
    assert {result["path"] for result in cli(*query, "json").json()[0]["results"]} == set(
        map(str, files)
    )
    assert set(cli(*query, "paths", "-0").raw.split(b"\0")) == {b"", *map(bytes, files)}
    for style, header in (("table", 1), ("csv", 1), ("paths", 0)):
        raw = cli(*query, style).raw
        assert (len(raw.splitlines()), b"\x1b" in raw, b"[bold red]" in raw) == (
            6 + header,
            False,
            True,
        )


@given(st.text(st.sampled_from('=+-@;," \t\r\na')))
def test_no_cell_becomes_a_formula(text):
    file = io.StringIO()
    write_csv(file, [[text, -1.5]])
    for separator in ",;":
        (cells,) = csv.reader(io.StringIO(file.getvalue()), delimiter=separator)
        assert not any(cell.strip().startswith(tuple("=+-@")) for cell in cells if cell != "-1.5")


def test_in_searches_a_folder_and_leaves_the_index_alone(photos, cli):
    query = [
        "query",
        photos / "0.png",
        "--in",
        photos / "sub",
        "--probes",
        "classic",
        "--format",
        "paths",
    ]
    assert len(cli(*query).out.splitlines()) == 2
    (photos / "sub/4.png").unlink()
    assert cli(*query).out == f"{photos / 'sub/5.png'}\n"
    assert not Archive().folder.exists()


def test_compare_needs_no_index(photos, cli):
    pair = ["compare", photos / "0.png", photos / "1.png", "--format", "json"]
    assert set(cli(*pair).json()[0]["nearness"]) == set(MEASURES) - {"tnm-cliques"}
    assert list(cli(*pair, "--measure", "tnm,cosine").json()[0]["nearness"]) == ["tnm", "cosine"]


def test_a_sheet_shows_the_results_and_never_replaces_a_photo(indexed, cli, tmp_path):
    for _ in range(2):
        assert cli("query", "0.png", "--sheet", tmp_path / "sheet.png").code == 0
    assert Image.open(tmp_path / "sheet.png").size == (944, 382)
    before = (indexed / "1.png").read_bytes()
    assert cli("query", "0.png", "--sheet", "1.png").code == 1
    assert (indexed / "1.png").read_bytes() == before


def test_a_listing_has_columns_only_for_what_is_known(tmp_path, cli):
    (folder := tmp_path / "dated").mkdir()
    shoot(folder / "a.jpg", 0, "2019:06:01 10:00:00")
    shoot(folder / "b.jpg", 1, "2020:06:01 10:00:00", ("Canon", "EOS 6D"))
    Archive().ingest(folder, probes="classic")
    for date, header in (("2019", "rank taken path"), ("2019..2020", "rank taken camera path")):
        assert cli("query", "--date", date).out.splitlines()[0].split() == header.split()


def test_a_listing_says_when_it_is_cut_off(indexed, cli):
    some, every = (cli("query", "--kind", "photo", "--top", top).err for top in (5, 6))
    assert ("raise --top" in some, every) == (True, "")


def test_segment_merges_unless_told(indexed, cli):
    plain, merging, volume = (
        cli("segment", "0.png", *method).out
        for method in ([], ["--method", "merging"], ["--method", "volume"])
    )
    assert plain == merging != volume


@pytest.mark.parametrize(
    ("command", "code", "words"),
    [
        ("query 0.png --index nowhere", 1, "nearpix ingest FOLDER"),
        ("info --index nowhere", 1, "no index"),
        ("ingest --index nowhere", 1, "no index"),
        ("ingest . --index 0.png/x", 1, "cannot write"),
        ("ingest typo", 1, "directory); name a folder"),
        ("search a.png", 2, "nearpix query"),
        ("query dinosaur", 1, "query --text"),
        ("query typo.png", 1, "cannot read"),
        ("query notes.txt", 1, "not an image"),
        ("query 0.png --measure euclid", 2, "use one of: hausdorff"),
        ("query 0.png --probes magic", 2, "unknown probe"),
        ("query 0.png --format xml", 2, "--format"),
        ("query 0.png --top 0", 2, "--top"),
        ("query 0.png --under typo", 1, "no indexed image"),
        ("query 0.png --sheet typo/s.png", 1, "no folder"),
        ("compare 0.png sub", 1, "cannot read"),
        ("ingest . --patch 1", 2, "4 to 64"),
        ("export out.txt", 2, ".parquet"),
        ("export typo/out.parquet", 1, "no folder typo"),
        ("eval . --protocol best", 2, "unknown protocol"),
        ("query 0.png --box 1,2,3", 2, "X,Y,W,H"),
        ("query 0.png --box 500,0,9,9", 2, "160 x 120"),
        ("query 0.png --measure hamming --probes learned", 2, "classic probes"),
        ("segment 0.png --method magic", 2, "unknown method"),
        ("segment 0.png --method grid --regions 5", 2, "takes no --regions"),
        ("segment 0.png --method curves --patch 8", 2, "takes no --patch"),
        ("segment 0.png --method volume --patch 8", 2, "takes no --patch"),
        ("segment 0.png --probe red --regions 5", 2, "leave out --regions"),
        ("segment 0.png --at 900,0", 2, "outside"),
        ("classify --model 0.png", 1, "not a nearpix model"),
        ("eval . --task locate", 1, "references/OBJECT"),
        ("eval . --task probes --measure tnm", 2, "takes no --measure"),
        ("frobnicate", 2, "No such command"),
    ],
)
def test_an_expected_error_is_one_line(indexed, cli, command, code, words):
    run = cli(*command.split())
    assert (run.code, len(run.err.splitlines())) == (code, 1)
    assert words in run.err


def test_one_bad_query_does_not_stop_the_others(indexed, cli):
    run = cli("query", "typo.png", "0.png", "--format", "json")
    assert (run.code, len(run.json())) == (1, 1)


def test_queries_in_batches_answer_as_each_does_alone(indexed, cli, monkeypatch):
    monkeypatch.setattr(examples, "_BATCH", 2)
    asked = [f"{name}.png" for name in (0, 1, "typo", 2, 3, 0, 1)]
    alone = [cli("query", path, "--format", "json") for path in asked]
    run = cli("query", *asked, "--format", "json")
    assert (run.code, len(run.json())) == (1, 6)
    assert (run.out, run.err) == ("".join(r.out for r in alone), "".join(r.err for r in alone))
