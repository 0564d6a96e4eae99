"""pytest's reported run of each measured test. Mostly it replays a result that is there already."""

from collections.abc import Callable, Generator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from traceback import format_exc
from typing import TYPE_CHECKING

import pytest

from pytest_pmu.backends.choice import backend_named
from pytest_pmu.backends.protocol import ProcessContext
from pytest_pmu.errors import NotCounted, PmuError
from pytest_pmu.gate.ruling import Ruling
from pytest_pmu.measure.job import Repeats, RunStopped, readings_by_region
from pytest_pmu.measure.planned import Figures, PlannedTest, Result
from pytest_pmu.measure.record import record
from pytest_pmu.measure.settings import Settings
from pytest_pmu.metrics.catalog import MetricCatalog
from pytest_pmu.plugin import link, private
from pytest_pmu.plugin.body import measure_body
from pytest_pmu.plugin.executors import TodaysExecutor, Workers
from pytest_pmu.plugin.identity import test_id
from pytest_pmu.plugin.planning import is_forked, plan_tests
from pytest_pmu.plugin.replay import Replay
from pytest_pmu.plugin.reports import Reports
from pytest_pmu.plugin.rulings import enforce, junit_properties, overrule_marks, update_from
from pytest_pmu.plugin.runner import REGIONS, Runner
from pytest_pmu.room import lack_of_room
from pytest_pmu.workers import pinning

if TYPE_CHECKING:
    from pytest_pmu.workers.pool import Pool


@dataclass(slots=True)
class _ReportedRun:
    test: str
    result: Result
    replay: Replay | None = None
    """None where pytest really runs the test."""
    subtest_failed: bool = False


class Dispatcher:
    """When recording or comparing, all tests have been judged before the first is reported. In a plain run,
    each is measured as pytest comes to it.
    """

    def __init__(
        self, settings: Settings, catalog: MetricCatalog, workers: Workers, baseline: Figures
    ) -> None:
        self._settings, self._catalog, self._workers, self._baseline = settings, catalog, workers, baseline
        self.runner = Runner(ProcessContext(settings.root, pinning.ALL), catalog)
        self.planned: dict[pytest.Item, PlannedTest | PmuError] = {}
        self.judged: Callable[[], Mapping[str, Result]] = dict
        self._pool: Pool | None = None
        self._run: _ReportedRun | None = None
        self._following: pytest.Item | None = None
        self._for_tracer: dict[pytest.Item, Result] = {}

    def arrange(self, session: pytest.Session) -> None:
        """Plan every test."""
        settings = self._settings
        if not settings.runs_tests:
            return
        self.planned = plan_tests(session.items, settings, self._catalog, self._baseline)
        self.runner.replayed = {item for item in self.planned if not self._measures_itself(item)}
        if self.runner.replayed or any(test.route.traced_run for test in self.tests().values()):
            session.config.pluginmanager.register(self.runner, "pmu-runner")
        if settings.steady:
            return
        self._workers.progress.total = len(self.planned)
        if isolated := {item: test for item, test in self.tests().items() if test.route.isolated}:
            self._pool = self._workers.pool(list(isolated.values()), self._workers.start)
            # They get a phase of their own, so that fixtures are never alive in two processes.
            leading = session.items[0] in isolated  # the first test stays first, as --failed-first wants
            session.items.sort(key=lambda item: (item in isolated) != leading)

    def tests(self) -> dict[pytest.Item, PlannedTest]:
        return {item: test for item, test in self.planned.items() if isinstance(test, PlannedTest)}

    def pytest_report_collectionfinish(self) -> list[str]:
        if self._settings.selects:
            return []
        passes = ({job.backend for job in test.route.jobs if job.backend} for test in self.tests().values())
        slow = [name for names in passes for name in names if backend_named(name).needs_worker]
        tests = "1 test runs" if len(slow) == 1 else f"{len(slow):,} tests run"
        return [f"pmu: {tests} under {slow[0]}, which takes some seconds to start"] if slow else []

    def _measures_itself(self, item: pytest.Item) -> bool:
        test = self.planned[item]
        return isinstance(test, PlannedTest) and test.route.single_run and not self._settings.steady

    def _runs_plainly(self, item: pytest.Item) -> bool:
        return self._settings.steady and self.judged()[test_id(item, self._settings.root)].runs_plainly

    def _isolated(self, item: pytest.Item | None) -> PlannedTest | None:
        test = self.planned.get(item) if item else None
        return test if isinstance(test, PlannedTest) and test.route.isolated else None

    @pytest.hookimpl(wrapper=True, specname="pytest_runtest_protocol")
    def pytest_note_following(self, nextitem: pytest.Item | None) -> Generator[None, object, object]:
        self._following = nextitem
        return (yield)

    # Registered after pytest-forked, and so ahead of it. A replay needs no fork.
    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        if item in self.planned and is_forked(item) and not self._runs_plainly(item):
            return private.run_reported(item, nextitem)
        return None

    # Outermost, so that the real runs are not inside another plugin's capture of this one.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, object, object]:
        if item in self.planned and not self.runner.running:
            test, planned = test_id(item, self._settings.root), self.planned[item]
            if isinstance(planned, PlannedTest) and self._measures_itself(item):
                self._workers.progress.step("measuring", test, 1)
                self.runner.begin(item, planned.route.jobs[0]._replace(test=test))
                self._run = _ReportedRun(test, Result())
            elif self._runs_plainly(item):
                self._run = _ReportedRun(test, self.judged()[test])
            else:
                result = self.judged()[test] if self._settings.steady else self._measured_now(item, planned)
                reports = (result.reports or Reports()).from_plain(item)
                replay = Replay(item, reports, result.ruling and partial(enforce, item, result.ruling))
                self._run = _ReportedRun(test, result, replay)
        return (yield)

    def _measured_now(self, item: pytest.Item, test: PlannedTest | PmuError) -> Result:
        if isinstance(test, PmuError):
            return Result(ruling=Ruling("fail", (str(test),)))
        if self._pool:
            self._pool.upcoming = self._isolated(self._following)
        here = {} if test.route.isolated else {test.id: item}
        try:
            executor = TodaysExecutor(self._pool, here, self.runner, self._workers, ahead=False)
            return record(executor, [test], {})[test.id]
        except RunStopped as stop:
            pytest.exit(*stop.args)
        except pytest.exit.Exception:
            raise
        except Exception:  # raised from a hook, it would skip other plugins' setup and break their teardown
            cause = f"pytest-pmu could not measure this test.\n{lack_of_room() or format_exc()}"
            return Result(ruling=Ruling("fail", (cause,)))

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, object]:
        __tracebackhide__ = True
        run, test = self._run, self.planned.get(item)
        if self.runner.running or run is None or run.replay or not isinstance(test, PlannedTest):
            return (yield)
        if run.result.runs_plainly:
            returned = yield
            if run.result.ruling:
                enforce(item, run.result.ruling)
            return returned
        regions = item.stash[REGIONS]
        undo = measure_body(item, regions)
        try:
            returned = yield
        except NotCounted:
            if not regions.not_counted:
                raise
            returned = None
        finally:
            undo()
        if regions.not_counted:
            private.forget_unittest_errors(item)
        run.result = test.conclude([regions.finish("a subtest failed" if run.subtest_failed else None)])
        if run.result.ruling:
            enforce(item, run.result.ruling)
        return returned

    # Innermost, so that a failure here is the test's own teardown error.
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_teardown(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> Generator[None, object, object]:
        if self.runner.running:
            return (yield)
        try:
            return (yield)
        finally:
            if REGIONS in item.stash:
                item.stash[REGIONS].meters.close()
                del item.stash[REGIONS]
            if self._pool and not self._isolated(nextitem):
                self._pool.end_fixtures()
            elif self._pool and not self._isolated(item):
                private.tear_down(item.session, None)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        run = self._run
        if self.runner.running or run is None:
            return report
        run.subtest_failed |= report.failed  # only a subtest is reported before the body has ended
        if run.replay:
            report = run.replay.swap(report)
        overrule_marks(report, run.result.ruling, steady=self._settings.steady)
        if report.when != "setup":
            report.user_properties = [*report.user_properties, *junit_properties(run.result.measurements)]
        if report.when == "call" or not report.passed:
            update = (
                link.Update(run.test) if self._settings.steady else update_from(run.test, run.result, report)
            )
            setattr(
                report,
                link.REPORT_ATTRIBUTE,
                update.packed() if hasattr(item.config, "workerinput") else update,
            )
        if report.when == "teardown":
            self._end_run(item, run)
        return report

    def _end_run(self, item: pytest.Item, run: _ReportedRun) -> None:
        if run.replay:
            run.replay.end()
        test = self.planned[item]
        if (
            isinstance(test, PlannedTest)
            and test.route.traced_run
            and not (is_forked(item) or run.result.runs_plainly)
        ):
            self._for_tracer[item] = run.result
        self._run = None
        self.runner.timeouts.forget()

    # Innermost, so that coverage has not stopped yet.
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        try:
            ended = yield
        finally:
            if self._pool:
                self._pool.close()
                self._workers.report_endings(self._pool.endings)
        self._show_to_tracer()
        return ended

    def _show_to_tracer(self) -> None:
        """Coverage or a debugger saw nothing of the measured runs, so each test runs once more."""
        tests = self.tests()
        for item, following in pairwise([*self._for_tracer, None]):
            assert item
            self._workers.progress.step("rerunning for the tracer", tests[item].id, len(self._for_tracer))
            job = tests[item].route.jobs[0]._replace(backend=None, groups=(), sample=False)
            known = readings_by_region(self._for_tracer[item].measurements)
            with suppress(PmuError):
                self.runner.run_ahead(item, job._replace(repeats=Repeats(0, 1), known=known), following)
