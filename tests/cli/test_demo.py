"""The demo, and the photos that it ships with."""

from pathlib import Path

from nearpix.retrieval.sources import samples


def test_the_demo_finds_crops_of_its_query_and_they_can_be_opened(cli):
    (line,) = cli("demo", "--format", "json").json()
    found = [Path(result["path"]) for result in line["results"]]
    assert [path.name.startswith("coffee-") for path in found] == [True] * 4 + [False]
    assert all(path.is_file() for path in (Path(line["query"]), *found))


def test_the_samples_are_small_and_credited():
    photos = list(samples.folder().glob("*.jpg"))
    credits = (samples.folder() / "CREDITS.txt").read_text()
    assert samples.folder() / "rocket.jpg" in photos
    assert [photo for photo in photos if photo.name not in credits] == []
    assert sum(photo.stat().st_size for photo in photos) < 500_000
