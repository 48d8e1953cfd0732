import os
import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw
from support import PHOTOS, draw_files, drawing, names, photo

from nearpix.eval.benchmarks import edits
from nearpix.retrieval import Archive
from nearpix.retrieval.duplicates import fold_keepers


def grouped(folder, variants=True):
    archive = Archive()
    archive.ingest(folder, probes="classic")
    return [[path.name for path in group.paths] for group in archive.duplicates(variants=variants)]


def test_edited_copies_gather_round_the_best_version(photos):
    random, expected = np.random.default_rng(0), []
    for name in sorted(PHOTOS[:3]):
        photo(name).save(photos / f"{name}.tif")
        for edit, make in edits.COPIES.items():
            make(photo(name), random).save(photos / f"{name} {edit}.jpg", quality=90)
        expected.append({f"{name}.tif", *(f"{name} {edit}.jpg" for edit in edits.COPIES)})
    groups = grouped(photos)
    assert list(map(set, groups)) == expected
    assert [group[0] for group in groups] == [f"{name}.tif" for name in sorted(PHOTOS[:3])]


def test_copies_fold_into_the_file_that_duplicates_keeps(photos, monkeypatch):
    (photos / "Downloads").mkdir()
    for side in (400, 300, 200):
        photo(side=side).save(photos / f"a{side}.jpg")
    shutil.copy(photos / "a400.jpg", photos / "Downloads/a twin.jpg")
    photo(side=200).resize((480, 480)).save(photos / "a enlarged.jpg")
    (archive := Archive()).ingest(photos, probes="classic")
    (group,) = archive.duplicates()
    assert (group.keep.name, len(group.paths)) == ("a400.jpg", 5)
    for query in group.paths:
        found = archive.query(query, top=4, fold=True)
        assert (found[0].path, {*found[0].copies}) == (group.keep, {*group.paths[1:]})
        assert (len(found), found[0].score) == (4, 1)
        assert not any(name.startswith("a") for name in names(found)[1:])
    unfolded = {one.path: one.nearness for one in archive.query(query)}
    assert found[0].nearness == unfolded[group.keep] < 1

    monkeypatch.setattr(fold_keepers, "MOST_JUDGED_PIXELS", 0)
    assert names(archive.query(photos / "a200.jpg", top=1, fold=True)) == ["a enlarged.jpg"]
    (photos / "a enlarged.jpg").unlink()
    assert names(archive.query(photos / "a200.jpg", top=1, fold=True)) == ["a400.jpg"]


def test_a_chain_of_overlapping_crops_does_not_merge(photos):
    wide = photo(PHOTOS[4], 740)
    for step in range(6):
        wide.crop((85 * step, 100, 85 * step + 300, 400)).save(photos / f"step{step}.png")
    assert grouped(photos, variants=False) == []
    (family,) = Archive().duplicates(variants=True)
    assert family.kinds == ["keep", *["variant"] * 5]


def test_things_that_only_look_alike_are_not_copies(photos):
    random = np.random.default_rng(0)
    for colour in ("red", "blue", "white"):
        Image.new("RGB", (90, 60), colour).save(photos / f"flat {colour}.png")
        icon, page = Image.new("RGB", (200, 200), "white"), Image.new("L", (600, 800), "white")
        ImageDraw.Draw(icon).regular_polygon((100, 100, 70), 5, fill=colour)
        icon.save(photos / f"icon {colour}.png")
        for line in range(40):
            words = (
                "".join(random.choice(list("etaoinshrdlu"), random.integers(2, 9)))
                for _ in range(16)
            )
            ImageDraw.Draw(page).text((50, 50 + 17 * line), " ".join(words)[:78], font_size=14)
        page.save(photos / f"page {colour}.png")
    assert grouped(photos) == []


def test_extras_are_safe_to_delete(photos, cli, tmp_path):
    def copy(source, name):
        return shutil.copy(photos / source, photos / name)

    copy("0.png", "spare copy.png")
    drawing(0).resize((140, 105)).save(photos / "smaller.png")
    (photos / "link.png").symlink_to(copy("1.png", "the link's target.png"))
    os.link(photos / "2.png", photos / "hard link.png")
    copy("3.png", "sub/DSC_1.png")
    (photos / "sub/DSC_1.NEF").write_bytes(b"the RAW file")
    changed, survivor = (
        copy("sub/4.png", "sub/changed since.png"),
        copy("sub/5.png", "sub/survivor.png"),
    )
    Archive().ingest(photos, probes="classic")
    status = changed.stat()
    changed.write_bytes(changed.read_bytes()[:-1] + b"!")
    os.utime(changed, ns=(status.st_atime_ns, status.st_mtime_ns))
    (photos / "sub/5.png").unlink()
    assert len(cli("duplicates", "--format", "json").json()) == 6
    assert cli("duplicates", "--extras").out.splitlines() == [
        str(photos / name) for name in ("spare copy.png", "3.png")
    ]
    assert survivor.exists()


@pytest.mark.parametrize("indexed", [False, True])
def test_against_finds_only_what_crosses(photos, cli, tmp_path, indexed):
    card = tmp_path / "card"
    draw_files(card, [0, 20])
    shutil.copy(card / "20.png", card / "21.png")
    shutil.copy(photos / "1.png", photos / "sub/twice.png")
    photo(side=200).save(photos / "small.png")
    photo().save(card / "large.png")
    if indexed:
        Archive().ingest(photos, probes="classic")
    command = ["duplicates", *(["--against", card] if indexed else [card, "--against", photos])]
    expected = [[photos / "0.png", card / "0.png"], [photos / "small.png", card / "large.png"]]
    assert [line["paths"] for line in cli(*command, "--format", "json").json()] == [
        list(map(str, g)) for g in expected
    ]
    assert cli(*command, "--extras", "-0").out == f"{card / '0.png'}\0"


def test_a_folder_against_itself_or_its_parent_lists_no_only_copy(photos, cli):
    for inner in (photos, photos / "sub"):
        run = cli("duplicates", inner, "--against", photos, "--extras")
        assert (run.code, run.out) == (0, "")


def test_outliers(classes, tmp_path, cli):
    shutil.copytree(classes, tmp_path / "photos")
    draw_files(tmp_path / "photos", [7])
    Archive().ingest(tmp_path / "photos", probes="classic")
    first, second = cli("outliers", "--top", 2, "--format", "json").json()
    nearest = Archive().query(first["path"], measure="histogram", include_self=False)[0].nearness
    assert (os.path.basename(first["path"]), first["nearness"]) == ("7.png", pytest.approx(nearest))
    assert first["nearness"] < second["nearness"]
