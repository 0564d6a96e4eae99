"""One attempt at a test: its passes, the gate, and measuring again before failing."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from pytest_pmu.errors import did_you_mean
from pytest_pmu.events.event import not_counted
from pytest_pmu.events.generic import EVERY
from pytest_pmu.gate import noise
from pytest_pmu.gate.compare import compare_test
from pytest_pmu.gate.ruling import Policy, Ruling, judge_bounds, rule, rule_on_stop
from pytest_pmu.measure import attribution
from pytest_pmu.measure.aggregate import aggregate, summarise
from pytest_pmu.measure.job import Executor, Job, PassResult, Region, RegionResult
from pytest_pmu.measure.routing import Route
from pytest_pmu.measure.schedule import repeat_failed
from pytest_pmu.model import Measurement, Reading, Row, Status, Tally
from pytest_pmu.sessions.redacting import named_as_in

_BOUND_OF_THE_FIRST_RUN = (
    "A bound is checked on the test's first run, which may cost more than the later ones in the table. "
    "To check it on a later one, give the marker warmup=8."
)
_CONFIRMATIONS = 3
_LAYOUT_FOR_PROFILES = 9  # a `Job.layout`, and so a worker, that no count is taken in
_DOUBTED = ("regressed", "inconclusive")
_Measurements = tuple[Measurement, ...]


class Attempt(NamedTuple):
    measurements: _Measurements = ()
    ruling: Ruling | None = None
    """None leaves the test's outcome as pytest found it."""
    reports: Any = None
    """Those of the first pass, as in `PassResult`."""


Steps = Generator[None, None, Attempt]
"""An attempt that is under way."""


def advance(steps: Steps) -> Attempt | None:
    """Take its next step. None if there are more."""
    try:
        return next(steps)
    except StopIteration as end:
        attempt: Attempt = end.value
        return attempt


@dataclass(frozen=True, slots=True)
class PlannedTest:
    test: str
    route: Route
    policy: Policy
    root: Path
    baseline: Sequence[Measurement] = ()
    status_in_baseline: Status | None = None

    def attempt(self, executor: Executor) -> Steps:
        """Measure the test. Each `yield` comes before a further worker, which several tests can share."""
        results = self._run_passes(executor, 0)
        attempt = yield from self._concluded(results, executor)
        return attempt._replace(reports=results[0].reports)

    def conclude(self, result: PassResult) -> Attempt:
        """For a test whose one run was pytest's own."""
        steps = self._concluded([result], None)
        attempt = advance(steps)
        assert attempt, "nothing is measured again without an executor"
        return attempt

    def _concluded(self, results: Sequence[PassResult], executor: Executor | None) -> Steps:
        plan, first = self.route.plan, results[0]
        if first.not_counted:
            # What ended before that may already have broken a bound. The body as a whole is partial.
            ended = first._replace(regions=tuple(each for each in first.regions if each.region))
            bounds = judge_bounds(plan.request.bounds, aggregate(self.test, self.route, [ended]).for_bounds)
            return Attempt(ruling=rule_on_stop(first.not_counted, bounds, self.policy))
        if first.failure:
            return Attempt()
        if unrecorded := sorted(plan.to_record - first.recorded.keys()):
            advice = did_you_mean(unrecorded[0], [*first.recorded, *(event.name for event in EVERY)])
            cause = (
                f"the marker names {unrecorded[0]!r}, which is no event or metric, and which the test "
                f"did not give to pmu.record.{advice}"
            )
            return Attempt(ruling=Ruling("fail", (cause,)))
        measurements, for_bounds = aggregate(self.test, self.route, results)
        rows = self._rows(measurements)
        if any(row.moved and row.verdict is None for row in rows):  # it is believed of edited code
            measurements = attribution.with_digests(measurements, self.root)
            rows = self._rows(measurements)
        if executor and rows and not plan.repeats.exactly_once:
            measurements, rows = yield from self._confirm(executor, measurements, rows)
        if any(row.verdict in _DOUBTED and row.new is not None for row in rows):
            fails = any(row.fails for row in rows)
            if executor and fails and attribution.helps_failure(self.route, measurements, self.baseline):
                yield
                measurements = attribution.profiled(executor, self.route, measurements, _LAYOUT_FOR_PROFILES)
            for name in attribution.extras_without_lines(self.route, measurements, rows) if executor else ():
                assert executor
                yield
                measurements = attribution.with_lines_of(
                    name, executor, self.route, measurements, _LAYOUT_FOR_PROFILES
                )
            measurements = attribution.with_digests(measurements, self.root)
            rows = self._rows(measurements)
        bounds = judge_bounds(plan.request.bounds, for_bounds)
        if bounds.broken and any(r.per_run and r.warmup and not r.warmup_given for r in first.regions):
            bounds = bounds._replace(broken=(*bounds.broken, _BOUND_OF_THE_FIRST_RUN))
        ruling = rule(measurements, rows, bounds, self.status_in_baseline, self.policy, marked=plan.marked)
        return Attempt(measurements, ruling)

    def _rows(self, measurements: _Measurements) -> list[Row]:
        if not self.baseline:
            return []
        baseline = named_as_in(measurements, self.baseline)
        return list(compare_test(baseline, measurements, (self.policy.tolerances,)))

    def _confirm(
        self, executor: Executor, original: _Measurements, rows: list[Row]
    ) -> Generator[None, None, tuple[_Measurements, list[Row]]]:
        """Measure a rise again in other processes: one can be unlucky in ways that no shift in it shows."""
        seen = {(m.region, reading.name): [reading] for m in original for reading in m.readings}
        # A first run cannot be had again: in another process, other things would have run before it.
        cold = {each.region for each in (*original, *self.baseline) if each.cold}
        measurements = original
        for layout in range(1, _CONFIRMATIONS + 1):
            suspects = [
                r for r in rows if r.verdict in _DOUBTED and r.new is not None and r.region not in cold
            ]
            # An extra figure is not worth a process where a named one fails the test anyway.
            if any(row.fails and not row.extra for row in suspects):
                suspects = [row for row in suspects if not row.extra]
            if all(noise.is_clear(row, seen[row.region, row.name]) for row in suspects):
                break
            yield
            again = self._run_passes(executor, layout)
            if again[0].failure:
                break
            for measurement in aggregate(self.test, self.route, again).measurements:
                for reading in measurement.readings if measurement.region not in cold else ():
                    seen.get((measurement.region, reading.name), []).append(reading)
            measurements = tuple(
                replace(m, readings=tuple(noise.over_processes(seen[m.region, r.name]) for r in m.readings))
                for m in original
            )
            rows = self._rows(measurements)
        return measurements, rows

    def _run_passes(self, executor: Executor, layout: int) -> list[PassResult]:
        jobs = [job for job in self.route.jobs_for(self.test, self.baseline) if not (layout and job.sample)]
        results: list[PassResult] = []
        known: dict[Region, tuple[Reading, ...]] = {}
        for job in jobs:
            result = executor.run(job._replace(known=known, layout=layout))
            results.append(_failed_pass(job, result, results[0]) if results and result.failure else result)
            if results[0].failure or job is jobs[-1]:
                break
            for each in results[-1].regions:
                known = known | {each.region: (*known.get(each.region, ()), *summarise(each, gauge=False))}
        return results


def _failed_pass(job: Job, failed: PassResult, first: PassResult) -> PassResult:
    """Only a later pass failed: the first run's result stands, and this pass's events are not counted."""
    cause = (failed.not_counted or failed.failure or "")[:200]
    reason = f"it needs a further run of the test, which failed ({cause}). Name fewer events."
    tally = Tally(not_counted(job.backend or "", job.groups, reason))
    regions = tuple(RegionResult(each.region, job.backend, tally) for each in first.regions)
    return PassResult(regions, notes=(repeat_failed(cause),))
