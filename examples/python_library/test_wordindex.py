"""A pure-Python library. Bytecodes are counted anywhere, with nothing else installed."""

import pytest
from wordindex import build_index, find_phrase, tokenize

pytestmark = pytest.mark.pmu(events="bytecodes")

SENTENCE = "The quick brown fox jumps over the lazy dog, and the dog sleeps. "


@pytest.fixture
def text():
    return SENTENCE * 100


@pytest.mark.pmu("bytecodes < 40k")
def test_tokenize(text):
    """The whole body is counted, and its fixtures are not."""
    assert len(tokenize(text)) == 1300


def test_index_and_search(pmu, text):
    """Only the regions are counted, and each is gated by itself."""
    words = tokenize(text)

    with pmu.measure("index") as counts:
        index = build_index(words)
    assert counts["bytecodes"] / len(words) < 25

    assert len(pmu(find_phrase, index, "the lazy dog")) == 100


def test_indexing_is_linear(pmu):
    """Needs no baseline: it fails if the count grows faster than the input."""
    pmu.scaling(build_index, setup=lambda size: tokenize(SENTENCE * size), sizes=[10, 40, 160], at_most="n")
