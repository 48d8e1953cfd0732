"""A user's ONNX file in an index."""

import re
import shlex
import shutil

import numpy as np
import pytest
from onnx import TensorProto
from onnx.helper import make_node as node
from own_models import SIDE, encoder, parts_of, save, vector_of
from PIL import Image
from scipy.spatial.distance import cdist
from support import contents, draw_files, drawing, examples, local_cluster, names, sql

from nearpix.retrieval import Archive, NearpixError, UsageError
from nearpix.retrieval.encoders import own_graph
from nearpix.retrieval.measures import MEASURES
from nearpix.retrieval.search import fitting


@pytest.fixture(autouse=True)
def _no_loaded_graphs():
    own_graph.opened.cache_clear()


def assert_described(archive, name, count, **how):
    table = archive.vectors(name)
    assert len(table.paths) == count
    expected = [vector_of(path, **how) for path in table.paths]
    np.testing.assert_allclose(table.vectors, expected, atol=1e-5)


@pytest.mark.parametrize("gives", ["vector", "parts", "map"])
def test_an_encoder_joins_and_ranks_as_numpy_does(archive, tmp_path, gives):
    before = list(archive.query(drawing(77)))
    report = archive.ingest(encoders=[encoder(tmp_path / "tiny.onnx", gives)])
    assert (report.updated, report.notes) == (6, {})
    assert_described(archive, "tiny", 6)
    (outside,) = draw_files(tmp_path, [77])
    cosines = {path: vector_of(path) @ vector_of(outside) for path in archive.paths()}
    found = archive.query(outside, probes="tiny", measure="cosine")
    assert [one.path for one in found] == sorted(cosines, key=cosines.get, reverse=True)
    assert found.nearness == pytest.approx([(1 + cosines[one.path]) / 2 for one in found], abs=1e-5)
    assert list(archive.query(drawing(77))) == before


def test_every_measure_works_on_parts_and_hausdorff_agrees_with_scipy(archive, photos, tmp_path):
    archive.ingest(encoders=encoder(tmp_path / "tiny.onnx", "parts"))
    for measure in (None, *MEASURES):
        for context in (False, True):
            found = archive.query(drawing(2), probes="tiny", measure=measure, context=context)
            assert (names(found)[0], found[0].nearness, len(found)) == ("2.png", 1, 6), measure
    x = parts_of(photos / "0.png")
    for one in archive.query(photos / "0.png", probes="tiny", measure="modified-hausdorff"):
        y = parts_of(one.path)
        lengths = [np.linalg.norm(parts, axis=1) for parts in (x, y)]
        apart = cdist(x / lengths[0][:, None], y / lengths[1][:, None])
        directed = (np.average(apart.min(1 - i), weights=lengths[i]) for i in (0, 1))
        assert one.nearness == pytest.approx(1 / (1 + max(directed)), abs=1e-3)


def test_the_index_keeps_the_encoder_wherever_either_goes(photos, tmp_path, real_workers):
    saving = {"save_as_external_data": True, "size_threshold": 1000, "location": "weights.bin"}
    model = encoder(tmp_path / "models/tiny.onnx", **saving)
    assert (model.parent / "weights.bin").stat().st_size
    Archive(tmp_path / "first").ingest(photos, probes="classic", encoders=[model], workers=1)
    shutil.rmtree(model.parent)
    archive = Archive((tmp_path / "first").rename(tmp_path / "second"))
    draw_files(photos, [8])
    assert archive.ingest(workers=1).added == 1
    assert_described(archive, "tiny", 7)
    assert names(archive.query(drawing(8), probes="TINY"))[0] == "8.png"


def test_a_cluster_needs_no_sight_of_the_index(archive, tmp_path, real_workers, monkeypatch):
    def hide(done, total):
        shutil.rmtree(archive.folder / "own-encoders", ignore_errors=True)

    monkeypatch.setattr(own_graph, "received", {})
    with local_cluster() as cluster:
        model = encoder(tmp_path / "tiny.onnx")
        archive.ingest(encoders=model, cluster=cluster.scheduler_address, progress=hide)
    assert_described(archive, "tiny", 6)


def test_a_changed_file_replaces_the_old_one_and_a_dropped_one_leaves(archive, tmp_path, cli):
    plain = contents(archive)
    archive.ingest(encoders=encoder(tmp_path / "tiny.onnx"))
    assert_described(archive, "tiny", 6)
    assert archive.ingest(encoders=tmp_path / "tiny.onnx").unchanged == 6
    run = cli("ingest", "--encoder", encoder(tmp_path / "tiny.onnx", "parts", seed=1))
    assert "tiny is not the file that the index had, and replaces it" in run.err
    assert_described(archive, "tiny", 6, seed=1)
    assert len(list(archive.folder.rglob("*.onnx"))) == 1
    assert len(sql(archive, "FROM descriptors WHERE name LIKE 'own%'")) == 1
    assert cli("ingest", "--drop", "other").code == 2
    assert cli("ingest", "--drop", "tiny").code == 0
    assert contents(archive) == plain
    assert [*archive.folder.rglob("*.onnx"), *archive.folder.glob("*/own_*/*.bin")] == []
    with pytest.raises(UsageError, match="unknown probe 'tiny'"):
        archive.vectors("tiny")


def test_the_commands_know_it(archive, photos, tmp_path, cli):
    model = encoder(tmp_path / "ViT-B.16 é'\".onnx", "parts")
    assert cli("ingest", "--encoder", model, "--dry-run").code == 0
    assert archive.settings.own == () and not list(archive.folder.rglob("*.onnx"))
    assert cli("ingest", "--encoder", model).code == 0
    asked = "query", photos / "1.png", "--probes", model.stem, "--format", "json"
    assert cli(*asked).json()[0]["results"][0]["path"] == str(photos / "1.png")
    assert f"index's own: {model.stem}" in cli("query", photos / "1.png", "--probes", "vit").err
    assert cli("export", tmp_path / "out.npz", "--probes", model.stem).code == 0
    assert np.load(tmp_path / "out.npz")["vector"].shape == (6, 12)
    assert f"{model.stem} (encoder, 16 parts of 12 values)" in cli("info").out
    assert cli("info", "--format", "json").json()[0]["settings"]["own"][0]["name"] == model.stem

    (cache,) = archive.folder.glob("search-cache/own_*/own_*.bin")
    secret = cache.read_bytes()[-48 - 64 - 384 :][:48]  # The vector of sub/5.png.
    cache.write_bytes(bytes(cache.stat().st_size))
    assert len(archive.check().repaired) == 1
    archive.forget(photos / "sub")
    assert not any(secret in f.read_bytes() for f in archive.folder.rglob("*") if f.is_file())
    archive.compact()
    assert_described(archive, model.stem, 4)


def test_a_damaged_copy_is_reported_and_mended_by_the_file(archive, photos, tmp_path):
    archive.ingest(encoders=encoder(tmp_path / "tiny.onnx"))
    next(archive.folder.rglob("*.onnx")).write_bytes(b"junk")
    own_graph.opened.cache_clear()
    assert "copy of tiny is lost or damaged" in archive.check().problems[0]
    assert len(archive.query(photos / "0.png", probes="tiny")) == 6
    draw_files(photos, [8])
    with pytest.raises(NearpixError, match="--encoder again"):
        archive.ingest()
    assert archive.ingest(encoders=tmp_path / "tiny.onnx").added == 1
    assert archive.check().problems == []


@pytest.mark.parametrize(
    ("shape", "side"), [((4, 3, SIDE, SIDE), SIDE), (("n", "c", "h", "w"), 224), ((1, 3, 8, 8), 8)]
)
def test_fixed_batches_and_open_sizes_work(archive, tmp_path, shape, side):
    archive.ingest(encoders=encoder(tmp_path / "tiny.onnx", shape=shape))
    assert_described(archive, "tiny", 6, side=side)


def test_an_image_that_the_encoder_fails_on_is_left_out_of_its_searches_only(photos, tmp_path):
    nodes = [
        node("ReduceMean", ["x"], ["mean"], axes=[2, 3], keepdims=0),
        node("Log", ["mean"], ["y"]),
    ]
    Image.new("RGB", (80, 80)).save(photos / "black.png")
    archive, model = Archive(), save(tmp_path / "logs.onnx", nodes, (1, 3, 8, 8))
    report = archive.ingest(photos, probes="classic", encoders=model)
    assert report.notes == {photos / "black.png": "logs gave NaN or infinity"}
    assert (len(archive.paths()), len(archive.vectors("logs").paths)) == (7, 6)
    assert archive.check().problems == []
    with pytest.raises(NearpixError, match="logs gave NaN"):
        archive.query(photos / "black.png", probes="logs")


def test_the_manual_runs_on_stand_ins_for_resnet(classes, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(classes, "photos", ignore=shutil.ignore_patterns("*[2-5].jpg"))
    shutil.copy(classes / "coffee/coffee2.jpg", "a.jpg")
    encoder(tmp_path / "resnet18.onnx")
    encoder(tmp_path / "resnet18-parts.onnx", "parts")
    exec(examples("own-models.md", "python")[1], {})
    for line in "".join(examples("own-models.md", "sh")).splitlines():
        run = cli(*shlex.split(line)[1:])
        assert run.code == 0, (line, run.err)
    assert re.findall(r"\w+\.jpg", run.out) == ["coffee0.jpg", "coffee1.jpg", "rocket0.jpg"]


def test_a_large_index_gains_and_loses_rows_without_a_new_fit(archive, photos, monkeypatch):
    monkeypatch.setattr(fitting, "ALWAYS_REFIT_ROWS", 0)
    monkeypatch.setattr(fitting, "REFIT_SHARE", 1)
    archive.ingest(encoders=encoder(photos.parent / "tiny.onnx", "parts"))
    assert_described(archive, "tiny", 6)
    (photos / "1.png").unlink()
    draw_files(photos, [8])
    archive.ingest()
    assert_described(archive, "tiny", 6)
    found = archive.query(drawing(8), probes="tiny")
    assert (names(found)[0], found.snapshot.origin.changed) == ("8.png", 2)


def _lost_weights(path):
    encoder(path, save_as_external_data=True, size_threshold=1000, location="lost.bin")
    (path.parent / "lost.bin").unlink()


FLAT, IMAGE = [node("Flatten", ["x"], ["y"])], (1, 3, 8, 8)
ZERO = {"zero": np.float32(0)}
BAD = {
    "cannot read": lambda path: None,
    "as an ONNX model": lambda path: path.write_bytes(b"\x80\x04 a pickle, perhaps"),
    "cannot load": lambda path: path.touch(),
    "lost.bin": _lost_weights,
    "channels first": lambda path: save(path, FLAT, (1, 8, 8, 3)),
    r"not \[1, 1, 8, 8\]": lambda path: save(path, FLAT, (1, 1, 8, 8)),
    r"not \['n', 'h', 'w', 3\]": lambda path: save(path, FLAT, ("n", "h", "w", 3)),
    "floats from 0 to 1": lambda path: save(path, FLAT, IMAGE, kind=TensorProto.UINT8),
    "one input": lambda path: save(path, FLAT, IMAGE, more_inputs=["mask"]),
    "over the limit": lambda path: save(path, FLAT, (1, 3, 50_000, 50_000)),
    "limits are 2 to 4,096": lambda path: save(path, FLAT, (1, 3, 64, 64)),
    "must give": lambda p: save(p, [node("ReduceSum", ["x"], ["y"], keepdims=0)], IMAGE),
    "NaN or infinity": lambda p: save(p, [node("Div", ["x", "zero"], ["y"])], IMAGE, ZERO),
    "same output": lambda p: save(p, [node("Mul", ["x", "zero"], ["y"])], IMAGE, ZERO),
    "PyOp": lambda path: save(path, [node("PyOp", ["x"], ["y"])], IMAGE),
    "failed": lambda p: save(p, [node("Reshape", ["x", "to"], ["y"])], [1, 3, "h", 8], {"to": [5]}),
}


def test_a_bad_model_is_refused_and_changes_nothing(archive, photos, tmp_path):
    archive.ingest(encoders=encoder(tmp_path / "tiny.onnx"))
    generation = archive.catalogue.header().generation
    draw_files(photos, [8])
    for number, (message, make) in enumerate(BAD.items()):
        (tmp_path / str(number)).mkdir()
        make(path := tmp_path / str(number) / "tiny.onnx")
        with pytest.raises(NearpixError, match=message):
            archive.ingest(encoders=[path])
    for stem in ("learned", "Words", "edge", "shape", "a,b", "-x", " ", "a\nb", "mine.py"):
        with pytest.raises(UsageError, match="rename it"):
            archive.ingest(encoders=[encoder(tmp_path / f"{stem}.onnx")])
    with pytest.raises(UsageError, match="named twice"):
        archive.ingest(encoders=[tmp_path / "tiny.onnx", encoder(tmp_path / "b/Tiny.onnx", seed=1)])
    assert archive.catalogue.header().generation == generation
    assert_described(archive, "tiny", 6)
