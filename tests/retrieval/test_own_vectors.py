"""A user's vectors in an index, and searching by a raw vector."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from own_models import encoder, parts_of, vector_of
from support import draw_files, drawing, names, sql

from nearpix.index import schema
from nearpix.retrieval import Archive, NearpixError, UsageError
from nearpix.retrieval.descriptors import own_parts
from nearpix.retrieval.vector_files import VectorFile


def saved(file, paths, vectors):
    np.savez(file, path=[str(path) for path in paths], vector=vectors)
    return file


def test_vectors_join_by_any_name_and_come_back(photos, tmp_path, cli):
    vectors = np.random.default_rng(0).normal(size=(6, 5))
    listed = [photos / "0.png", "1", "photos/2.PNG", "sub\\4.png", "/far/sub/5.png", "other.png"]
    file = saved(tmp_path / "mine.npz", listed, vectors)
    run = cli("ingest", photos, "--probes", "classic", "--vectors", file)
    assert "no indexed image: 1, such as other.png" in run.err
    assert "have no vector in" in run.err
    file.unlink()
    archive, units = Archive(), vectors[:5] / np.linalg.norm(vectors[:5], axis=1, keepdims=True)
    table = archive.vectors("mine")
    assert [path.stem for path in table.paths] == list("01245")
    np.testing.assert_allclose(table.vectors, units, atol=1e-6)
    found = archive.query(photos / "1.png", probes="mine", measure="cosine")
    assert [one.path for one in found] == [table.paths[i] for i in np.argsort(-units @ units[1])]
    assert len(archive.outliers(probes="mine")) == 5
    assert archive.ingest().unchanged == 6
    for image in (photos / "3.png", drawing(50)):
        with pytest.raises(NearpixError, match="has none for this image"):
            archive.query(image, probes="mine")
    with pytest.raises(UsageError, match="words go only with learned"):
        archive.query(text="a cat", probes="mine")


@pytest.mark.parametrize("gives", [vector_of, parts_of])
def test_a_file_and_a_raw_vector_rank_as_the_encoder_does(archive, photos, tmp_path, gives):
    paths = archive.paths()
    archive.ingest(
        encoders=encoder(tmp_path / "model.onnx", "parts" if gives is parts_of else "vector"),
        vectors=saved(tmp_path / "file.npz", paths, list(map(gives, paths))),
    )
    (outside,) = draw_files(tmp_path, [77])
    for measure in (None, "cosine", "tnm"):
        expected = archive.query(outside, probes="model", measure=measure, geometry=False)
        found = archive.query(vector=3 * gives(outside), probes="file", measure=measure)
        assert names(found) == names(expected)
        assert found.scores == pytest.approx(expected.scores, abs=1e-3)
    whole = archive.query(vector=list(vector_of(photos / "2.png")), probes="file", top=1)
    assert (names(whole), whole[0].score) == (["2.png"], 1)
    both = archive.query(photos / "0.png", vector=gives(outside), probes="model")
    images = archive.query(photos / "0.png", also=[outside], probes="model")
    assert both.scores == pytest.approx(images.scores, abs=1e-3)


@pytest.mark.parametrize("probes", [None, "words", "classic"])
def test_an_exported_vector_searches_by_its_cosine(learned, probes):
    table = learned.vectors(probes)
    cosines = table.vectors @ table.vectors[7]
    found = learned.query(vector=table.vectors[7], probes=probes, measure="cosine")
    assert [one.path for one in found] == [table.paths[i] for i in np.argsort(-cosines)[:10]]
    in_context = learned.query(vector=table.vectors[7], probes=probes, top=4)
    assert in_context[0].path == table.paths[7]
    assert {one.path.parent for one in in_context} == {table.paths[7].parent}


def test_a_wrong_vector_is_refused(archive):
    good = archive.vectors().vectors[0]
    for message, asked in {
        "values, not 3": {"vector": [1, 2, 3]},
        "finite": {"vector": good * np.nan},
        "only zeros": {"vector": good * 0},
        "of numbers": {"vector": "cat"},
        "search_many": {"vector": [good, good]},
        "has the shape": {"vector": 1.0},
        "use cosine": {"vector": good, "measure": "tnm"},
        "or your own probes": {"vector": good, "probes": "edge"},
        "with words": {"vector": good, "text": "a cat"},
        "geometry needs": {"vector": good, "geometry": True},
    }.items():
        with pytest.raises(UsageError, match=message):
            archive.query(**asked)


def test_a_bad_file_is_refused_and_changes_nothing(archive, photos, tmp_path):
    file = tmp_path / "mine.npz"
    draw_files(photos / "more", [4])
    archive.ingest(vectors=saved(file, ["0.png", "1.png"], np.eye(2)))
    generation = archive.catalogue.header().generation
    draw_files(photos, [9])
    for message, make in {
        "that of 1.png holds NaN": lambda: saved(file, ["0.png", "1.png"], [[1, 0], [0, np.nan]]),
        "two vectors for": lambda: saved(file, ["0.png", photos / "0.png"], np.eye(2)),
        "4.png in .* could be": lambda: saved(file, ["0.png", "4.png"], np.eye(2)),
        "no path in": lambda: saved(file, ["a.png", "b.png"], np.eye(2)),
        "for each path": lambda: saved(file, ["0.png"], np.eye(2)),
        "complex": lambda: saved(file, ["0.png"], [[1j, 1]]),
        "limits are": lambda: saved(file, ["0.png"], np.ones((1, 5000))),
        "save it with": lambda: saved(file, ["0.png"], np.array([[1, None]], object)),
        "cannot use": lambda: np.savez(file, vector=np.eye(2)),
        "numpy.savez": lambda: file.write_text("0.png,1,2"),
        "cannot read": file.unlink,
    }.items():
        make()
        with pytest.raises(NearpixError, match=message):
            archive.ingest(vectors=[file])
    assert archive.catalogue.header().generation == generation
    assert archive.vectors("mine").vectors.tolist() == [[1, 0], [0, 1]]
    archive.ingest(vectors=saved(file, ["9.png"], [[0, 0, 2]]))
    assert archive.vectors("mine").vectors.tolist() == [[0, 0, 1]]


def test_nothing_joins_while_every_folder_is_away(archive, photos, tmp_path):
    file = saved(tmp_path / "mine.npz", ["0.png", "1.png"], np.eye(2))
    photos.rename(tmp_path / "away")
    assert archive.ingest(vectors=file, exclude=["5.png"]).failed
    assert (archive.info().settings.own, len(archive.paths())) == ((), 5)


@pytest.mark.parametrize("spare", [-1, 0, 1])
def test_a_long_description_is_stored_in_pieces(archive, photos, tmp_path, monkeypatch, spare):
    monkeypatch.setattr(schema, "PIECE_BYTES", own_parts.record(500, 200).itemsize // 4 + spare)
    paths, parts = archive.paths(), np.random.default_rng(0).normal(size=(6, 500, 200))
    for _ in range(2):
        archive.ingest(vectors=saved(tmp_path / "long.npz", paths, parts))
    archive.forget(photos / "sub")
    name = archive.settings.own[0].descriptor
    stored = archive.catalogue.read(name, np.array([4, 1, 3]))
    assert stored == [own_parts.packed(parts[[i]]).tobytes() for i in (3, 0, 2)]
    total = sql(archive, f"SELECT sum(octet_length(data)) FROM descriptions_{name}")
    assert total == [(4 * len(stored[0]),)]


def test_an_export_of_folders_with_like_names_joins_again(archive, photos, tmp_path):
    (other,) = draw_files(tmp_path / "other", [30])
    archive.ingest(other.rename(other.with_name("0.png")).parent)
    archive.export(tmp_path / "again.npz")
    archive.ingest(vectors=tmp_path / "again.npz")
    exported = archive.vectors().vectors
    np.testing.assert_allclose(archive.vectors("again").vectors, exported, atol=1e-6)
    one_folder = VectorFile.read(tmp_path / "again.npz").of(photos, [photos / "0.png"])
    assert one_folder.tolist() == [exported[1].tolist()]


@given(arrays(float, (3, 4), elements=st.floats(allow_nan=False, allow_infinity=False)))
def test_any_finite_parts_become_unit_and_padding_changes_nothing(parts):
    (plain,), (padded,) = (
        own_parts.packed(one[None]) for one in (parts, np.pad(parts, ((0, 2), (0, 0))))
    )
    assert np.linalg.norm(plain["vector"]) == pytest.approx(1, abs=1e-6)
    assert np.linalg.norm(padded["parts"], axis=1) == pytest.approx(own_parts.STEPS, abs=1)
    assert plain["weights"].sum() == pytest.approx(1, abs=1e-6)
    assert padded["vector"] == pytest.approx(plain["vector"])
    assert not (parts.any() and padded["weights"][3:].any())


@given(arrays(float, (3, 2, 2), elements=st.sampled_from([0, 1, -1, 0.3, 1e300])))
def test_an_image_is_packed_alike_in_any_company(outputs):
    for given_as in (outputs, outputs[:, 0]):
        alone = b"".join(own_parts.packed(one[None]).tobytes() for one in given_as)
        assert own_parts.packed(given_as).tobytes() == alone
