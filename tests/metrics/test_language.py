"""perf's metric language. The expected values are those that perf's own tests assert, and its rules."""

import math

import pytest

from pytest_pmu.errors import NotCounted, SpecError
from pytest_pmu.events.catalog import EventCatalog
from pytest_pmu.events.event import Definition
from pytest_pmu.metrics.binder import Binder
from pytest_pmu.metrics.catalog import MetricCatalog
from pytest_pmu.metrics.parser import MAX_DEPTH, MAX_NESTING, parse_formula
from tests.events import machines

NAN = math.nan
INTEL = "GenuineIntel-6-5E-3"


@pytest.fixture(scope="module", params=["a table's", "a user's"])
def bind(request, tmp_path_factory):
    """A user may write more than a table does, but what perf accepts means the same from both."""
    folder = machines.write_table(tmp_path_factory.mktemp("tables"))
    catalog = MetricCatalog(EventCatalog(folder, INTEL, machines.skylake(folder / "sysfs")))

    def bind(formula, facts={}):  # noqa: B006
        binder = Binder(catalog.definitions, str, ["FOO", "BAR", "A", "B"], facts)
        return binder.metric(Definition("m", formula, vendor=request.param == "a table's"))

    return bind


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("1+1", 2),
        ("FOO+BAR", 3),
        ("(BAR/2)%2", 1),
        ("1 - -4", 5),
        ("(FOO-1)*2 + (BAR/2)%2 - -4", 5),
        ("1-1 | 1", 1),
        ("1-1 & 1", 0),
        ("min(1,2) + 1", 2),
        ("max(1,2) + 1", 3),
        ("1+1 if 3*4 else 0", 2),
        ("1.1 + 2.1", 3.2),
        (".1 + 2.", 2.1),
        ("d_ratio(1, 2)", 0.5),
        ("d_ratio(2.5, 0)", 0),
        *((true, 1) for true in ("1.1 < 2.2", "2.2 > 1.1", "1.1e10 < 1.1e100", "1.1e2 > 1.1e-2")),
        *((false, 0) for false in ("1.1 < 1.1", "2.2 > 2.2", "2.2 < 1.1", "1.1 > 2.2")),
        ("FOO/0", NAN),
        ("strcmp_cpuid_str(0x0)", 0),
        (r"strcmp_cpuid_str(GenuineIntel\-6\-5E\-3)", 1),
        ("has_event(cycles)", 1),
        ("has_event(no_such_thing)", 0),
        ("source_count(cas_count_read)", 3),
        ("source_count(cycles)", 1),
        # Precedence and grouping.
        ("1 | 1 ^ 1", 1),
        ("1 ^ 1 & 0", 1),
        ("2 & 3 < 2", 0),
        ("1 + 1 < 3", 1),
        ("2 + 3 * 4", 14),
        ("-2 + 3", 1),
        ("8 - 2 - 1", 5),
        ("8 / 2 / 2", 2),
        ("3 > 2 > 1", 0),
        ("0 | 0 if 1 else 5", 0),
        # Logical, not bitwise.
        ("2 & 4", 1),
        ("2 | 4", 1),
        ("2 ^ 4", 0),
        ("BAR & 4", 1),
        # C's remainder, on whole numbers.
        ("7.9 % 2.9", 1),
        ("-7 % 2", -1),
        ("7 % -2", 1),
        ("7%-2", 1),
        ("7%2", 1),
        # NaN.
        ("UNKNOWN", NAN),
        ("0x1", NAN),
        ("UNKNOWN + 1", NAN),
        ("NaN < 1", NAN),
        ("1 if NaN else 2", 1),
        ("0 & NaN", 0),
        ("1 | NaN", 1),
        ("(FOO - 1) & NaN", 0),
        ("NaN | FOO", 1),
        ("1 & NaN", NAN),
        ("min(NaN, 1)", 1),
        ("max(NaN, 1)", 1),
        ("min(1, NaN)", NAN),
        ("max(1, NaN)", NAN),
    ],
)
def test_value(bind, formula, value):
    assert bind(formula).compute({"FOO": 1, "BAR": 2}) == pytest.approx(value, nan_ok=True)


@pytest.mark.parametrize(("a", "b", "value"), [(1, 1, 100), (0, 1, 200), (1, 0, 100), (0, 0, 300)])
def test_else_chains_group_to_the_right(bind, a, b, value):
    assert bind("100 if A else 200 if B else 300").compute({"A": a, "B": b}) == value


def test_a_remainder_by_zero_is_an_error(bind):
    with pytest.raises(NotCounted, match="follows '%'"):
        bind("FOO % 0").compute({"FOO": 1})


@pytest.mark.parametrize(
    ("formula", "events"),
    [
        (r"dash\-event1 - dash\-event2", ("dash-event1", "dash-event2")),
        (r"cpu@UOPS_RETIRED.MS\,cmask\=1\,edge@u", ("cpu/UOPS_RETIRED.MS,cmask=1,edge/u",)),
        ("1.0 if EVENT1 > 100.0 else 1.0", ()),
        *((none, ()) for none in ("0 & EVENT1 > 0", "EVENT1 > 0 & 0", "1 | EVENT1 > 0", "EVENT1 > 0 | 1")),
        *(
            (one, ("EVENT1",))
            for one in ("1 & EVENT1 > 0", "EVENT1 > 0 & 1", "0 | EVENT1 > 0", "EVENT1 > 0 | 0")
        ),
        ("source_count(EVENT1)", ("EVENT1",)),
        ("EVENT1 if EVENT2 else EVENT3", ("EVENT1", "EVENT2", "EVENT3")),
        ("EVENT1 if has_event(EVENT1) else 0", ()),
    ],
)
def test_events_needed(bind, formula, events):
    assert bind(formula).events == events


@pytest.mark.parametrize("literal", ["#smt_on", "#SMT_on", "#core_wide"])
def test_only_the_branch_taken_is_needed(bind, literal):
    formula = f"EVENT1 if {literal} else EVENT2"
    assert [bind(formula, {literal.lower(): on}).events for on in (1, 0)] == [("EVENT1",), ("EVENT2",)]


def test_a_runtime_parameter(tmp_path):
    machines.write_table(tmp_path, {"MetricName": "m", "MetricExpr": r"EVENT1\,param\=?@"})
    catalog = MetricCatalog(EventCatalog(tmp_path, INTEL))
    # The `@` has become the `/` that it stands for.
    assert Binder(catalog.definitions, str).metric(catalog.definitions.find("m_3")).events == (
        "EVENT1,param=3/",
    )


@pytest.mark.parametrize(
    ("formula", "says"),
    [
        ("BAR/", "expected a number, a name or '(', found the end"),
        ("(FOO", "expected ')'"),
        ("FOO BAR", "expected an operator"),
        ("FOO <= 1", "compares with < and > only"),
        ("FOO == 1", "compares with < and > only"),
        ("!FOO", "no 'not'"),
        ("FOO $ 1", "unexpected character '$'"),
        ("min(1 if A else 2, 3)", "needs parentheses"),
        ("1 if 1 if A else 2 else 3", "needs parentheses"),
        ("mn(1, 2)", "Did you mean 'min'"),
        ("has_event(1)", "expected a name"),
        ("0 if 1 else #num_cpu", "Did you mean '#num_cpus'"),
        ("__import__('os')", "unexpected character"),
    ],
)
def test_syntax_errors(bind, formula, says):
    with pytest.raises(SpecError) as caught:
        bind(formula)
    assert says in caught.value.problem
    assert caught.value.text == formula


@pytest.mark.parametrize(
    ("formula", "says"),
    [
        ("(" * 1000 + "1" + ")" * 1000, "nested over 100"),
        ("-" * 1000 + "1", "nested over 100"),
        ("min(1," * 1000, "nested over 100"),
        ("1 if a else " * 1000, "nested over 100"),
        ("a+" * 1000 + "a", "over 400 operators"),
        ("a-" * 30_000, "over 8,192 parts"),
        ("1" * 100_000, "the limit is 65,536"),
    ],
    ids=["parentheses", "signs", "calls", "else", "sum", "parts", "length"],
)
def test_limits(formula, says):
    with pytest.raises(SpecError, match=says):
        parse_formula(formula)


def test_formulas_just_within_the_limits_work(bind):
    assert bind("+".join(["FOO"] * MAX_DEPTH)).compute({"FOO": 1}) == MAX_DEPTH
    levels = MAX_NESTING - 1
    assert bind("max(1, " * levels + "FOO" + ")" * levels).compute({"FOO": 3}) == 3
