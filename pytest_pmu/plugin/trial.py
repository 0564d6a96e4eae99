"""All that one attempt at a test takes: its passes, the gate, and measuring again before failing."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import pytest

from pytest_pmu.events.event import not_counted
from pytest_pmu.gate import noise
from pytest_pmu.gate.compare import compare_test
from pytest_pmu.model import Measurement, Reading, Row, Tally
from pytest_pmu.plugin.judge import Ruling, broken_bounds, rule, unavailable
from pytest_pmu.plugin.results import Results, gather
from pytest_pmu.plugin.routing import Route
from pytest_pmu.plugin.runner.job import Job, Outcome, Region, Series
from pytest_pmu.plugin.runner.regions import REPEAT_FAILED, summarise
from pytest_pmu.plugin.runner.runner import failure_of
from pytest_pmu.plugin.settings import Settings

Execute = Callable[[Job, int], Outcome]
"""Runs a job in the process of the given layout."""

Explain = Callable[[Sequence[Measurement]], Sequence[Measurement]]
"""Gives the measurements of a test that fails its gate their full cost by function."""

_CONFIRMATIONS = 3


@dataclass(slots=True)
class Trial:
    """What is reported of a test."""

    measurements: Sequence[Measurement] = ()
    ruling: Ruling | None = None
    reports: list[pytest.TestReport] = field(default_factory=list)
    """Of the first run, where that was not pytest's own."""
    subtest_reports: list[pytest.TestReport] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Case:
    """One test, on its way to a ruling."""

    test: str
    route: Route
    baseline: Sequence[Measurement]
    settings: Settings
    accept_command: Callable[[], str]

    def run(self, execute: Execute, explain: Explain) -> Trial:
        jobs = self.route.jobs_for(self.test, self.baseline)
        outcomes = _run_passes(jobs, execute, 0)
        first = outcomes[0]
        trial = self.conclude(outcomes, lambda layout: _run_passes(jobs, execute, layout), explain)
        trial.reports, trial.subtest_reports = first.reports, first.subtest_reports
        return trial

    def conclude(
        self,
        outcomes: list[Outcome],
        measure_again: Callable[[int], list[Outcome]] | None = None,
        explain: Explain = list,
    ) -> Trial:
        if reason := outcomes[0].not_counted:
            # What ended before that may already have broken a bound. The body as a whole is partial.
            finished = replace(outcomes[0], series=[each for each in outcomes[0].series if each.region])
            broken = broken_bounds(self.route.plan, gather(self.test, self.route, [finished]))
            if broken:
                return Trial(ruling=Ruling("fail", "\n".join([*broken, reason])))
            return Trial(ruling=unavailable(reason, self.settings, cut_short=True))
        if not outcomes[0].finished or self.settings.disabled:
            return Trial()
        results = gather(self.test, self.route, outcomes)
        rows = self._rows(results)
        if measure_again and not self.route.plan.repeats.exactly_once:
            rows = self._confirm(results, rows, measure_again)
            if any(row.verdict == "regressed" and row.new is not None for row in rows):
                results.measurements = list(explain(results.measurements))
                rows = self._rows(results)
        return Trial(
            results.measurements, rule(self.route.plan, results, rows, self.settings, self._how_to_accept)
        )

    def _rows(self, results: Results) -> list[Row]:
        if not self.baseline:
            return []
        return list(compare_test(self.baseline, results.measurements, (self.settings.tolerances,)))

    def _confirm(
        self, results: Results, rows: list[Row], measure_again: Callable[[int], list[Outcome]]
    ) -> list[Row]:
        """One process can be unlucky in ways that no shift inside it shows, so others get a say."""
        doubted = ("regressed", "inconclusive") if self.settings.strict else ("regressed",)
        original = results.measurements
        seen = {(m.region, reading.name): [reading] for m in original for reading in m.readings}
        for layout in range(1, _CONFIRMATIONS + 1):
            suspects = [row for row in rows if row.verdict in doubted and row.new is not None]
            if not suspects or (layout > 1 and all(_is_clear(row, seen) for row in suspects)):
                break
            again = measure_again(layout)
            if not again[0].finished:
                break
            for measurement in gather(self.test, self.route, again).measurements:
                for reading in measurement.readings:
                    seen.get((measurement.region, reading.name), []).append(reading)
            results.measurements = [
                replace(m, readings=tuple(noise.over_processes(seen[m.region, r.name]) for r in m.readings))
                for m in original
            ]
            rows = self._rows(results)
        return rows

    def _how_to_accept(self) -> str:
        if self.settings.against:
            return "If the cost is intended, allow it with the marker's tolerance= or with --pmu-tolerance."
        option = "-k=" if self.test.startswith("-") else "-k "
        return f"To accept it: {self.accept_command()} {option}{shlex.quote(self.test)}"


def _is_clear(row: Row, seen: dict[tuple[Region, str], list[Reading]]) -> bool:
    return noise.is_clear(row.base or 0, noise.over_processes(seen[row.region, row.name]))


def _run_passes(jobs: Sequence[Job], execute: Execute, layout: int) -> list[Outcome]:
    outcomes: list[Outcome] = []
    known: dict[Region, tuple[Reading, ...]] = {}
    for job in jobs:
        if layout and job.sample:
            continue
        outcome = execute(replace(job, known=known), layout)
        if outcomes and not outcome.finished:
            outcome = _failed_pass(job, outcome, outcomes[0])
        outcomes.append(outcome)
        if not outcomes[0].finished:
            break
        if len(jobs) > 1:
            known = known | {
                s.region: (*known.get(s.region, ()), *summarise(s, gauge=False)) for s in outcome.series
            }
    return outcomes


def _failed_pass(job: Job, failed: Outcome, first: Outcome) -> Outcome:
    """Only a later pass failed: the first run's result stands, and this pass's events are not counted."""
    cause = failed.not_counted or failure_of(failed.reports + failed.subtest_reports) or "it did not finish"
    reason = f"it needs a further run of the test, which failed ({cause[:200]}). Name fewer events."
    tally = Tally(not_counted(job.backend or "", job.groups, reason))
    series = [Series(each.region, job.backend, tally) for each in first.series]
    return Outcome(series, finished=True, notes=[REPEAT_FAILED.format(cause[:200])])
