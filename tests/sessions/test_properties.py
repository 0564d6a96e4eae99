import json
import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pytest_pmu.model import Frame, Measurement, Note, Profile, Reading
from pytest_pmu.sessions.reader import read_session
from pytest_pmu.sessions.slimming import slim
from tests.sessions.builders import saved, session_of
from tests.sessions.exercise import exercise

PLAIN = (Path(__file__).with_name("data") / "format-1.jsonl").read_text()
seeded = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))

# JSON reads a high surrogate and a low one side by side as the character that they would encode.
texts = st.text(st.characters(exclude_categories=()), max_size=8).filter(
    lambda text: not re.search("[\ud800-\udbff][\udc00-\udfff]", text)
)
counts = st.integers(0, 2**64)
numbers = st.integers(-(2**64), 2**64) | st.floats(-1e99, 1e99)


def tuples_of(items):
    return st.lists(items, max_size=3).map(tuple)


frames = st.builds(Frame, texts, texts, texts, counts, st.booleans(), st.integers(0, 2**32))
# Left to itself, `builds` would also fill in the fields of a named tuple that have defaults.
profiles = st.tuples(texts, st.dictionaries(tuples_of(frames), counts, max_size=3)).map(lambda p: Profile(*p))
readings = st.builds(
    lambda *given, **named: Reading(*given, **named),
    texts,
    st.none() | numbers,
    backend=texts,
    rounds=tuples_of(numbers),
    noise=numbers.map(abs),
    kind=st.just("metric"),  # the one kind that may be negative
)
measurements = st.builds(
    Measurement,
    texts,
    st.none() | texts,
    texts,
    tuples_of(readings),
    st.dictionaries(texts, texts, max_size=2),
    notes=tuples_of(st.builds(Note, texts, texts)),
    profiles=tuples_of(profiles),
)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("sessions")


@settings(seeded, max_examples=60)
@given(st.lists(measurements, max_size=3, unique_by=lambda measurement: measurement.key))
def test_any_session_reads_back_and_can_be_reported(folder, some):
    assert read_session(saved(folder / "s.pmu", *some)) == session_of(*some)
    assert read_session(saved(folder / "s.jsonl", *some)) == session_of(*map(slim, some))
    exercise(folder / "s.pmu")


def slots(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from slots(value[key])


@settings(seeded, max_examples=300)
@given(st.randoms(use_true_random=False), json_values)
def test_any_value_anywhere_is_refused_or_reported(folder, random, value):
    records = [json.loads(line) for line in PLAIN.splitlines()]
    container, key = random.choice(list(slots(records)))
    container[key] = value
    (folder / "s.jsonl").write_text("\n".join(map(json.dumps, records)))
    exercise(folder / "s.jsonl")
