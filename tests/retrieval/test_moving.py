"""Moving duplicates away and back loses no picture, whatever goes wrong."""

import errno
import os
import shutil
from contextlib import suppress
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import photo

from nearpix.retrieval import Archive, NearpixError
from nearpix.retrieval.duplicates import moving
from nearpix.retrieval.duplicates.extras import spare
from nearpix.retrieval.sources import hashing

ALL = ("identical", "copy", "edit")
STEPS = [
    (os, "link"),
    (os, "rename"),
    (os, "unlink"),
    (os, "fsync"),
    (os, "replace"),
    (shutil, "copyfile"),
]


def group(folder, **files):
    """Each file is given as its kind and its text."""
    folder.mkdir(exist_ok=True)
    paths = [folder / f"{name}.jpg" for name in files]
    for path, (_, text) in zip(paths, files.values(), strict=True):
        path.write_text(text)
    kinds = [kind for kind, _ in files.values()]
    return SimpleNamespace(
        keep=paths[0], paths=paths, kinds=kinds, sha256s=list(map(hashing.sha256, paths))
    )


def family(folder):
    return group(
        folder,
        a=("keep", "best"),
        b=("identical", "best"),
        c=("copy", "small"),
        d=("edit", "cropped"),
        e=("edit", "cropped"),
        f=("variant", "other"),
        g=("variant", "other"),
    )


def texts(folder):
    return {path: path.read_text() for path in folder.rglob("*.jpg")}


def stems(paths):
    return "".join(sorted(path.stem for path in paths))


def test_what_is_spare(tmp_path):
    one = family(tmp_path)
    assert [(e.path.stem, e.keep.stem) for e in spare([one])] == [("b", "a"), ("e", "d")]
    assert stems(e.path for e in spare([one], ALL[:2])) == "bce"
    assert stems(e.path for e in spare([one], [*ALL, "variant"])) == "bcde"
    twins = group(tmp_path, g=("keep", "other"), f=("identical", "other"))
    assert stems(e.path for e in spare([one, twins])) == "bef"


def interrupted(action, step, fault, other_device):
    """Run `action` in a child, which is killed, or finds the disk full, at one of its steps."""
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
        return
    steps = iter(range(10**6))

    def faulty(real, name):
        def call(*arguments, **options):
            if next(steps) == step:
                if name == "copyfile":
                    arguments[1].write_text("ha")
                if fault == "kill":
                    os._exit(0)
                raise OSError(errno.ENOSPC, "No space left on device")
            if (
                other_device
                and name in ("link", "rename")
                and arguments[0].parent != arguments[1].parent
            ):
                raise OSError(errno.EXDEV, "Invalid cross-device link")
            return real(*arguments, **options)

        return call

    code = 1
    try:
        for module, name in STEPS:
            setattr(module, name, faulty(getattr(module, name), name))
        with suppress(OSError, NearpixError):
            action()
        code = 0
    finally:
        os._exit(code)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it kills a fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(st.booleans(), st.integers(0, 24), st.sampled_from(["kill", "full"])),
        min_size=1,
        max_size=4,
    ),
    st.booleans(),
)
def test_no_history_of_moves_faults_and_restores_loses_a_file(
    tmp_path_factory, history, other_device
):
    root = tmp_path_factory.mktemp("history")
    one, away = family(root / "photos"), root / "away"
    before = texts(root / "photos")
    for moves, step, fault in history:
        move, back = (
            lambda: moving.move(spare([one], ALL), one.paths, away),
            lambda: moving.restore(away),
        )
        interrupted(move if moves else back, step, fault, other_device)
        now = texts(root)
        assert all(
            (path, text) in now.items()
            or any(p.stem[0] == path.stem and t == text for p, t in now.items())
            for path, text in before.items()
        )
        assert {"a", "f", "g"} <= set(stems(texts(root / "photos")))
    with suppress(NearpixError):  # Nothing was left to restore.
        assert not moving.restore(away).failed
    assert texts(root) == before


def test_both_files_are_checked_just_before_and_nothing_is_replaced(tmp_path):
    one, away = family(photos := tmp_path / "photos"), tmp_path / "away"
    plan = spare([one], ALL)
    (photos / "c.jpg").write_text("since edited")
    (photos / "d.xmp").touch()
    outcome = moving.move(plan, one.paths, away)
    assert (stems(outcome.moved), stems(outcome.stayed), outcome.bytes) == ("be", "cd", 11)
    assert outcome.moved[photos / "b.jpg"] == away / photos.relative_to(photos.anchor) / "b.jpg"
    (photos / "b.jpg").write_text("best")
    assert stems(moving.move(plan[:1], one.paths, away).moved.values()) == "b-2"
    (photos / "e.jpg").write_text("a new photo")
    (photos / "a.jpg").write_text("spoilt")
    outcome = moving.restore(away)
    assert stems(outcome.failed) == "e" and (photos / "e.jpg").read_text() == "a new photo"
    assert "keeper has changed" in moving.move(plan, one.paths, away).stayed[photos / "b.jpg"]
    (photos / "e.jpg").unlink()
    assert stems(moving.restore(away).moved) == "e" and not texts(away)


def test_a_file_that_takes_its_keeper_with_it_is_put_back(tmp_path, monkeypatch):
    one, transfer = family(tmp_path / "photos"), moving._transfer

    def with_its_keeper(source, target):
        transfer(source, target)
        one.keep.unlink(missing_ok=True)

    monkeypatch.setattr(moving, "_transfer", with_its_keeper)
    outcome = moving.move(spare([one], ALL), one.paths, tmp_path / "away")
    assert not outcome.moved and stems(texts(tmp_path / "photos")) == "bcdefg"


def test_a_folder_with_other_files_is_refused(tmp_path):
    one = family(tmp_path)
    with pytest.raises(NearpixError, match="new or empty"):
        moving.move(spare([one]), one.paths, tmp_path)


def test_the_whole_task(tmp_path, cli):
    (photos := tmp_path / "photos").mkdir()
    (image := photo("coffee", 600)).save(photos / "a.jpg", quality=95)
    shutil.copy(photos / "a.jpg", photos / "a (1).jpg")
    image.resize((300, 200)).save(photos / "small.jpg")
    image.convert("L").save(photos / "grey.jpg", quality=95)
    Archive().ingest(photos, probes="classic")
    listed = cli("duplicates", "--sheet", tmp_path / "sheet.png")
    assert "would take 2 of them" in listed.err and "600 x 400" in listed.out
    assert cli("duplicates", "--move-to", photos / "spare").code == 0
    assert Archive().ingest().added == 0
    assert [path.name for path in Archive().paths()] == ["a.jpg", "grey.jpg"]
    assert "Moved 1 file" in cli("duplicates", "--move-to", photos / "spare", "--edits").err
    assert "Restored 3 files" in cli("restore", photos / "spare").err
    assert len(Archive().paths()) == 4 and cli("restore", photos / "spare").code == 1
