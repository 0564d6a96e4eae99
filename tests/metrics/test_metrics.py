"""Whole metrics: those of perf's own tests, the user's, a vendor's and the built-in ones."""

import pytest

from pytest_pmu.errors import SpecError
from pytest_pmu.events.catalog import EventCatalog
from pytest_pmu.metrics.binder import MAX_METRIC_DEPTH
from pytest_pmu.metrics.catalog import MetricCatalog
from pytest_pmu.metrics.definitions import BUILT_IN
from pytest_pmu.model import Reading
from tests.events.machines import write_table

INTEL = "GenuineIntel-6-5E-3"
FORMULAS = {
    "IPC": "inst_retired.any / cpu_clk_unhalted.thread",
    "Frontend_Bound_SMT": "idq_uops_not_delivered.core / (4 * ((cpu_clk_unhalted.thread / 2) * "
    "(1 + cpu_clk_unhalted.one_thread_active / cpu_clk_unhalted.ref_xclk)))",
    "dcache_miss_cpi": r"l1d\-loads\-misses / inst_retired.any",
    "icache_miss_cycles": r"l1i\-loads\-misses / inst_retired.any",
    "cache_miss_cycles": "dcache_miss_cpi + icache_miss_cycles",
    "DCache_L2_All_Hits": "l2_rqsts.demand_data_rd_hit + l2_rqsts.pf_hit + l2_rqsts.rfo_hit",
    "DCache_L2_All_Miss": "max(l2_rqsts.all_demand_data_rd - l2_rqsts.demand_data_rd_hit, 0) + "
    "l2_rqsts.pf_miss + l2_rqsts.rfo_miss",
    "DCache_L2_All": "dcache_l2_all_hits + dcache_l2_all_miss",
    "DCache_L2_Hits": "d_ratio(dcache_l2_all_hits, dcache_l2_all)",
    "DCache_L2_Misses": "d_ratio(dcache_l2_all_miss, dcache_l2_all)",
    "L1D_Cache_Fill_BW": "64 * l1d.replacement / 1000000000 / duration_time",
    "M1": "ipc + M2",
    "M2": "ipc + m1",
    "M3": "1 / M3",
}
L2 = ("demand_data_rd_hit", "pf_hit", "rfo_hit", "all_demand_data_rd", "pf_miss", "rfo_miss")
L2_COUNTS = {f"l2_rqsts.{name}": 100 * number for number, name in enumerate(L2, 1)}
CLOCKS = {
    "cpu_clk_unhalted.thread": 200,
    "cpu_clk_unhalted.one_thread_active": 400,
    "cpu_clk_unhalted.ref_xclk": 600,
}
CASES = [
    ("IPC", {"inst_retired.any": 300, "cpu_clk_unhalted.thread": 200}, 1.5),
    ("Frontend_Bound_SMT", {"idq_uops_not_delivered.core": 300, **CLOCKS}, 0.45),
    ("cache_miss_cycles", {"l1d-loads-misses": 300, "l1i-loads-misses": 200, "inst_retired.any": 400}, 1.25),
    ("DCache_L2_Hits", L2_COUNTS, 0.3),
    ("DCache_L2_Misses", L2_COUNTS, 0.7),
    ("L1D_Cache_Fill_BW", {"l1d.replacement": 4_000_000, "duration_time": 200_000_000}, 1.28),
]


def readings(counts):
    return {
        name: Reading(name, n, unit="ns" if name == "duration_time" else "") for name, n in counts.items()
    }


def vendor_catalog(folder, *entries):
    return MetricCatalog(EventCatalog(write_table(folder, *entries), INTEL))


def metric_of(catalog, name):
    return catalog.request(metrics=[name]).metrics[0]


@pytest.fixture(params=["a table's", "a user's"])
def catalog(request, tmp_path):
    names = sorted({name for _, counts, _ in CASES for name in counts if "." in name})
    entries = [{"EventName": name, "EventCode": str(code)} for code, name in enumerate(names, 1)]
    if request.param == "a user's":
        return vendor_catalog(tmp_path, *entries).extended(FORMULAS)
    return vendor_catalog(
        tmp_path, *entries, *({"MetricName": n, "MetricExpr": f} for n, f in FORMULAS.items())
    )


@pytest.fixture
def portable():
    return MetricCatalog(EventCatalog())


@pytest.mark.parametrize(("name", "counts", "value"), CASES)
def test_a_metric_opens_its_events_and_has_perfs_value(catalog, name, counts, value):
    request = catalog.request(metrics=[name.upper()])
    assert sorted(group.spec for group in request.groups) == sorted(counts)
    assert request.together == (frozenset(counts),)
    reading = request.metrics[0].reading(readings(counts))
    assert (reading.name, reading.value, reading.kind) == (name, pytest.approx(value), "metric")
    assert reading.encoding == FORMULAS[name]


@pytest.mark.parametrize(("name", "path"), [("M1", "M1 → M2 → M1"), ("M3", "M3 → M3")])
def test_a_circular_definition_is_reported_with_its_path(catalog, name, path):
    with pytest.raises(SpecError, match=f"circular: {path}\\."):
        catalog.request(metrics=[name])


def test_every_built_in_metric_needs_generic_events_only(portable):
    request = portable.request(metrics=[definition.name for definition in BUILT_IN])
    assert all(event.generic for group in request.groups for event in group.events)
    counts = readings({"instructions": 3000, "cycles": 2000, "branches": 500, "branch-misses": 5})
    values = {metric.name: metric.reading(counts).value for metric in request.metrics}
    assert {name: value for name, value in values.items() if value is not None} == pytest.approx(
        {"IPC": 1.5, "CPI": 2 / 3, "branch_miss_rate": 0.01, "branch_mpki": 5 / 3}
    )


def test_groups_and_lists_expand(portable):
    names = [metric.name for metric in portable.request(metrics=["ipc, MPKI", "IPC"]).metrics]
    assert names == ["IPC", "branch_mpki", "cache_mpki", "l1d_mpki", "l1i_mpki"]


def test_rounds_are_computed_one_by_one(portable):
    reading = metric_of(portable, "IPC").reading(
        {
            "instructions": Reading("instructions", 100, backend="perf", rounds=(100, 300, 800), first=900),
            "cycles": Reading(
                "cycles", 100, backend="perf", rounds=(100, 100, 200), first=100, enabled=4, running=1
            ),
        }
    )
    assert (reading.value, reading.rounds, reading.first, reading.backend) == (3, (1, 3, 4), 9, "perf")
    assert (reading.estimated, reading.ratio) == (True, 0.25)


@pytest.mark.parametrize(
    ("cycles", "reason"),
    [
        (Reading("cycles", reason="there is no PMU"), "cycles was not counted: there is no PMU"),
        (Reading("cycles", 0), "cycles is 0, and is a denominator"),
    ],
)
def test_no_value_comes_with_its_reason(portable, cycles, reason):
    reading = metric_of(portable, "IPC").reading(
        {"instructions": Reading("instructions", 5), "cycles": cycles}
    )
    assert (reading.value, reading.reason) == (None, reason)


def test_no_event_is_opened_twice(portable):
    request = portable.request(
        ["instructions", "faults,Page-Faults", "{cycles,instructions}", "{cycles,cs}", "faults:k"],
        ["IPC"],
        ["page-faults:u < 5", "branches < cpu-cycles"],
    )
    specs = [group.spec for group in request.groups]
    assert specs == ["faults", "{cycles,instructions}", "cs", "faults:k", "branches"]
    assert [bound.events for bound in request.bounds] == [("faults",), ("branches", "cycles")]
    assert {"cycles", "cs"} in request.together


def test_an_event_goes_by_the_name_that_it_was_given(portable):
    request = portable.request(["instructions/name=Insn/"], bounds=["insn < 5"])
    assert (len(request.groups), request.bounds[0].events) == (1, ("Insn",))
    with pytest.raises(SpecError, match="the same name"):
        portable.request(["cycles/name=x/,faults/name=x/"])


def test_the_users_metric_hides_a_vendors_without_changing_the_table(tmp_path):
    entries = [
        {"MetricName": "IPC", "MetricExpr": "2 * branches"},
        {"MetricName": "more", "MetricExpr": "IPC + 1"},
    ]
    vendor = vendor_catalog(tmp_path, *entries)
    own = vendor.extended({"ipc": "3 * branches"})
    values = [
        metric_of(catalog, name).reading(readings({"branches": 10})).value
        for catalog, name in [(vendor, "IPC"), (own, "IPC"), (own, "more")]
    ]
    assert values == [20, 30, 21]


def test_a_vendors_metric_that_this_machine_cannot_count_is_never_zero(tmp_path):
    catalog = vendor_catalog(
        tmp_path,
        {"MetricName": "needs_box", "MetricExpr": "max(box@reads@, 0) + cycles"},
        {"MetricName": "guarded", "MetricExpr": "cycles\\-t / cycles if has_event(cycles\\-t) else 0"},
    )
    counts = readings({"cycles": 1})
    assert "needs box/reads/" in metric_of(catalog, "needs_box").reading(counts).reason
    assert metric_of(catalog, "guarded").reading(counts).value is None
    for bound in catalog.request(bounds=["needs_box < 5", "guarded < 5"]).bounds:
        assert bound.judge(counts).status == "not-counted"


def test_a_constraint_lets_a_metrics_events_part(tmp_path):
    entry = {"MetricName": "wide", "MetricExpr": "cycles + branches", "MetricConstraint": "NO_GROUP_EVENTS"}
    assert vendor_catalog(tmp_path, entry).request(metrics=["wide"], bounds=["wide < 1"]).together == ()


def test_percent_of_percent_is_refused(tmp_path):
    entry = {
        "MetricName": "stalls",
        "MetricExpr": "100 * branches / cycles",
        "ScaleUnit": "1percent of cycles",
    }
    with pytest.raises(SpecError, match=r"in percent already\. Write 5,"):
        vendor_catalog(tmp_path, entry).request(bounds=["stalls > 5%"])


@pytest.mark.parametrize(
    ("formulas", "name", "says"),
    [
        ({}, "branch_mis_rate", "Did you mean 'branch_miss_rate'"),
        ({}, "cycles", "name it in events="),
        ({}, "cycles / 2", "A formula needs a name"),
        ({"cycles": "instructions"}, "IPC", "is an event, so it cannot name a metric"),
        ({"m": 5}, "m", "must be a string"),
        ({"m": "n", "n": "1 + cyclse"}, "m", "in the metric n: unknown event or metric 'cyclse'"),
        ({f"m{n}": f"m{n + 1}" for n in range(5000)}, "m0", "over 64 levels"),
    ],
)
def test_mistakes(portable, formulas, name, says):
    with pytest.raises(SpecError) as caught:
        portable.extended(formulas).request(metrics=[name])
    assert says in str(caught.value)


def test_metrics_that_double_at_each_level_take_linear_time(portable):
    last = MAX_METRIC_DEPTH - 1
    deep = "(" * 90 + "cycles" + "+0)" * 90 + "+0" * 300
    formulas = {f"m{n}": f"m{n + 1} + M{n + 1}" for n in range(last)} | {f"m{last}": deep}
    assert metric_of(portable.extended(formulas), "m0").reading(readings({"cycles": 1})).value == 2**last
