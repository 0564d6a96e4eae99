"""All that release 0.1.0 made public is still there. Additions pass."""

import json

import pytest

from tests.release.surface import DATA, call_facts, json_facts, surface

RELEASED = json.loads((DATA / "surface.json").read_text())


@pytest.mark.slow
@pytest.mark.needs("valgrind")  # for doctor to have a default back end
def test_nothing_released_is_gone():
    current = surface()
    gone = {part: sorted(set(facts) - current[part]) for part, facts in RELEASED.items()}
    assert {part: facts for part, facts in gone.items() if facts} == {}


@pytest.mark.parametrize(
    ("later", "compatible"),
    [
        (lambda a, b=1, added=2, *, c=3, more=4: None, True),
        (lambda a=0, b=1, c=3: None, True),
        (lambda a, b, *, c=3: None, False),
        (lambda a, renamed=1, *, c=3: None, False),
        (lambda a, *, b=1, c=3: None, False),
        (lambda a, b=1: None, False),
        (lambda a, b=1, *, c=3, needed: None, False),
    ],
)
def test_a_signature_may_grow_but_not_break(later, compatible):
    assert ({*call_facts(lambda a, b=1, *, c=3: None)} <= {*call_facts(later)}) == compatible


@pytest.mark.parametrize(
    ("row", "compatible"),
    [({"notes": ["a"], "codes": ["b"]}, True), ({"remarks": ["a"]}, False), ({"notes": [["b", "a"]]}, False)],
)
def test_json_may_gain_keys_but_not_lose_or_retype_one(row, compatible):
    assert ({*json_facts({"rows": [{"notes": ["a"]}]})} <= {*json_facts({"rows": [row]})}) == compatible
