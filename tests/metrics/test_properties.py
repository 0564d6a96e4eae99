"""Seeded properties of the formula parser, with Python's own arithmetic as the reference."""

import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_pmu.errors import SpecError
from pytest_pmu.events.catalog import EventCatalog
from pytest_pmu.events.event import Definition
from pytest_pmu.metrics.binder import Binder
from pytest_pmu.metrics.catalog import MetricCatalog
from pytest_pmu.model import Reading
from tests.events import machines

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)

COUNTS = {"cycles": 7, "page-faults": 3, "branches": 0}
READINGS = {name: Reading(name, value) for name, value in COUNTS.items()}
OPERATORS = {
    "|": (1, lambda a, b: bool(a or b)),
    "^": (2, lambda a, b: bool(a) != bool(b)),
    "&": (3, lambda a, b: bool(a and b)),
    "<": (4, operator.lt),
    ">": (4, operator.gt),
    "+": (5, operator.add),
    "-": (5, operator.sub),
    "*": (6, operator.mul),
}
ATOM = 7
PIECES = [
    *COUNTS,
    "IPC",
    "min",
    "d_ratio",
    "calls",
    " if ",
    " else ",
    "#smt_on",
    "NaN",
    "2M",
    "1.5",
    "0",
    "ms",
]


def at_least(precedence, term):
    return term[0] if term[1] >= precedence else f"({term[0]})"


def binary(left, sign, right, space):
    """A term is its text with the fewest parentheses, its precedence and its value."""
    precedence, function = OPERATORS[sign]
    text = space.join([at_least(precedence, left), sign, at_least(precedence + 1, right)])
    return text, precedence, float(function(left[2], right[2]))


def choice(then, condition, otherwise):
    text = f"{at_least(1, then)} if {at_least(1, condition)} else {otherwise[0]}"
    return text, 0, then[2] if condition[2] else otherwise[2]


terms = st.recursive(
    st.sampled_from([*COUNTS.items(), ("0", 0), ("1", 1), ("2.5", 2.5)]).map(lambda a: (a[0], ATOM, a[1])),
    lambda inner: st.one_of(
        st.builds(binary, inner, st.sampled_from(list(OPERATORS)), inner, st.sampled_from(["", " "])),
        st.builds(choice, inner, inner, inner),
        st.builds(lambda a: (f"-{at_least(ATOM, a)}", ATOM, -a[2]), inner),
        st.builds(
            lambda a, b: (f"max({at_least(1, a)},{at_least(1, b)})", ATOM, max(a[2], b[2])), inner, inner
        ),
    ),
    max_leaves=12,
)


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    return MetricCatalog(EventCatalog(machines.write_table(tmp_path_factory.mktemp("tables")), "none"))


@seeded
@given(terms)
def test_a_formula_has_its_value_on_only_the_events_that_it_asks_for(catalog, term):
    metric = Binder(catalog.definitions, str).metric(Definition("m", term[0]))
    assert metric.compute({name: COUNTS[name] for name in metric.events}) == term[2]


@seeded
@given(terms, st.sampled_from(["<", "<=", ">", ">=", "=="]))
def test_a_zero_denominator_on_one_side_never_passes(catalog, term, sign):
    bound = f"{at_least(5, term)} {sign} max(d_ratio({at_least(1, term)}, branches), 1)"
    assert catalog.request(bounds=[bound]).bounds[0].judge(READINGS).status == "not-counted"


@seeded
@given(
    st.lists(st.sampled_from([*PIECES, *"()<>=+-*/%&,@\\:≤ "]), max_size=10).map("".join)
    | st.text(max_size=20)
)
def test_any_text_is_a_bound_or_gets_a_caret_within_it(catalog, text):
    try:
        (bound,) = catalog.request(bounds=[text]).bounds
    except SpecError as error:
        assert error.text == text
        assert 0 <= error.start <= len(text)
    else:
        assert bound.judge({}).status == "not-counted"
