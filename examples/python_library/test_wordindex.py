"""A pure-Python library. Instructions come from the CPU's counters, or else from valgrind."""

import pytest
from wordindex import build_index, count_lines_with, find_phrase, tokenize

SENTENCE = "The quick brown fox jumps over the lazy dog, and the dog sleeps. "


@pytest.fixture
def text():
    return SENTENCE * 100


@pytest.fixture(scope="module")
def large_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("corpus") / "large.txt"
    path.write_text(f"{SENTENCE * 30}\n" * 1000)
    return path


@pytest.mark.pmu("instructions < 5M")
def test_tokenize(text):
    """The whole body is counted, and its fixtures are not."""
    assert len(tokenize(text)) == 1300


@pytest.mark.pmu
def test_count_lines(large_file):
    """Needs no bound: it is compared with the baseline, in instructions, memory and more."""
    assert count_lines_with("fox", large_file) == 1000


def test_index_and_search(pmu, text):
    """Only the regions are counted, and each is gated by itself."""
    words = tokenize(text)

    with pmu.measure("index") as counts:
        index = build_index(words)
    assert counts["instructions"] / len(words) < 2000

    assert len(pmu(find_phrase, index, "the lazy dog")) == 100
