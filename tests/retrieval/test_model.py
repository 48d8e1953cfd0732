"""The real models, against the networks written out in NumPy."""

import os
from dataclasses import replace

import numpy as np
import onnx
import pytest
from PIL import Image
from scipy.special import erf, softmax
from support import PHOTOS, installed, photo

from nearpix.retrieval import NearpixError, describe
from nearpix.retrieval.encoders import calibration, runtime, transformer, weights
from nearpix.retrieval.encoders.models import DETAILS, DINOV2, ENCODERS, SIGLIP2, Schedule
from nearpix.retrieval.encoders.session import INPUT, TEXT_OUTPUT, Session, load
from nearpix.retrieval.sources.decoding import from_pillow

UNSEEN = PHOTOS[-1]  # Not one of the calibration photos.


@pytest.fixture(scope="module")
def dinov2():
    return weights.fetch(DINOV2)


@pytest.fixture(scope="module")
def siglip2_expected(siglip2):
    return plain_siglip2(siglip2, photo(UNSEEN), SIGLIP2.schedules["normal"].side)


def bicubic(table, centres):
    """PyTorch's resampling of a square table at `centres`: Keys's kernel with a = −0.75."""
    old = round(len(table) ** 0.5)
    matrix = np.zeros((len(centres), old))
    for i, centre in enumerate(centres):
        for j in range(int(np.floor(centre)) - 1, int(np.floor(centre)) + 3):
            t = abs(j - centre)
            near, far = 1.25 * t**3 - 2.25 * t**2 + 1, -0.75 * (t**3 - 5 * t**2 + 8 * t - 4)
            matrix[i, np.clip(j, 0, old - 1)] += near if t <= 1 else far
    return np.kron(matrix, matrix) @ table


def patches(image, side, patch, mean, deviation):
    pixels = np.asarray(image.resize((patch * side,) * 2, Image.Resampling.BICUBIC)) / 255
    pixels = ((pixels - mean) / deviation).reshape(side, patch, side, patch, 3)
    return pixels.transpose(0, 2, 4, 1, 3).reshape(side**2, -1)


def linear(w, x, name):
    return x @ w[f"{name}.weight"].reshape(len(w[f"{name}.bias"]), -1).T + w[f"{name}.bias"]


def norm(w, x, name):
    x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
    return x * w[f"{name}.weight"] + w[f"{name}.bias"]


def attend(*three):
    q, k, v = (rows.reshape(len(rows), -1, 64).swapaxes(0, 1) for rows in three)
    attention = softmax(q @ k.swapaxes(1, 2) / 8, axis=-1)
    return (attention @ v).swapaxes(0, 1).reshape(len(three[0]), -1), attention[:, 0].mean(axis=0)


def dinov2_first_tokens(w, image, side):
    pixels = patches(image, side, 14, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    places = w["embeddings.position_embeddings"][0]
    x = linear(w, pixels, "embeddings.patch_embeddings.projection")
    x += bicubic(places[1:], (np.arange(side) + 0.5) * 37 / side - 0.5)
    return np.vstack([w["embeddings.cls_token"][0] + places[0], x]).astype(np.float32)


def plain_dinov2(w, image, side):
    x = dinov2_first_tokens(w, image, side)
    for layer in (f"encoder.layer.{i}" for i in range(12)):
        h = norm(w, x, f"{layer}.norm1")
        h, attention = attend(
            *(linear(w, h, f"{layer}.attention.attention.{n}") for n in ("query", "key", "value"))
        )
        x += linear(w, h, f"{layer}.attention.output.dense") * w[f"{layer}.layer_scale1.lambda1"]
        h = linear(w, norm(w, x, f"{layer}.norm2"), f"{layer}.mlp.fc1")
        h = h * (1 + erf(h / 2**0.5)) / 2
        x += linear(w, h, f"{layer}.mlp.fc2") * w[f"{layer}.layer_scale2.lambda1"]
    return norm(w, x, "layernorm"), attention


def siglip2_mlp(w, x, block, its_norm):
    h = linear(w, norm(w, x, f"{block}.{its_norm}"), f"{block}.mlp.fc1")
    h = h * (1 + np.tanh((2 / np.pi) ** 0.5 * (h + 0.044715 * h * h * h))) / 2
    return x + linear(w, h, f"{block}.mlp.fc2")


def siglip2_layers(w, x, tower):
    for layer in (f"{tower}.encoder.layers.{i}" for i in range(12)):
        h = norm(w, x, f"{layer}.layer_norm1")
        h, _ = attend(*(linear(w, h, f"{layer}.self_attn.{n}_proj") for n in "qkv"))
        x = siglip2_mlp(w, x + linear(w, h, f"{layer}.self_attn.out_proj"), layer, "layer_norm2")
    return x


def plain_siglip2_text(w, ids):
    rows = w["text_model.embeddings.token_embedding.weight"][ids + [0] * (64 - len(ids))]
    x = siglip2_layers(w, rows + w["text_model.embeddings.position_embedding.weight"], "text_model")
    return rows, linear(w, norm(w, x[-1], "text_model.final_layer_norm"), "text_model.head")


def plain_siglip2(w, image, side):
    x = linear(w, patches(image, side, 16, 0.5, 0.5), "vision_model.embeddings.patch_embedding")
    x += bicubic(w["vision_model.embeddings.position_embedding.weight"], np.linspace(0, 13, side))
    x = siglip2_layers(w, x.astype(np.float32), "vision_model")
    x, head = norm(w, x, "vision_model.post_layernorm"), "vision_model.head"
    three = (np.split(w[f"{head}.attention.in_proj_{part}"], 3) for part in ("weight", "bias"))
    inputs = w[f"{head}.probe"][0], x, x
    h, attention = attend(*(h @ a.T + b for h, a, b in zip(inputs, *three, strict=True)))
    pooled = siglip2_mlp(w, linear(w, h, f"{head}.attention.out_proj"), head, "layernorm")
    return np.vstack([pooled, x]), np.r_[0, attention]


def run(encoder, published, schedule, ranges, image):
    graph = transformer.write(encoder, published, schedule, ranges)
    return Session(graph).tokens(from_pillow(image))


def cosine(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def assert_every_patch_is_counted(tokens, side):
    assert tokens.assignment.shape == (side, side)
    counts = np.bincount(tokens.assignment.ravel(), minlength=len(tokens.values))
    np.testing.assert_allclose(tokens.sizes, [1, *counts[1:]], atol=1e-4)
    assert counts[0] == 0
    assert tokens.attention.sum() == pytest.approx(1, abs=1e-4)


def test_the_float_graph_is_the_published_dinov2(dinov2):
    tokens = run(DINOV2, dinov2, Schedule(8), None, photo())
    values, attention = plain_dinov2(dinov2, photo(), 8)
    np.testing.assert_allclose(tokens.values, values, atol=5e-3)
    np.testing.assert_allclose(tokens.attention, attention, atol=1e-4)


def test_the_float_graph_is_the_published_siglip2(siglip2, siglip2_expected):
    tokens = run(SIGLIP2, siglip2, SIGLIP2.schedules["normal"], None, photo(UNSEEN))
    values, attention = siglip2_expected
    np.testing.assert_allclose(tokens.values, values, atol=5e-3, rtol=1e-3)
    np.testing.assert_allclose(tokens.attention, attention, atol=1e-4)


@pytest.mark.parametrize("detail", DETAILS)
def test_int8_and_merging_stay_close_to_dinov2(dinov2, detail):
    image, side = photo(UNSEEN), DINOV2.schedules[detail].side
    tokens = runtime.tokens(DINOV2, from_pillow(image), detail)
    assert cosine(tokens.values[0], plain_dinov2(dinov2, image, side)[0][0]) > 0.9
    assert_every_patch_is_counted(tokens, side)


def test_int8_stays_close_to_siglip2(siglip2_expected):
    vector = runtime.vector(SIGLIP2, from_pillow(photo(UNSEEN)), "normal")
    assert np.linalg.norm(vector) == pytest.approx(1)
    assert cosine(vector, siglip2_expected[0][0]) > 0.98


def test_the_text_tower_is_the_published_one_in_float_and_close_to_it_in_int8(siglip2):
    rows, expected = plain_siglip2_text(siglip2, [4991, 1])  # "cat", and the end token.
    graph = load(transformer.write_text(SIGLIP2, siglip2, None))
    np.testing.assert_allclose(graph.run([TEXT_OUTPUT], {INPUT: rows})[0][0], expected, atol=2e-3)
    vector = runtime.text_vector(SIGLIP2, "cat")
    assert (vector.dtype, np.linalg.norm(vector)) == (np.float32, pytest.approx(1))
    assert cosine(vector, expected) > 0.998


def test_tokens_merge_without_a_class_token(siglip2, siglip2_expected):
    schedule = replace(SIGLIP2.schedules["normal"], keep={8: 80, 11: 60})
    tokens = run(SIGLIP2, siglip2, schedule, calibration.shipped(SIGLIP2), photo(UNSEEN))
    assert len(tokens.values) == 61
    assert cosine(tokens.values[0], siglip2_expected[0][0]) > 0.95
    assert_every_patch_is_counted(tokens, schedule.side)


def test_the_built_file_is_valid_onnx_with_its_checksum_inside():
    model = onnx.load(runtime.prepare(DINOV2, "fast"))
    assert len(bytes.fromhex(model.doc_string)) == 8


def test_the_built_file_gives_exactly_what_its_graph_does(dinov2):
    expected = run(DINOV2, dinov2, DINOV2.schedules["fast"], calibration.shipped(DINOV2), photo())
    tokens = runtime.tokens(DINOV2, from_pillow(photo()), "fast")
    np.testing.assert_array_equal(tokens.values, expected.values)


def test_the_shipped_ranges_can_be_made_again(tmp_path):
    calibration.main([DINOV2.name, "--out", str(tmp_path / "ranges.npz")])
    shipped = calibration.shipped(DINOV2)
    with np.load(tmp_path / "ranges.npz") as again:
        assert set(again) == set(shipped)
        for name, expected in shipped.items():
            np.testing.assert_allclose(again[name], expected, atol=2e-3, rtol=2e-3)


def test_ranges_are_measured_on_the_given_files(dinov2, tmp_path):
    photo(UNSEEN).save(tmp_path / "a.png")
    calibration.main([DINOV2.name, str(tmp_path / "a.png"), "--out", str(tmp_path / "r.npz")])
    h = norm(dinov2, dinov2_first_tokens(dinov2, photo(UNSEEN), 16), "encoder.layer.0.norm1")
    expected = h.mean(axis=0), ((h - h.mean(axis=0)) ** 4).mean(axis=0) ** 0.25
    with np.load(tmp_path / "r.npz") as ranges:
        np.testing.assert_allclose(ranges["encoder.layer.0.norm1"], expected, atol=1e-3)


@pytest.mark.parametrize("encoder", ENCODERS.values(), ids=ENCODERS)
def test_every_encoder_has_its_schedules_and_ranges(encoder):
    assert tuple(encoder.schedules) == DETAILS
    towers = 2 if encoder.text else 1
    shapes = [one.shape for one in calibration.shipped(encoder).values()]
    assert shapes == [(2, encoder.architecture.width)] * 3 * encoder.architecture.layers * towers


def test_a_new_encoder_is_told_how_to_get_its_ranges():
    with pytest.raises(NearpixError, match=r"python -m \S+calibration new$"):
        calibration.shipped(replace(DINOV2, repository="someone/new"))


def test_a_description_does_not_depend_on_what_came_before():
    first = describe(photo()).learned.tobytes()
    assert describe(photo("coffee.png")).learned.tobytes() != first
    assert describe(photo()).learned.tobytes() == first


def test_tokens_are_the_same_before_and_after_the_weights_are_repacked():
    encoders = [encoder for encoder in ENCODERS.values() if encoder.repack_late]
    assert encoders
    for encoder in encoders:
        session = Session(runtime.prepare(encoder, "normal"), repack_late=True)
        unpacked, picture = session._loaded, from_pillow(photo(UNSEEN))
        first, *_, fifth = (session.tokens(picture) for _ in range(5))
        assert session._loaded is not unpacked
        assert [array.tobytes() for array in first] == [array.tobytes() for array in fifth]


def test_offline_the_error_names_classic_probes_and_they_work(photos, tmp_path):
    empty = {name: str(tmp_path / "empty") for name in ("HF_HOME", "HF_HUB_CACHE", "NEARPIX_CACHE")}
    offline = os.environ | empty | {"HF_HUB_OFFLINE": "1", "NEARPIX_MODEL": ""}
    failed = installed("ingest", photos, "--workers", 1, env=offline, text=True)
    assert (failed.returncode, len(failed.stderr.splitlines())) == (1, 1)
    assert "cannot fetch the model" in failed.stderr
    assert "HF_HUB_OFFLINE" in failed.stderr
    assert "--probes classic" in failed.stderr
    classic = installed("ingest", photos, "--probes", "classic", "--workers", 1, env=offline)
    assert classic.returncode == 0
    assert b"0.png" in installed("query", photos / "0.png", "-n", 1, env=offline).stdout
