"""Seeded properties of the event parser."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_pmu.errors import SpecError
from pytest_pmu.events import generic
from pytest_pmu.events.catalog import EventCatalog
from tests.events import machines

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)

NAMES = [event.name for event in generic.EVERY if event.type is not None]
PIECES = [
    *(
        "cycles",
        "cpu",
        "faults",
        "r1a",
        "mem",
        "calls",
        "uncore_imc",
        "cas_count_read",
        "event",
        "umask",
        "name",
    ),
    *("period", "0x10", "7", "u", "kpp", "\xa0", "é", "\0", *"{}/,:=()*?'- "),
]
modifiers = st.lists(st.sampled_from("ukhIGHDe"), unique=True, max_size=3).map("".join)
events = st.one_of(
    st.builds(lambda name, m: f"{name}:{m}" if m else name, st.sampled_from(NAMES), modifiers),
    st.builds("cpu/event={},cmask={:#x}/{}".format, st.integers(0, 255), st.integers(0, 255), modifiers),
    st.builds("r{:x}".format, st.integers(0, 2**64 - 1)),
)
groups = st.builds(
    lambda members, m: "{" + ",".join(members) + "}" + (m and f":{m}"),
    st.lists(events, min_size=1, max_size=4),
    modifiers,
)


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    folder = machines.write_table(tmp_path_factory.mktemp("tables"))
    return EventCatalog(folder, "GenuineIntel-6-5E-3", machines.skylake(folder / "sysfs"))


@seeded
@given(st.lists(events | groups, min_size=1, max_size=4))
def test_a_list_is_its_items_and_each_parses_back(catalog, items):
    parsed = catalog.parse(",".join(items))
    assert parsed == tuple(catalog.parse(item)[0] for item in items)
    assert parsed == tuple(catalog.parse(group.spec)[0] for group in parsed)


@seeded
@given(st.integers(0, 255), st.integers(0, 255), st.integers(0, 2**16 - 1), st.permutations(range(3)))
def test_terms_land_in_their_bits_in_any_order(catalog, event, umask, ldlat, order):
    terms = [f"event={event}", f"umask={umask:#x}", f"ldlat={ldlat}"]
    attr = machines.attr_of(catalog, f"cpu/{','.join(terms[index] for index in order)}/")
    assert (attr.get("config", 0), attr.get("config1", 0)) == (event | umask << 8, ldlat)


@seeded
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join) | st.text(max_size=20))
def test_any_text_parses_or_gets_a_caret_within_it(catalog, text):
    try:
        parsed = catalog.parse(text)
    except SpecError as error:
        assert error.text == text
        assert 0 <= error.start <= len(text)
    else:
        assert parsed == tuple(catalog.parse(group.spec)[0] for group in parsed)
