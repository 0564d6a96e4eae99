"""Bytecodes are counted on any system, with nothing else installed. They leave out all native code."""

import pytest
from wordindex import build_index, tokenize

pytestmark = pytest.mark.pmu(events="bytecodes")

SENTENCE = "The quick brown fox jumps over the lazy dog, and the dog sleeps. "


@pytest.mark.pmu("bytecodes < 40k")
def test_tokenize():
    assert len(tokenize(SENTENCE * 100)) == 1300


def test_indexing_is_linear(pmu):
    """Needs no baseline: it fails if the count grows faster than the input."""
    pmu.scaling(build_index, setup=lambda size: tokenize(SENTENCE * size), sizes=[10, 40, 160], at_most="n")
