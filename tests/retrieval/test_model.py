"""The real model, against the network written out in NumPy."""

import os

import numpy as np
import pytest
from PIL import Image
from scipy.special import erf, softmax
from support import PHOTOS, installed, photo

from nearpix.retrieval import NearpixError, describe, folders
from nearpix.retrieval.encoders import runtime, transformer, weights
from nearpix.retrieval.encoders.models import DETAILS, DINOV2, Schedule
from nearpix.retrieval.sources.decoding import from_pillow


@pytest.fixture(scope="module")
def published():
    return weights.fetch()


def bicubic_matrix(size):
    """PyTorch's resampling of the 37 learned positions: Keys's kernel with a = −0.75."""
    matrix = np.zeros((size, 37))
    for i in range(size):
        centre = (i + 0.5) * 37 / size - 0.5
        for j in range(int(np.floor(centre)) - 1, int(np.floor(centre)) + 3):
            t = abs(j - centre)
            near, far = 1.25 * t**3 - 2.25 * t**2 + 1, -0.75 * (t**3 - 5 * t**2 + 8 * t - 4)
            matrix[i, np.clip(j, 0, 36)] += near if t <= 1 else far
    return matrix


def plain_dinov2(w, image, side):
    def linear(x, name):
        return x @ w[f"{name}.weight"].reshape(len(w[f"{name}.bias"]), -1).T + w[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
        return x * w[f"{name}.weight"] + w[f"{name}.bias"]

    pixels = np.asarray(image.resize((14 * side, 14 * side), Image.Resampling.BICUBIC)) / 255
    pixels = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    patches = pixels.reshape(side, 14, side, 14, 3).transpose(0, 2, 4, 1, 3).reshape(side**2, -1)
    places, resample = w["embeddings.position_embeddings"][0], bicubic_matrix(side)
    x = (
        linear(patches, "embeddings.patch_embeddings.projection")
        + np.kron(resample, resample) @ places[1:]
    )
    x = np.vstack([w["embeddings.cls_token"][0] + places[0], x]).astype(np.float32)
    for layer in (f"encoder.layer.{i}" for i in range(12)):
        h = norm(x, f"{layer}.norm1")
        q, k, v = (
            linear(h, f"{layer}.attention.attention.{name}").reshape(-1, 6, 64).swapaxes(0, 1)
            for name in ("query", "key", "value")
        )
        attention = softmax(q @ k.swapaxes(1, 2) / 8, axis=-1)
        mixed = (attention @ v).swapaxes(0, 1).reshape(-1, 384)
        x = (
            x
            + linear(mixed, f"{layer}.attention.output.dense") * w[f"{layer}.layer_scale1.lambda1"]
        )
        h = linear(norm(x, f"{layer}.norm2"), f"{layer}.mlp.fc1")
        x = (
            x
            + linear(h * (1 + erf(h / 2**0.5)) / 2, f"{layer}.mlp.fc2")
            * w[f"{layer}.layer_scale2.lambda1"]
        )
    return norm(x, "layernorm"), attention[:, 0].mean(axis=0)


def test_the_float_graph_is_the_published_network(published):
    session = runtime.open_session(transformer.build(published, Schedule(8, {}), None))
    pixels = runtime.token_pixels(from_pillow(photo()), 8)
    tokens, attention = session.run(["tokens", "attention"], {"pixels": pixels})
    expected = plain_dinov2(published, photo(), 8)
    np.testing.assert_allclose(tokens, expected[0], atol=5e-3)
    np.testing.assert_allclose(attention, expected[1], atol=1e-4)


@pytest.mark.parametrize("detail", DETAILS)
def test_int8_and_merging_stay_close_to_it(published, detail):
    image, side = (
        photo(PHOTOS[-1]),
        DINOV2.schedules[detail].side,
    )  # Not one of the calibration photos.
    tokens = runtime.tokens(DINOV2, from_pillow(image), detail)
    ours, plain = tokens.values[0], plain_dinov2(published, image, side)[0][0]
    assert ours @ plain / np.linalg.norm(ours) / np.linalg.norm(plain) > 0.9
    assert tokens.sizes[0] == 1
    assert tokens.sizes.sum() == pytest.approx(side**2 + 1)
    assert tokens.attention.sum() == pytest.approx(1, abs=1e-4)


def test_a_description_does_not_depend_on_what_came_before():
    first = describe(photo()).stored()
    describe(photo("coffee.png")).stored()
    assert describe(photo()).stored() == first


def test_a_damaged_graph_is_built_again(tmp_path, monkeypatch):
    name = runtime.prepare(DINOV2, "fast").relative_to(folders.cache())
    monkeypatch.setenv("NEARPIX_CACHE", str(tmp_path))
    (tmp_path / name).parent.mkdir()
    (tmp_path / name).write_bytes(b"half a file")
    assert runtime._session.__wrapped__(DINOV2, "fast").get_inputs()[0].name == "pixels"


def test_other_weights_are_refused(tmp_path, monkeypatch):
    (tmp_path / "model.safetensors").write_bytes(b"something else")
    monkeypatch.setenv("NEARPIX_MODEL", str(tmp_path))
    with pytest.raises(NearpixError, match="is not the published"):
        weights.fetch()


def test_offline_the_error_names_classic_probes_and_they_work(photos, tmp_path):
    empty = {name: str(tmp_path / "empty") for name in ("HF_HOME", "HF_HUB_CACHE", "NEARPIX_CACHE")}
    offline = os.environ | empty | {"HF_HUB_OFFLINE": "1", "NEARPIX_MODEL": ""}
    failed = installed("ingest", photos, env=offline, text=True)
    assert (failed.returncode, len(failed.stderr.splitlines())) == (1, 1)
    assert "cannot fetch the model" in failed.stderr
    assert "--probes classic" in failed.stderr
    assert installed("ingest", photos, "--probes", "classic", env=offline).returncode == 0
    assert b"0.png" in installed("query", photos / "0.png", "-n", 1, env=offline).stdout
