"""Which passes run under the allocator: on a model of the kernel, and for real on a PMU."""

import json

import pytest

from pytest_pmu.backends.perf.steadying import steadied
from pytest_pmu.backends.protocol import ALLOCATOR_CONDITION, COPIES_CONDITION, Terms
from tests.counters.stand_in import Kernel
from tests.events import machines
from tests.support.needs import why_missing

RECORDING = Terms(pinned=True, one_run=False)
PLAIN, UNDER = "plain", "under the allocator"


@pytest.mark.needs("allocator")
@pytest.mark.parametrize(
    ("specs", "terms", "expected", "note"),
    [
        ("instructions,branches", RECORDING, [("instructions branches", UNDER)], None),
        ("instructions", RECORDING._replace(one_run=True), [("instructions", UNDER)], None),
        ("instructions", RECORDING._replace(pinned=False), [("instructions", PLAIN)], None),
        ("cycles,page-faults", RECORDING, [("cycles page-faults", PLAIN)], None),
        ("instructions:uk", RECORDING, [("instructions:uk", PLAIN)], None),
        ("{cycles,branches}", RECORDING, [("cycles branches", PLAIN), ("branches", UNDER)], None),
        ("cycles,branches", RECORDING._replace(one_run=True), [("cycles branches", PLAIN)], "no-allocator"),
    ],
)
def test_only_exact_counts_are_taken_under_it(monkeypatch, tmp_path, specs, terms, expected, note):
    kernel = Kernel(monkeypatch, machines.alderlake(tmp_path))
    runs = steadied([kernel.catalog.parse(specs)], terms)
    assert expected == [
        (" ".join(e.name for group in groups for e in group.events), UNDER if launcher.allocator else PLAIN)
        for groups, launcher in runs
    ]
    assert [each.code for _, launcher in runs for each in launcher.notes] == ([note] if note else [])


TESTS = """
    import os, pytest
    from pytest_pmu.native.allocator import heap_counts

    OBJECTS = [object() for _ in range(2000)]

    def work():
        return [(number, [number]) for number in range(300)]

    @pytest.mark.pmu
    def test_default():
        assert not {"LD_PRELOAD", "PYTHONMALLOC"} & os.environ.keys()
        work()
        dict.fromkeys(OBJECTS)

    @pytest.mark.pmu(events="instructions,cycles", metrics="IPC")
    def test_with_cycles(pmu):
        with pmu.measure() as counts:
            work()
        if heap_counts() is None:
            assert counts["IPC"] == counts["instructions"] / counts["cycles"]
        assert counts["cycles"]
"""


@pytest.mark.needs("pmu", "allocator")
def test_counts_with_and_without_the_allocator_are_kept_apart(project):
    def run(*options, status=0):
        project.pytest(*options, "--pmu-report=report.json").expect(status)
        return json.loads(project.read("report.json"))

    def verdicts(report):
        return [row["verdict"] for row in report["rows"] if row["name"] == "instructions"]

    project.write("test_it.py", TESTS)
    project.pytest("--pmu-record=with.pmu").expect(0, passed=2)
    default, with_cycles = project.measurements("with.pmu")
    assert ALLOCATOR_CONDITION in default["conditions"].keys() & with_cycles["conditions"].keys()
    assert [each["name"] for each in default["readings"] if not each["extra"]] == ["instructions"]
    assert default["readings"][0]["noise"] > 10 * 2000  # for the objects that are hashed by address

    project.env["PATH"] = str(project.path)
    project.env.pop("CC", None)
    report = run("--pmu-compare=with.pmu", "--pmu-record=without.pmu", status=1)
    assert verdicts(report) == ["not-comparable"] * 2
    plain, traced, plain_with_cycles, _ = project.measurements("without.pmu")
    assert (traced["backend"], list(traced["values"])) == ("python", ["peak-memory"])
    assert COPIES_CONDITION in plain["conditions"] or {"cycles", "page-faults"} < plain["values"].keys()
    assert "no C compiler" in str(plain["notes"])
    # Python's own allocator is the cheaper, so this shows which pass each figure is from.
    now, before = with_cycles["values"], plain_with_cycles["values"]
    assert now["instructions"] > 1.1 * before["instructions"]
    if why_missing("guest") is None:  # there, cycles are instructions
        assert (now["cycles"], now["IPC"]) == pytest.approx((before["cycles"], 1), rel=0.05)
