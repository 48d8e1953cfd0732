"""Texts into vectors: what is typed, what it finds, and damage to the tower's files."""

import os
import shutil
import subprocess
import sys
import unicodedata
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import installed, photo

from nearpix.index.errors import UsageError
from nearpix.retrieval.encoders import graph_cache, runtime, token_table, weights
from nearpix.retrieval.encoders.models import DINOV2, SIGLIP2
from nearpix.retrieval.encoders.tokenizer import Tokenizer, tidy
from nearpix.retrieval.sources.decoding import from_pillow

# What the tokenizer of `transformers` gives for each text in lower case.
PUBLISHED_IDS = {
    "Ein Hund läuft über die Straße": [27477, 52096, 80329, 5149, 1303, 4091, 7156, 1],
    "красный автобус": [220932, 118125, 235339, 1],
    "雪の中の猫": [236722, 143529, 236985, 1],
    "قطة على الأريكة": [24020, 235440, 7547, 6965, 6622, 39289, 1],
    "ΟΔΟΣ με δέντρα": [235468, 176521, 14765, 10063, 59983, 82910, 1],
    "🐘": [246186, 1],
    "cat": [4991, 1],
}
SUBJECTS = {
    "chelsea.png": ["a cat", "eine Katze", "кошка", "猫", "قطة", "🐈"],
    "coffee.png": ["a cup of coffee", "une tasse de café", "чашка кофе", "コーヒー", "커피", "☕"],
    "rocket.jpg": ["a rocket on its launch pad", "un cohete", "ракета", "火箭"],
}


@pytest.fixture(scope="module")
def tokenizer():
    return Tokenizer(weights.fetch_tokenizer(SIGLIP2), SIGLIP2.text.length)


@pytest.fixture
def built(siglip2, tmp_path, monkeypatch):
    """A sound text tower, in a cache folder of this test's own."""
    monkeypatch.setattr(weights, "fetch", lambda encoder: siglip2)
    runtime.prepare_text(SIGLIP2)
    originals = graph_cache.text_files(SIGLIP2)
    monkeypatch.setenv("NEARPIX_CACHE", str(tmp_path))
    (tmp_path / "models").mkdir()
    for original in originals:
        (tmp_path / "models" / original.name).hardlink_to(original)
    yield graph_cache.text_files(SIGLIP2)
    shutil.rmtree(tmp_path / "models")


def zero_the_start(path):
    """In the table, that is the padding token's row, which every text reads."""
    unshared = Path(shutil.copy(path, path.with_name("copy")))
    with unshared.open("r+b") as file:
        file.write(bytes(4096))
    unshared.replace(path)


@pytest.mark.parametrize("text", PUBLISHED_IDS)
def test_the_tokens_are_the_published_ones(tokenizer, text):
    assert tokenizer.ids(text) == (PUBLISHED_IDS[text] + [0] * 64)[:64]


@pytest.mark.parametrize(
    "typed",
    [
        "CAFÉ Noir",
        unicodedata.normalize("NFD", "café noir"),
        " café\u00a0\t\u3000noir\r\n",
        "\ufeffca\u00adfé noir\u200b",
        "café noir".encode().decode("ascii", "surrogateescape"),
    ],
)
def test_how_a_text_was_typed_does_not_matter(tokenizer, typed):
    assert tokenizer.ids(typed) == tokenizer.ids("café noir")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "blank"),
        (" \n\u3000", "blank"),
        ("\u200d \0", "blank"),
        ("caf\udce9", "UTF-8"),
        ("\ud83d", "UTF-8"),
        ("cat " * 64, "63 tokens"),
        ("-" * 1_000_000, "63 tokens"),
    ],
    ids=lambda value: ascii(value[:12]),
)
def test_a_text_that_cannot_be_read_is_refused(text, cause):
    with pytest.raises(UsageError, match=cause):
        runtime.text_vector(SIGLIP2, text)


def test_the_longest_text_keeps_its_end_token(tokenizer):
    assert tokenizer.ids("cat " * 63)[-2:] == [tokenizer.ids("a cat")[1], 1]


@given(st.text(max_size=12))
def test_a_text_cannot_spell_the_end_token_or_padding(tokenizer, text):
    text = f"<eos>{text}<pad>"
    ids = tokenizer.ids(text)
    assert ids == tokenizer.ids(tidy(text))
    assert (len(ids), ids.count(1)) == (64, 1)
    assert 0 not in ids[: ids.index(1)]


def test_a_model_without_a_text_tower_says_so():
    with pytest.raises(UsageError, match="cannot read words"):
        runtime.text_vector(DINOV2, "cat")


def test_words_find_their_photo_in_any_language():
    images = np.array([runtime.vector(SIGLIP2, from_pillow(photo(n)), "normal") for n in SUBJECTS])
    for number, texts in enumerate(SUBJECTS.values()):
        for text in texts:
            assert np.argmax(images @ runtime.text_vector(SIGLIP2, text)) == number, text


def test_the_table_gives_its_rows_and_notices_one_that_is_wrong(tmp_path):
    table = np.random.default_rng(0).normal(size=(5, 128)).astype(np.float32)
    packed, path = token_table.pack([table[:3], table[3:]]), tmp_path / "table"
    path.write_bytes(packed)
    np.testing.assert_allclose(token_table.read(path, [4, 0, 4], 128), table[[4, 0, 4]], atol=0.016)
    assert token_table.read(path, [5], 128) is None
    path.write_bytes(packed[len(packed) // 5 :])
    assert token_table.read(path, [0], 128) is None
    assert token_table.read(tmp_path / "absent", [0], 128) is None


@pytest.mark.parametrize("kind", graph_cache.TextFiles._fields)
def test_verify_finds_damage_and_mends_it(built, kind):
    zero_the_start(getattr(built, kind))
    assert not runtime.verify(SIGLIP2, "normal")
    assert runtime.verify(SIGLIP2, "normal")


@pytest.mark.parametrize("kind", graph_cache.TextFiles._fields)
def test_a_damaged_file_is_never_used(built, kind):
    expected = runtime.text_vector(replace(SIGLIP2), "a red bus")
    zero_the_start(getattr(built, kind))
    not_yet_open = replace(SIGLIP2)
    np.testing.assert_array_equal(runtime.text_vector(not_yet_open, "a red bus"), expected)


def test_a_prepared_tower_needs_no_weights_and_no_hub(tmp_path, monkeypatch):
    runtime.prepare_text(SIGLIP2)
    monkeypatch.setenv("NEARPIX_MODEL", str(tmp_path / "absent"))
    script = (
        "import sys\n"
        "from nearpix.retrieval.encoders import models, runtime\n"
        "runtime.text_vector(models.SIGLIP2, 'cat')\n"
        "print(*sys.modules)"
    )
    modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not modules & {"cv2", "onnx", "huggingface_hub", "safetensors", "google.protobuf"}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
def test_a_forked_child_reads_words_and_ends():
    script = """
import os
from nearpix.retrieval.encoders import models, runtime

before = runtime.text_vector(models.SIGLIP2, "a cat")
if not os.fork():
    raise SystemExit(int((runtime.text_vector(models.SIGLIP2, "a cat") != before).any()))
raise SystemExit(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


def test_loading_ahead_builds_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("NEARPIX_CACHE", str(tmp_path / "cache"))
    assert b"there is no index" in installed("query", "--text", "a cat").stderr
    assert not (tmp_path / "cache").exists()
