"""Dates, cameras and places: read from files and sidecars, and used as filters."""

import json
import math
import os
import shutil
import struct
import subprocess
from datetime import datetime

import duckdb
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import drawing, names, shoot

from nearpix.index.records import Metadata
from nearpix.retrieval import Archive, UsageError
from nearpix.retrieval.search import conditions, filters
from nearpix.retrieval.sources import items, metadata, places

PARIS, SYDNEY, SEATTLE = (48.8584, 2.2945), (-33.8568, 151.2153), (47.6205, -122.3493)


def packet(attributes="", keywords=()):
    subject = "".join(f"<rdf:li>{word}</rdf:li>" for word in keywords)
    return f"""<x:xmpmeta xmlns:x="adobe:ns:meta/">
    <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description {attributes}
    xmlns:xap="http://ns.adobe.com/xap/1.0/" xmlns:exif="http://ns.adobe.com/exif/1.0/"
    xmlns:dc="http://purl.org/dc/elements/1.1/">
    {f"<dc:subject><rdf:Bag>{subject}</rdf:Bag></dc:subject>" * bool(keywords)}
    </rdf:Description></rdf:RDF></x:xmpmeta>"""


def read(path):
    return items.read(path.read_bytes(), path.name).metadata


@pytest.fixture(scope="module")
def trips(tmp_path_factory):
    root = tmp_path_factory.mktemp("trips")
    canon, nikon = ("Canon", "Canon EOS 6D"), ("NIKON CORPORATION", "NIKON D750")
    shoot(
        root / "paris.jpg",
        0,
        "2019:06:01 00:00:00",
        canon,
        PARIS,
        packet('xap:Rating="5"', ["tower"]),
    )
    shoot(root / "munich.jpg", 1, "2019:12:31 23:59:59", nikon, (48.1374, 11.5755))
    shoot(root / "sydney.jpg", 2, "2020:01:01 00:00:00", canon, SYDNEY)
    shoot(root / "seattle.webp", 3, "2018:05:31 12:00:00", ("Apple", "iPhone 8"), SEATTLE)
    shoot(root / "zeroed.jpg", 4, "0000:00:00 00:00:00", at=(0, 0))
    for seed in range(5, 12):
        shoot(root / f"plain{seed}.png", seed)
    archive = Archive(tmp_path_factory.mktemp("trips-index"))
    archive.ingest(root, probes="classic")
    return archive, root


@pytest.mark.skipif(not shutil.which("exiftool"), reason="exiftool is the oracle")
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "avif"])
def test_it_reads_what_exiftool_writes(tmp_path, suffix):
    drawing(0).save(path := tmp_path / f"a.{suffix}")
    tags = "Make=Škoda", "Model=Z 6", "DateTimeOriginal=2011:02:03 04:05:06", "LensModel=35mm"
    tags += (
        "EXIF:GPSLatitude*=-33.5",
        "EXIF:GPSLongitude*=-70.25",
        "XMP:Rating=4",
        "XMP:Subject=été",
    )
    subprocess.run(["exiftool", "-q", *(f"-{tag}" for tag in tags), path], check=True)
    taken = datetime(2011, 2, 3, 4, 5, 6)
    assert read(path) == Metadata(
        "photo", taken, "Škoda Z 6", "35mm", -33.5, -70.25, None, 4, ["été"]
    )


def test_cameras_from_before_exif_give_their_dates(tmp_path):
    drawing(0).save(path := tmp_path / "a.jpg")
    jpeg, names_of = path.read_bytes(), b"Canon\0Canon PowerShot A5\0\0"
    table = struct.pack("<HHIIHIII", 2, 0x180E, 4, 0, 0x080A, len(names_of), 4, 4 + len(names_of))
    ciff = b"II\x1a\0\0\0HEAPJPGM" + bytes(12) + struct.pack("<I", 909698819) + names_of + table
    for marker, data, camera in (
        (b"\xec", b"[picture info]\r\nTimeDate=909698819\r\n", None),
        (b"\xe0", ciff, "Canon PowerShot A5"),
    ):
        path.write_bytes(
            jpeg[:2] + b"\xff" + marker + struct.pack(">H", len(data) + 2) + data + jpeg[2:]
        )
        assert read(path)[1:3] == (datetime(1998, 10, 29, 22, 6, 59), camera)


@pytest.mark.parametrize(
    "text",
    [
        "0000:00:00 00:00:00",
        "    :  :     :  :  ",
        "1970:01:01 00:00:00",
        "2999:01:01 10:00:00",
        "2019:02:30 10:00:00",
        "2019:00:00 00:00:00",
        "",
    ],
)
def test_an_absurd_date_is_unknown(text):
    assert metadata.date(text) is None


def test_a_date_is_local_time():
    assert metadata.date("2019-06-01T23:30:00.25-07:00") == datetime(2019, 6, 1, 23, 30)


@given(st.binary(max_size=200), st.text(max_size=50))
def test_broken_tags_say_nothing_and_raise_nothing(data, text):
    assert metadata.of_tags(None, b"<" + data) == Metadata()
    assert metadata.date(text) is None or text.strip()[:4].isdigit()


@pytest.mark.parametrize(
    ("wanted", "found"),
    [
        ({"date": 2019}, "paris munich"),
        ({"date": "2019-06"}, "paris"),
        ({"date": "2019-06-01..2020"}, "paris munich sydney"),
        ({"date": " 2019/6/2 .. 2019/12/31"}, "munich"),
        ({"date": "..2019-05"}, "seattle"),
        ({"date": "2020.."}, "sydney"),
        ({"camera": "canon 6d"}, "paris sydney"),
        ({"camera": "iphone8"}, "seattle"),
        ({"camera": "canon", "date": "2020"}, "sydney"),
        ({"near": "48.86, 2.3"}, "paris"),
        ({"near": (48.86, 2.3, 700)}, "paris munich"),
        ({"near": "0,0,30000"}, "seattle paris munich sydney"),
        ({"place": "PARIS"}, "paris"),
        ({"place": "paris, france"}, "paris"),
        ({"place": "München"}, "munich"),
        ({"place": "Sydney"}, "sydney"),
        ({"place": "Washington, USA"}, "seattle"),
        ({"place": "Paris, Texas"}, ""),
        ({"kind": "video"}, ""),
        ({"where": "rating >= 4 AND 'tower' IN keywords"}, "paris"),
        ({"where": "lens = '50mm' AND path LIKE '%.webp'"}, "seattle"),
    ],
)
def test_filters_alone_list_by_date_and_hold_in_a_search(trips, wanted, found):
    archive, _ = trips
    assert [result.path.stem for result in archive.query(**wanted)] == found.split()
    assert {r.path.stem for r in archive.query(drawing(7), top=4, **wanted)} == set(found.split())
    assert {r.path.stem for r in archive.outliers(**wanted)} == set(found.split())
    assert {path.stem for path in archive.vectors(**wanted).paths} == set(found.split())


@pytest.mark.parametrize(
    "wanted",
    [
        {"date": "06/01/2019"},
        {"date": "2019-2020"},
        {"date": "2020..2019"},
        {"date": "2019-02-30"},
        {"date": ".."},
        {"near": "48,86 2,35"},
        {"near": "91,0"},
        {"near": "1,2,0"},
        {"near": "nan,2"},
        {"kind": "movie"},
        {"place": " "},
        {"where": "stars > 3"},
        {"where": "true; DROP TABLE files"},
        {"where": "taken > 'soon'"},
    ],
)
def test_a_filter_that_cannot_be_meant_is_refused(trips, wanted):
    with pytest.raises(UsageError):
        trips[0].query(**wanted)


@given(st.dates(datetime(1900, 1, 1).date(), datetime(2100, 1, 1).date()))
def test_a_period_holds_its_days_to_the_last_second(day):
    noon = (
        datetime(day.year, day.month, day.day, 23, 59, 59) - datetime(1970, 1, 1)
    ).total_seconds()
    for text, most_days in ((f"{day:%Y}", 366), (f"{day:%Y-%m}", 31), (f"{day}", 1)):
        start, end = conditions.period(text)
        assert start <= noon < end <= start + most_days * 86400


@given(*[st.floats(-90, 90), st.floats(-180, 180)] * 2)
def test_near_agrees_with_the_angle_between_two_vectors(north, east, other_north, other_east):
    a, b = (places.on_sphere(*np.array(p)) for p in ((north, east), (other_north, other_east)))
    km = places.EARTH_KM * math.atan2(np.linalg.norm(np.cross(a, b)), a @ b)
    facts = {"latitude": np.array([north, np.nan]), "longitude": np.array([east, np.nan])}
    assert filters._near(facts, other_north, other_east, km * 1.001 + 0.01).tolist() == [
        True,
        False,
    ]
    assert km < 0.1 or not filters._near(facts, other_north, other_east, km * 0.99).any()


def test_results_and_exports_carry_the_facts(trips, cli, tmp_path):
    archive, root = trips
    asked = "--index", archive.folder, "--near", "-33.85,151.2"
    (line,) = cli("query", root / "paris.jpg", *asked, "--format", "json").json()
    (found,) = line["results"]
    assert (found["width"], found["height"], found["camera"]) == (160, 120, "Canon EOS 6D")
    assert found["taken"] == "2020-01-01T00:00:00" and found["place"].endswith("Sydney, Australia")
    assert "page" not in found and "2020-01-01 00:00:00" in cli("query", *asked).out
    assert cli("locate", root / "paris.jpg", *asked, "--format", "paths").out == ""
    for _ in range(2):
        assert cli("export", tmp_path / "one.npz", *asked).code == 0
        assert archive.export(tmp_path / "all.parquet") == 12
    assert np.load(tmp_path / "one.npz")["camera"].tolist() == ["Canon EOS 6D"]
    counts = "count(taken), count(camera), count(latitude), count(place)"
    assert duckdb.sql(f"SELECT {counts} FROM '{tmp_path}/all.parquet'").fetchall() == [(4,) * 4]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_sidecar_is_followed_as_it_comes_changes_and_goes(tmp_path, encoding):
    (folder := tmp_path / "photos").mkdir()
    shutil.copy(shoot(folder / "a.jpg", 0, "2019:06:01 10:00:00"), folder / "copy.jpg")
    archive, sidecar = Archive(), folder / "A.XMP"
    archive.ingest(folder, probes="classic")
    moved = 'exif:GPSLatitude="33,51.4S" exif:GPSLongitude="151,12,55E"'
    sidecar.write_text(packet(f'exif:DateTimeOriginal="2001-02-03" {moved}', ["été"]), encoding)
    report = archive.ingest()
    assert (report.updated, report.unchanged, report.ignored, report.notes) == (1, 1, {}, {})
    assert names(archive.query(date=2001, place="sydney", where="'été' IN keywords")) == ["a.jpg"]
    assert (names(archive.query(date=2019)), archive.ingest().unchanged) == (["copy.jpg"], 2)
    sidecar.write_text(packet('xap:Rating="-1"'), encoding)
    archive.ingest()
    assert names(archive.query(date=2019, where="rating = -1")) == ["a.jpg"]
    sidecar.write_text("<x:xmpmeta")
    assert "damaged" in archive.ingest().notes[sidecar]
    sidecar.unlink()
    assert (archive.ingest().updated, len(archive.query(where="rating IS NULL"))) == (1, 2)


def test_takeout_fills_in_what_a_file_lacks_in_local_time(tmp_path):
    (folder := tmp_path / "Takeout").mkdir()
    said = {
        "photoTakenTime": {"timestamp": "1577880000"},  # Noon on the first day of 2020, in UTC.
        "geoData": {"latitude": 0.0, "longitude": 0.0},
        "geoDataExif": dict(zip(("latitude", "longitude"), SYDNEY, strict=True)),
    }
    shoot(folder / "bare(1).jpg", 0)
    shoot(folder / "dated.jpg", 1, "2019:06:01 10:00:00")
    shoot(folder / "other.jpg", 2)
    (folder / "other.json").write_text("[1, 2]")
    for name in ("bare.jpg.supplemental-metadata(1).json", "dated.jpg.json"):
        (folder / name).write_text(json.dumps(said))
    assert Archive().ingest(folder, probes="classic").notes == {}
    found = Archive().query(place="Australia")
    assert [r.taken for r in found] == [datetime(2019, 6, 1, 10), datetime(2020, 1, 1, 23)]


def test_nothing_is_passed_over_in_silence(photos, cli):
    for seed, name in enumerate(("no_suffix", "a.jpg_large", "b.THM"), 20):
        drawing(seed).save(photos / name, "JPEG")
    for name in ("a.txt", "b.TXT", "README", "lone.xmp", ".DS_Store"):
        (photos / name).write_text("words")
    os.mkfifo(photos / "pipe")
    ingest = "ingest", photos, "--probes", "classic", "--format", "json"
    (report,) = cli(*ingest).json()
    assert (report["added"], report["ignored"]) == (9, {".txt": 2, "": 1, ".xmp": 1})
    assert cli("query", photos / "0.png", "--sheet", photos / "sheet.png").code == 0
    (report,) = cli(*ingest).json()
    assert (report["added"], report["unchanged"], report["ignored"][".png"]) == (0, 9, 1)
    assert "Ignored 5 other files: 2 .txt, 1 with no suffix" in cli("ingest").err
