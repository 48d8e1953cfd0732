"""Saying that nothing fits the words."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import photo

from nearpix.retrieval.encoders import runtime
from nearpix.retrieval.encoders.models import SIGLIP2
from nearpix.retrieval.search.absence import fits
from nearpix.retrieval.sources.decoding import from_pillow


@pytest.fixture(scope="module")
def images():
    names = "astronaut.png", "chelsea.png", "coffee.png", "rocket.jpg"
    return np.array([runtime.vector(SIGLIP2, from_pillow(photo(n)), "normal") for n in names])


@pytest.mark.parametrize(
    ("text", "present"),
    [
        ("cat", True),
        ("кошка", True),
        ("a smiling astronaut in an orange suit, in front of a flag", True),
        ("a red bus", False),
        ("披萨", False),
        ("two dogs running after a ball on a sandy beach", False),
    ],
)
def test_real_words_against_real_photos(images, text, present):
    assert fits(text, images @ runtime.text_vector(SIGLIP2, text)) is present


def test_nothing_fits_among_no_images():
    assert not fits("cat", np.empty(0))


def test_more_images_or_more_words_need_a_better_fit():
    assert fits("cat", np.full(10, 0.07))
    assert not fits("cat", np.full(1000, 0.07))
    assert fits("cat" + " " * 50, np.full(1000, 0.09))
    assert not fits("a grey cat asleep on a pile of old newspapers", np.full(1000, 0.09))


@given(st.text(max_size=300), st.integers(0, 10**5))
def test_a_clear_case_is_the_same_for_any_text_and_size(text, count):
    assert fits(text, np.append(np.zeros(count), 0.12))
    assert not fits(text, np.append(np.zeros(count), 0.02))
