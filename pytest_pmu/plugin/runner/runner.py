"""Runs a job: the test's first run, then its warm-ups and rounds, each with fresh function fixtures."""

import random
from collections.abc import Callable, Generator, Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any

import pytest

from pytest_pmu.plugin import private
from pytest_pmu.plugin.runner import conditions, heap, schedule
from pytest_pmu.plugin.runner.body import measure_body
from pytest_pmu.plugin.runner.direct import DirectCall, project_hooks_each_run
from pytest_pmu.plugin.runner.instruments import Instruments, Workshop
from pytest_pmu.plugin.runner.job import Job, Outcome
from pytest_pmu.plugin.runner.parameters import FreshParameters
from pytest_pmu.plugin.runner.regions import REPEAT_FAILED, Regions
from pytest_pmu.plugin.runner.timeouts import Timeouts

REGIONS = pytest.StashKey[Regions]()
"""On an item while it is measured, for the fixtures."""


class Runner:
    """A plugin of whichever process measures."""

    def __init__(self, workshop: Workshop, on_progress: Callable[[], None] = lambda: None) -> None:
        self.workshop = workshop
        self.timeouts = Timeouts()
        self.running = False
        """A run of the runner's own is under way, as against pytest's reported one."""
        self._on_progress = on_progress
        self._held: list[object] = []
        self._direct: DirectCall | None = None
        self._standalone: dict[pytest.Item, DirectCall] = {}
        self._hooked: bool | None = None

    def begin(self, item: pytest.Item, job: Job) -> Regions:
        """Measure the item's next run. For a job of one run, that can be pytest's own."""
        instruments = Instruments(job, self.workshop)
        item.stash[REGIONS] = regions = Regions(job, instruments, partial(self._before_repeat, item, job))
        return regions

    def finish(self, regions: Regions) -> Outcome:
        if regions.body_finished and regions.instruments.inside_region and not regions.job.idle_because:
            regions.not_counted = "a region was not counted: it was still open when the test ended. Close it."
        try:
            for region, sampler in regions.instruments.samplers.items():
                if region in regions.series and regions.body_finished:
                    sampler.add_capture_to(regions.series[region])
        finally:
            regions.instruments.close()
            self._held.clear()
        series = list(regions.series.values())
        found = {each.backend: conditions.of_backend(each.backend) for each in series if each.backend}
        return Outcome(
            series,
            regions.body_finished,
            regions.not_counted,
            notes=regions.notes,
            conditions=found,
            unpinned=self.workshop.unpinned if found else (),
        )

    def run(self, item: pytest.Item, job: Job) -> Outcome:
        """Run the item as often as the job needs, reporting nothing."""
        regions = self.begin(item, job)
        subtests: list[pytest.TestReport] = []
        self.running = True
        try:
            parameters, names = private.own_parameters(item)
            # A confirmation or a further pass may follow even one run.
            refresh = FreshParameters(parameters, [] if job.repeats.exactly_once else names).refresh
            self._before_repeat(item, job, 0)
            if job.profile and item in self._standalone:
                self._direct, reports, took = self._standalone.pop(item), [], 0.0
                with private.captured_output(item.config, [], "call"):
                    if failure := self._direct.runner(regions)(parameters):
                        regions.notes.append(failure)
            else:
                reports = self._run_once(item, subtests)
                took = sum(report.duration for report in reports if report.when == "call")
                if conditions.emitted(reports, "log"):
                    self._direct = None  # pytest's log handlers are there only during its own phases
            passed = regions.body_finished and failure_of(reports + subtests) is None
            if passed:
                self._repeat(item, regions, refresh, took)
            if passed and job.repeats.steady and not job.profile and self._direct and self._direct.standalone:
                self._standalone[item] = self._direct
            refresh()
            regions.body_finished = passed
        finally:
            self.running, self._direct = False, None
            self.timeouts.cancel(item)
            del item.stash[REGIONS]
            outcome = self.finish(regions)
        outcome.reports, outcome.subtest_reports = reports, subtests
        if job.repeats.steady and (output := conditions.of_output(item.config, reports)):
            outcome.conditions = {backend: {**own, **output} for backend, own in outcome.conditions.items()}
        return outcome

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, object]:
        __tracebackhide__ = True
        regions = item.stash.get(REGIONS, None)
        if regions is None or not self.running:
            return (yield)
        undo = measure_body(item, regions)
        try:
            result = yield
        finally:
            undo()
        if self._hooked is None:
            self._hooked = project_hooks_each_run(item.config)
        self._direct = None if self._hooked else DirectCall.of(item)
        return result

    def _run_once(self, item: pytest.Item, subtests: list[pytest.TestReport]) -> list[pytest.TestReport]:
        properties = list(item.user_properties)
        try:
            with private.diverted_reports(item.config, subtests):
                return private.run_unreported(item)
        finally:
            private.forget_run(item)
            item.user_properties[:] = properties

    def _repeat(
        self, item: pytest.Item, regions: Regions, refresh: Callable[[], dict[str, Any]], first_took: float
    ) -> None:
        job = regions.job
        series = [each for each in regions.series.values() if each.per_run and each.backend]
        if not series:
            return
        cheap = job.backend == "python" or regions.only_commands
        run = self._direct.runner(regions) if self._direct else partial(self._full_run, item)
        rounds = 0
        with private.captured_output(item.config, [], "call") if self._direct else nullcontext():
            for counted in schedule.repeat(series, job.repeats, first_took, cheap_warmup=cheap):
                rounds += counted
                fresh = refresh()
                self._before_repeat(item, job, rounds if counted else 0)
                regions.start_run("round" if counted else "warmup")
                if failure := run(fresh):
                    regions.notes.append(REPEAT_FAILED.format(failure[:200]))
                    regions.not_counted = None
                    for each in series:
                        each.rounds[:] = [each.first]
                    return

    def _full_run(self, item: pytest.Item, _fresh: Mapping[str, Any]) -> str | None:
        subtests: list[pytest.TestReport] = []
        return failure_of(self._run_once(item, subtests) + subtests)

    def _before_repeat(self, item: pytest.Item, job: Job, round_number: int) -> None:
        self.timeouts.restart(item, job.backend)
        self._on_progress()
        if job.repeats.steady:
            if self.workshop.isolated:
                random.seed(0)
            if round_number > 1:
                self._held.append(heap.shifted(round_number))


def failure_of(reports: list[pytest.TestReport]) -> str | None:
    """Why a run cannot be measured. A body that passes against its xfail mark can."""
    for report in reports:
        unexpected_pass = isinstance(report.longrepr, str) and report.longrepr.startswith("[XPASS(strict)]")
        if not report.passed and not unexpected_pass and not (report.skipped and hasattr(report, "context")):
            return one_line(report)
    return None


def one_line(report: pytest.TestReport) -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    text = (
        report.longrepr[2]
        if isinstance(report.longrepr, tuple)
        else crash.message
        if crash
        else report.longreprtext
    )
    return str(text).strip().partition("\n")[0] or report.outcome
