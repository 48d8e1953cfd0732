"""Copying results into a folder."""

import shutil

from hypothesis import given
from hypothesis import strategies as st
from support import drawing

from nearpix.retrieval import handover

NAMES = st.sampled_from(["a.jpg", "A.png", "a-2.jpg", "v1.2.jpg", "b.jpg"])


@given(st.lists(st.tuples(NAMES, st.booleans()), max_size=6), st.sets(NAMES | st.just("a.xmp")))
def test_nothing_is_replaced_and_each_sidecar_stays_with_its_photo(tmp_path_factory, given, there):
    root, photos = tmp_path_factory.mktemp("handover"), []
    (target := root / "out").mkdir()
    for name in there:
        (target / name).write_text("mine")
    for number, (name, has_sidecar) in enumerate(given):
        (root / str(number)).mkdir()
        photos.append(root / str(number) / name)
        photos[-1].write_text(f"photo {number}")
        if has_sidecar:
            photos[-1].with_suffix(".xmp").write_text(f"of photo {number}")
    handed = handover.copy_to(photos + photos[:1], target)
    assert all((target / name).read_text() == "mine" for name in there) and not handed.failed
    for photo, (_, has_sidecar) in zip(photos, given, strict=True):
        copy = handed.copies[photo]
        assert (copy.read_text(), copy.stat().st_mtime_ns) == (
            photo.read_text(),
            photo.stat().st_mtime_ns,
        )
        sidecar = copy.with_suffix(".xmp")
        assert sidecar.exists() == has_sidecar
        assert not has_sidecar or sidecar.read_text() == f"of {photo.read_text()}"
    before = sorted(target.iterdir())
    assert (handover.copy_to(photos, target), sorted(target.iterdir())) == (handed, before)


def test_a_full_disk_leaves_no_part_of_a_file(tmp_path, monkeypatch):
    def fill(source, target):
        target.write(b"part")
        raise OSError(28, "No space left on device")

    (tmp_path / "a.jpg").write_text("photo")
    monkeypatch.setattr(shutil, "copyfileobj", fill)
    handed = handover.copy_to([tmp_path / "a.jpg"], tmp_path / "out")
    assert handed.failed == {tmp_path / "a.jpg": "No space left on device"}
    assert list((tmp_path / "out").iterdir()) == []


def test_the_command_copies_what_it_can_and_names_the_rest(archive, photos, cli, tmp_path):
    (photos / "0.png.xmp").write_text("<a/>")
    (photos / "1.png").unlink()
    drawing(0).save(tmp_path / "query.png")
    run = cli("query", tmp_path / "query.png", "--copy-to", tmp_path / "out")
    assert run.code == 1 and "cannot copy" in run.err and "Copied 6 files" in run.err
    assert (tmp_path / "out/0.png.xmp").exists()
