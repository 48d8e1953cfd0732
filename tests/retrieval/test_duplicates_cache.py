"""What one search for copies remembers for the next."""

import shutil

import pytest
from copy_files import indexed, kinds, with_half
from support import PHOTOS, draw_files, photo

from nearpix.retrieval.duplicates import memory, traits


def test_a_second_run_reads_only_what_is_new_and_needs_no_old_file(folder, judged):
    with_half(folder)
    before = indexed(folder).duplicates()
    with_half(folder, "b", photo(PHOTOS[1], 320))
    archive = indexed(folder)
    judged.clear()
    after = archive.duplicates()
    assert (sorted(judged), after[0], len(after)) == (["b half.png", "b.png"], before[0], 2)
    shutil.rmtree(folder)
    assert kinds(archive.duplicates()) == kinds(after)


def test_the_cache_may_be_damaged_outdated_or_unwritable(folder, judged, monkeypatch):
    with_half(folder)
    archive = indexed(folder)
    size, wanted = archive.info().bytes, archive.duplicates()
    cache = archive.folder / "search-cache/duplicates"
    assert archive.info().bytes > size

    def damage():
        (file,) = cache.glob("judged-*")
        file.write_bytes(file.read_bytes().replace(b"copy", b"edit"))

    def block():
        shutil.rmtree(cache)
        cache.touch()

    damage()
    assert archive.check().repaired == ["the duplicates search cache"]
    for spoil in (list, damage, lambda: monkeypatch.setattr(traits, "VERSION", -1), block):
        spoil()
        judged.clear()
        assert (archive.duplicates(), len(judged)) == (wanted, 2)


@pytest.mark.parametrize("meanwhile", [False, True])
def test_forget_leaves_no_trace_in_the_cache(folder, meanwhile):
    (secret := folder / "secret").mkdir()
    with_half(secret)
    draw_files(folder, [0])
    archive = indexed(folder)

    def progress(done, total):
        if meanwhile and done == total and len(archive.paths()) > 1:
            archive.forget(secret)

    archive.duplicates(progress=progress)
    if not meanwhile:
        assert memory.Store(archive.catalogue).load().verdicts
        archive.forget(secret)
        assert not list(archive.folder.glob("search-cache/duplicates/*.bin"))
    left = memory.Store(archive.catalogue).load()
    assert (len(left.gists) <= 1, left.traits, left.verdicts, left.likeness) == (True, {}, {}, {})
