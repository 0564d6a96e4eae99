"""Measuring tests on one version of the code. Both sides of a comparison are measured by this alone."""

from collections.abc import Callable, Sequence

from pytest_pmu.events.event import not_counted
from pytest_pmu.measure import attribution
from pytest_pmu.measure.aggregate import summarise
from pytest_pmu.measure.job import Executor, Job, PassResult, Region, RegionResult
from pytest_pmu.measure.native.figures import with_memory
from pytest_pmu.measure.planned import Figures, PlannedTest, Result, figures_in
from pytest_pmu.measure.schedule import repeat_failed
from pytest_pmu.model import Reading, Tally
from pytest_pmu.sessions.redacting import redacted_measurements


def record(
    executor: Executor,
    tests: Sequence[PlannedTest],
    following: Figures,
    layout: int = 0,
    on_result: Callable[[str, Result], None] = lambda test, result: None,
) -> dict[str, Result]:
    """Each test takes the numbers of runs that it has in `following`.

    A `layout` other than 0 measures again at other addresses, and takes no profiles or captures.
    """
    going = {test.id: _Passes(test, following, layout) for test in tests}
    results: dict[str, Result] = {}

    def take(job: Job, result: PassResult) -> None:
        if concluded := going[job.test].add(job, result):
            del going[job.test]
            results[job.test] = concluded
            on_result(job.test, concluded)

    # A pass may read the counts of the earlier ones, so each test has one job at a time.
    while going:
        jobs = [passes.next_job() for passes in going.values()]
        executor.run(jobs, "measuring again" if layout else "measuring", take)
    for test, measurements in with_memory(executor, tests, figures_in(results)).items():
        results[test] = results[test]._replace(measurements=tuple(measurements))
    if not layout:
        kept = [test for test in tests if test.route.plan.repeats.steady and results[test.id].measurements]
        for test, measurements in attribution.profiled(executor, kept, figures_in(results)).items():
            results[test] = results[test]._replace(measurements=redacted_measurements(measurements))
    return results


class _Passes:
    """Those of one test."""

    def __init__(self, test: PlannedTest, following: Figures, layout: int) -> None:
        jobs = test.route.jobs_for(test.id, following.get(test.id, ()))
        self._jobs = [job._replace(layout=layout) for job in jobs]
        if layout:
            self._jobs = [job for job in self._jobs if not job.sample] or self._jobs
        self._test, self._reruns = test, test.reruns
        self._done: list[PassResult] = []

    def next_job(self) -> Job:
        known: dict[Region, tuple[Reading, ...]] = {}
        for each in (region for result in self._done for region in result.regions):
            known[each.region] = (*known.get(each.region, ()), *summarise(each, gauge=False))
        return self._jobs[len(self._done)]._replace(known=known)

    def add(self, job: Job, ended: PassResult) -> Result | None:
        """None while the test has a further job."""
        if self._done and ended.failure:
            ended = _failed_pass(job, ended, self._done[0])
        self._done.append(ended)
        if len(self._done) < len(self._jobs) and not (ended.failure or ended.error):
            return None
        result = self._test.conclude(self._done)
        if result.fails and self._reruns and ended.may_rerun:
            self._reruns, self._done = self._reruns - 1, []
            return None
        if not self._test.route.plan.repeats.steady:
            return result
        return result._replace(measurements=redacted_measurements(result.measurements))


def _failed_pass(job: Job, failed: PassResult, first: PassResult) -> PassResult:
    """Only a later pass failed: the first run's result stands, and this pass's events are not counted."""
    cause = (failed.not_counted or failed.failure or "")[:200]
    reason = f"it needs a further run of the test, which failed ({cause}). Name fewer events."
    tally = Tally(not_counted(job.backend or "", job.groups, reason))
    regions = tuple(RegionResult(each.region, job.backend, tally) for each in first.regions)
    return PassResult(regions, notes=(repeat_failed(cause),))
