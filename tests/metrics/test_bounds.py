import pytest

from pytest_pmu.errors import SpecError
from pytest_pmu.events.catalog import EventCatalog
from pytest_pmu.metrics.catalog import MetricCatalog
from pytest_pmu.model import Reading
from tests.events import machines

COUNTS = {
    "instructions": 2_000_000,
    "instructions:k": 7,
    "cycles": 1_000_000,
    "page-faults": 1100,
    "minor-faults": 1000,
    "cache-misses": 0,
    "branches": 1000,
    "branch-misses": 50,
    "calls(libZ.so:Inflate)": 3,
    "msr/tsc/": 9,
    "cpu/event=0x3c,umask=1/u": 11,
    "mem:0x10/8:w": 2,
}
READINGS = {
    **{name: Reading(name, value) for name, value in COUNTS.items()},
    "task-clock": Reading("task-clock", 20_000_000, unit="ns"),
    "duration_time": Reading("duration_time", 40_000_000, unit="ns"),
    "ref-cycles": Reading("ref-cycles", reason="this CPU has no such event"),
}


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    formulas = {"safe": "d_ratio(cycles, cache-misses)", "per-branch": "cycles / branches", "size": "1k"}
    return MetricCatalog(EventCatalog(sysfs=machines.skylake(tmp_path_factory.mktemp("sysfs"))), formulas)


def judge(catalog, text, readings=READINGS):
    return catalog.request(bounds=[text]).bounds[0].judge(readings)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        *(("instructions", n) for n in ("2M", "2_000_000", "2e6", "2E+6", "2000k", "0.002G", "2 M")),
        *(("task-clock", time) for time in ("20ms", "20 ms", "0.02s", "20000us", "20000µs", "2e7ns")),
        *(("branch_miss_rate", share) for share in ("5%", "5 %", "5\xa0%", "5\u202f%", "0.05", "10% - 5%")),
        ("PAGE-FAULTS", "1.1k"),
        (r"page\-faults", "1100"),
        ("page\u2011faults", "1100"),
        ("page-faults-minor-faults", "100"),
        ("page-faults-100", "minor-faults"),
        ("page-faults \u2212 100", "10 × 100"),
        ("page-faults % 1000", "100"),
        ("branch-misses/branches", "5%"),
        ("instructions/cycles/cycles", "2e-6"),
        ("instructions:k", "7"),
        ("ipc", "2"),
        ("per-branch", "size"),
        ("task-clock / duration_time", "50%"),
        ("task-clock", "duration_time / 2"),
        ("task-clock / instructions", "10ns"),
        ("instructions / duration_time", "50M"),
        ("calls(libZ.so:Inflate)", "3"),
        ("msr/tsc/", "9"),
        ("msr@tsc@", "9"),
        ("branches*msr/tsc/", "9k"),
        ("branches - msr/tsc/", "991"),
        ("instructions:k*-1", "-7"),
        ("cpu/event=0x3c,umask=1/u", "11"),
        (r"cpu@event\=0x3c\,umask\=1@u", "11"),
        ("mem:0x10/8:w", "2"),
        ("(cycles / cache-misses if cache-misses > 0 else 4)", "4"),
    ],
)
def test_two_ways_to_write_one_value(catalog, left, right):
    statuses = [judge(catalog, f"{left} {sign} {right}").status for sign in ("<", "<=", "==", ">=", ">")]
    assert statuses == ["broken", "held", "held", "held", "broken"]


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("1 <= IPC < 4", "held"),
        ("1 <= IPC < 2", "broken"),
        ("3 <= IPC < 4", "broken"),
        ("4>IPC>1", "held"),
        ("\ufeff IPC\xa0≤\xa02\r\n", "held"),
        ("IPC ≥ 2.1", "broken"),
        ("task-clock > 0", "held"),
    ],
)
def test_chains_and_signs(catalog, text, status):
    assert judge(catalog, text).status == status


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("instructions < 1.5M", "instructions was 2,000,000, the limit is 1,500,000"),
        ("1 <= IPC < 1.9999999", "IPC was 2, the limit is 1.9999999"),
        ("task-clock < 1.5ms", "task-clock was 20 ms, the limit is 1.5 ms"),
        ("branch_miss_rate < 1%", "branch_miss_rate was 5%, the limit is 1%"),
        ("cycles > instructions", "cycles was 1,000,000 and instructions was 2,000,000"),
        ("branches == 5", "branches was 1,000, expected 5"),
    ],
)
def test_a_failure_gives_the_limit_and_the_actual_value(catalog, text, message):
    assert judge(catalog, text) == ("broken", f"{text} does not hold: {message}")


@pytest.mark.parametrize("sign", ["<", ">", "=="])
@pytest.mark.parametrize(
    ("side", "reason"),
    [
        ("cycles / cache-misses", "cache-misses is 0, and is a denominator"),
        ("d_ratio(cycles, cache-misses)", "cache-misses is 0"),
        ("cycles + d_ratio(1, 0)", "0 is 0"),
        ("safe", "safe was not counted: cache-misses is 0"),
        ("min(cycles / cache-misses, 1)", "cache-misses is 0"),
        ("(1 if cycles / cache-misses else 2)", "cache-misses is 0"),
        ("cycles % cache-misses", "cache-misses is 0"),
        ("cycles + NaN", "not a finite number"),
        ("cycles * 1e308", "not a finite number"),
        ("ref-cycles", "this CPU has no such event"),
        ("0 * ref-cycles", "this CPU has no such event"),
        ("major-faults", "not among the events"),
        ("size", "depends on no event"),
        ("(0 & cycles)", "depends on no event"),
    ],
)
def test_what_has_no_value_never_passes(catalog, side, reason, sign):
    for text in (f"{side} {sign} 5", f"5 {sign} {side}"):
        status, message = judge(catalog, text)
        assert status == "not-counted"
        assert reason in message


def test_a_metric_is_judged_on_the_median_of_its_rounds(catalog):
    readings = {
        "instructions": Reading("instructions", 100, rounds=(100, 300, 800)),
        "cycles": Reading("cycles", 100, rounds=(100, 100, 200)),
    }
    assert judge(catalog, "IPC == 3", readings).status == "held"


@pytest.mark.parametrize(
    ("text", "fault", "says"),
    [
        ("instrucions < 2M", "instrucions", "Did you mean 'instructions'"),
        ("page-fautls < 2", "page-fautls", "Did you mean 'page-faults'"),
        ("branch-mises < 2", "branch-mises", "Did you mean 'branch-misses'"),
        ("page_faults < 2", "page_faults", "Did you mean 'page-faults'"),
        ("1 < IPCC", "IPCC", "Did you mean 'IPC'"),
        ("1 < cycles:Z", "Z", "unknown modifier"),
        ("1 < cpu/evnt=1/", "evnt", "Did you mean 'event'"),
        ("mpki < 1", "mpki", "a group of metrics"),
        ("task-clock < 20", "20", "needs a unit"),
        ("task-clock < 2M", "2M", "needs a unit"),
        ("task-clock / instructions < 2", "2", "needs a unit"),
        ("task-clock - 5 < 2ms", "5", "needs a unit"),
        ("instructions < 2ms", "2ms", "Remove the unit"),
        ("instructions < 2m", "2m", "2M"),
        ("instructions < 2 million", "million", "The suffixes are"),
        ("IPC > 0,5", ",", "decimal point"),
        ("instructions < 2,000,000", ",", "2_000_000"),
        ("instructions < 2\u202f000", "000", "holds no space"),
        ("instructions < 2.000.000", "2.000.000", "neither a number"),
        ("instructions = 5", "=", "The comparisons are"),
        ("instructions != 5", "!=", "The comparisons are"),
        ("instructions =< 5", "=", "The comparisons are"),
        ("instructions", "", "needs a comparison"),
        ("instructions <", "", "found the end"),
        ("", "", "found the end"),
        ("cycles < 1 & branches < 2", "&", "its own string"),
        ("cycles < 1 and branches < 2", "and", "its own string"),
        ("{cycles,branches} < 1", "{", "belongs in events="),
        ("calls(malloc < 1", "malloc", "closing ')'"),
        ("1 < 2", "1 < 2", "measures nothing"),
    ],
)
def test_a_fault_gets_a_caret_and_its_cause(catalog, text, fault, says):
    with pytest.raises(SpecError) as caught:
        catalog.request(bounds=[text])
    error = caught.value
    assert says in error.problem
    assert (error.text, text[error.start : error.start + error.length]) == (text, fault)


def test_a_bound_must_be_text(catalog):
    with pytest.raises(SpecError, match="a bound is given as a string, not as True"):
        catalog.request(bounds=[1 < 2])
