"""The runs that find each Python function's share of a measurement.

They disturb the interpreter's specialisation for a long time, so none ever precedes a counted run in a
process: they come after the last test, or in a child of their own.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from typing import TYPE_CHECKING

import pytest

from pytest_pmu.errors import PmuError
from pytest_pmu.model import Measurement, Note, Profile
from pytest_pmu.plugin import private
from pytest_pmu.plugin.link import Link
from pytest_pmu.plugin.runner.job import Job, Outcome, Region, Series, readings_by_region
from pytest_pmu.plugin.runner.runner import Runner, failure_of
from pytest_pmu.plugin.trial import Case, Trial

if TYPE_CHECKING:
    from pytest_pmu.plugin.isolation.pool import Children
    from pytest_pmu.profiles.digests import Digests

_Execute = Callable[[Job], Outcome]

_LAYOUT_FOR_FAILURES = 9
_BY_PYTHON_FUNCTION = ("instructions", "bytecodes")
_NOT_PROFILED = "there are no costs by Python function: {}"
# Counting bytecodes gets through about this many of the untraced run's instructions in a second.
_TRACED_INSTRUCTIONS_PER_SECOND = 2e8
_WARMUP_FOR_BYTECODES = 2
# A warm run with trampolines exceeds the count by no more than these: a share, the edges, and for each call.
_SLACK, _SLACK_FOR_EDGES, _SLACK_PER_CALL = 0.005, 5000, 400


class Attribution:
    def __init__(self, runner: Runner, link: Link) -> None:
        self._runner = runner
        self._link = link
        self._waiting: dict[pytest.Item, tuple[Case, Sequence[Measurement]]] = {}

    def explain(
        self, children: "Children | None", item: pytest.Item, case: Case, measurements: Sequence[Measurement]
    ) -> Sequence[Measurement]:
        """Now, for a test that is about to fail its gate."""
        comparable = any(_has_python_costs(each) for each in case.baseline)
        if children and case.route.isolated and comparable and _lacking(case, measurements):
            execute = partial(children.run, item, layout=_LAYOUT_FOR_FAILURES)
            measurements = _profiled(execute, case, measurements, warm=False)
        return self._with_digests(measurements)

    def add(self, item: pytest.Item, case: Case, trial: Trial) -> None:
        """An attempt at a test has been reported."""
        self._waiting.pop(item, None)
        if case.route.plan.repeats.steady and trial.measurements:
            self._waiting[item] = case, trial.measurements

    def run(self, children: "Children | None", session: pytest.Session) -> None:
        """After the last test, while the children are still there."""
        due = [item for item, waiting in self._waiting.items() if _lacking(*waiting)]
        following = dict(pairwise(due))
        for item, (case, measurements) in self._waiting.items():
            if _lacking(case, measurements):
                measurements = self._profile_in_turn(children, item, following.get(item))
            if any(each.profiles for each in measurements) or measurements is not self._waiting[item][1]:
                self._link.amend(case.test, self._with_digests(measurements))
        self._waiting.clear()

    def _profile_in_turn(
        self, children: "Children | None", item: pytest.Item, following: pytest.Item | None
    ) -> Sequence[Measurement]:
        """Whatever goes wrong in a teardown was reported when the measured run had it."""
        case, measurements = self._waiting[item]
        if following and self._waiting[following][0].route.isolated != case.route.isolated:
            following = None
        if children and case.route.isolated:
            measurements = _profiled(partial(children.run, item), case, measurements, warm=True)
            keep_for = self._waiting[following][0].test if following else None
            release: Callable[[], object] = partial(children.release, item, keep_for)
        else:
            self._runner.timeouts.forget()
            measurements = _profiled(partial(self._runner.run, item), case, measurements, warm=True)
            release = partial(private.tear_down, item.session, following)
        with private.captured_output(item.config, [], "teardown"):
            pytest.CallInfo.from_call(release, "teardown", KeyboardInterrupt)
        return measurements

    @cached_property
    def _digests(self) -> "Digests":
        from pytest_pmu.profiles.digests import Digests

        return Digests(self._runner.workshop.root)

    def _with_digests(self, measurements: Sequence[Measurement]) -> list[Measurement]:
        return [replace(m, profiles=tuple(map(self._digests.added_to, m.profiles))) for m in measurements]


def _has_python_costs(measurement: Measurement) -> bool:
    return any(p.event in _BY_PYTHON_FUNCTION and p.samples is None for p in measurement.profiles)


def _lacking(case: Case, measurements: Sequence[Measurement]) -> list[Measurement]:
    """Those that a further run is to give costs by Python function."""
    counted = [each for each in measurements if each.values]
    # A region that ran only once must not run again, cannot, or takes too long.
    if case.route.plan.uses_counters or not all(map(_was_repeated, counted)):
        return []
    return [
        each
        for each in counted
        if each.backend != "python"
        and any(r.kind == "exact" and r.value is not None and not r.incidental for r in each.readings)
        and not _has_python_costs(each)
        and not any(note.code == "not-profiled" for note in each.notes)
    ]


def _was_repeated(measurement: Measurement) -> bool:
    return measurement.warmup > 0 or any(len(reading.rounds) > 1 for reading in measurement.readings)


def _profiled(
    execute: _Execute, case: Case, measurements: Sequence[Measurement], *, warm: bool
) -> list[Measurement]:
    """`warm` says that the process has run the test before. Trouble becomes a note."""
    lacking = _lacking(case, measurements)
    profiles: dict[Region, Profile] = {}
    notes: tuple[Note, ...] = ()
    try:
        simulated = [each for each in lacking if each.backend == "valgrind"]
        by_instructions = _by_trampolines(execute, case, measurements, simulated, warm) if simulated else None
        profiles = _by_bytecodes(execute, case, measurements) if by_instructions is None else by_instructions
    except (PmuError, pytest.exit.Exception) as error:
        notes = (Note("not-profiled", _NOT_PROFILED.format(str(error).strip().partition("\n")[0][:200])),)
    amended = []
    for each in measurements:
        if any(each is other for other in lacking):
            found = [profile] if (profile := profiles.get(each.region)) else []
            each = replace(each, profiles=(*found, *each.profiles), notes=(*each.notes, *notes))
        amended.append(each)
    return amended


def _by_trampolines(
    execute: _Execute,
    case: Case,
    measurements: Sequence[Measurement],
    simulated: list[Measurement],
    warm: bool,
) -> dict[Region, Profile] | None:
    """None where they do not work."""
    from pytest_pmu.backends.valgrind.trampolines import can_work

    if not can_work():
        return None
    template = next(job for job in case.route.jobs if job.backend == "valgrind")
    by_region = {each.region: each for each in simulated}
    series = _run(execute, _job(template, case, measurements, most_warmup=0)) if warm else []
    # What was warm may have gone cold, with a wider fixture or with what the test itself builds.
    if not warm or any(
        _looks_cold(each, by_region[each.region]) for each in series if each.region in by_region
    ):
        series = _run(execute, _job(template, case, measurements, most_warmup=None))
    hooked = [each for each in series if each.cheapest.call_table]
    if not hooked and any(each.cheapest.dumps for each in series):
        return None
    return {each.region: each.profile for each in hooked if each.profile}


def _looks_cold(series: Series, measurement: Measurement) -> bool:
    table = series.cheapest.call_table
    if not (table and series.profile and measurement.warmup):
        return False
    most = (
        measurement.values.get("instructions", 0) * (1 + _SLACK)
        + _SLACK_FOR_EDGES
        + _SLACK_PER_CALL * table.calls
    )
    return bool(sum(series.profile.costs.values()) > most)


def _by_bytecodes(
    execute: _Execute, case: Case, measurements: Sequence[Measurement]
) -> dict[Region, Profile]:
    plan = case.route.plan
    instructions = sum(each.values.get("instructions", 0) for each in measurements)
    if instructions > plan.repeats.budget * _TRACED_INSTRUCTIONS_PER_SECOND:
        raise PmuError("counting bytecodes would take too long. Raise --pmu-max-time.")
    groups = tuple(plan.catalog.events.parse("bytecodes"))
    template = replace(case.route.jobs[0], backend="python", groups=groups, sample=False)
    template = replace(template, scope=replace(template.scope, children=False))
    series = _run(execute, _job(template, case, measurements, most_warmup=_WARMUP_FOR_BYTECODES))
    return {each.region: profile for each in series if (profile := each.cheapest.profile)}


def _job(template: Job, case: Case, measurements: Sequence[Measurement], most_warmup: int | None) -> Job:
    """One round."""
    known = readings_by_region(measurements)
    earlier = {
        m.region: (m.warmup if most_warmup is None else min(m.warmup, most_warmup), 1) for m in measurements
    }
    repeats = replace(template.repeats, warmup=None, rounds=None, earlier=earlier)
    return replace(template, test=case.test, repeats=repeats, profile=True, known=known)


def _run(execute: _Execute, job: Job) -> list[Series]:
    outcome = execute(job)
    if not outcome.finished:
        cause = outcome.not_counted or failure_of(outcome.reports + outcome.subtest_reports)
        cause = cause or " ".join(outcome.notes) or "it did not finish"
        raise PmuError(f"the run that takes them failed ({cause}).")
    return outcome.series
