"""Sends each measured test where it must run, and turns what comes back into pytest's outcome."""

from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import pytest

from pytest_pmu.backends.choice import backend_named
from pytest_pmu.backends.protocol import ProcessContext
from pytest_pmu.errors import NotCounted, PmuError
from pytest_pmu.gate.ruling import Policy, Ruling
from pytest_pmu.measure.attempt import Attempt, PlannedTest
from pytest_pmu.measure.job import RunStopped
from pytest_pmu.measure.plan import Planner
from pytest_pmu.measure.routing import Circumstances, route
from pytest_pmu.measure.settings import Settings
from pytest_pmu.measure.tracers import tracer_is_active
from pytest_pmu.metrics.catalog import MetricCatalog
from pytest_pmu.model import Status
from pytest_pmu.plugin import link, private
from pytest_pmu.plugin.attempts import Attempts, Ended
from pytest_pmu.plugin.baseline import Baseline
from pytest_pmu.plugin.body import measure_body
from pytest_pmu.plugin.controller import Controller
from pytest_pmu.plugin.executors import Executors
from pytest_pmu.plugin.forking import is_forked
from pytest_pmu.plugin.identity import test_id
from pytest_pmu.plugin.later_runs import LaterRuns
from pytest_pmu.plugin.link import NOT_REACHED, Update
from pytest_pmu.plugin.replay import Replay
from pytest_pmu.plugin.reports import Reports
from pytest_pmu.plugin.rulings import enforce, junit_properties, update_from
from pytest_pmu.plugin.runner import REGIONS, Runner
from pytest_pmu.plugin.selection import Selection
from pytest_pmu.workers import pinning

if TYPE_CHECKING:
    from pytest_pmu.workers.messages import Released


@dataclass(slots=True)
class _Entry:
    """A measured test, and the attempt at it that is under way."""

    test: str
    planned: PlannedTest | PmuError
    replayed: bool = True
    """It runs before pytest's reported run, which then only replays the reports."""
    attempt: Attempt | None = None
    released: "Sequence[Released]" = ()
    replay: Replay | None = None
    subtest_failed: bool = False
    properties: list[tuple[str, object]] | None = None
    cold_failure: Attempt | None = None

    def keep(self, attempt: Attempt) -> Attempt:
        """A first run that failed the gate stands: a rerun would find warm what that run paid for."""
        if self.cold_failure:
            attempt = self.cold_failure._replace(reports=attempt.reports)
        elif (ruling := attempt.ruling) and ruling.rows and any(each.cold for each in attempt.measurements):
            self.cold_failure = attempt
        self.attempt = attempt
        return attempt


class Dispatcher:
    def __init__(
        self,
        config: pytest.Config,
        settings: Settings,
        catalog: MetricCatalog,
        baseline: Baseline | None,
        controller: Controller | None,
    ) -> None:
        """An xdist worker has no `controller`."""
        self._config, self._settings = config, settings
        self._baseline, self._controller = baseline, controller
        self._planner = Planner(settings, catalog)
        unavailable = "fail" if settings.compare else settings.unavailable
        self._policy = Policy(settings.tolerances, settings.strict, unavailable)
        self._runner = Runner(ProcessContext(settings.root, pinning.ALL), catalog)
        self._executors = Executors(self._runner)
        self._attempts = Attempts(self._executors)
        self._later_runs = LaterRuns(self._executors, lambda test, found: self._send(Update(test, found)))
        self._entries: dict[pytest.Item, _Entry] = {}
        self._selection = Selection(settings.root)
        if settings.steady:
            config.pluginmanager.register(self._selection, "pmu-selection")

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        """Starting a worker under valgrind takes seconds, so that of a test with a bare marker starts now."""
        settings = self._settings
        if settings.steady and settings.runs_tests and not self._config.pluginmanager.has_plugin("dsession"):
            earlier = next(iter(self._baseline.tests.values()), ()) if self._baseline else ()
            with suppress(PmuError):  # each test that it concerns will report it
                job = route(self._planner.plan([], int, ()), self._circumstances(), earlier).jobs[0]
                expected = not earlier or any(each.backend == job.backend for each in earlier)
                if job.backend and expected and backend_named(job.backend).needs_worker:
                    self._executors.start_early(self._config, settings, job.launcher)
        return (yield)

    def _circumstances(self) -> Circumstances:
        debugging = self._config.getoption("usepdb", False) or self._config.getoption("trace", False)
        return Circumstances(debugging or not pinning.can_isolate(), tracer_is_active())

    def arrange(self, session: pytest.Session) -> None:
        """Plan every test, and put those that need a worker into a phase of their own."""
        settings, circumstances = self._settings, self._circumstances()
        if not settings.runs_tests:
            return
        ids = {item: test_id(item, settings.root) for item in session.items if self._is_measured(item)}
        self._entries = {item: self._plan(item, test, circumstances) for item, test in ids.items()}
        if settings.steady:
            statuses = self._selection.statuses(
                session, {*ids.values()}, self._baseline.tests if self._baseline else ()
            )
            statuses |= dict.fromkeys(ids.values(), Status("failed", NOT_REACHED))
            for test, status in statuses.items():
                self._send(Update(test, status=status))
        if any(entry.replayed or circumstances.traced for entry in self._entries.values()):
            self._config.pluginmanager.register(self._runner, "pmu-runner")
        if isolated := {item: each.test for item, each in self._planned().items() if each.route.isolated}:
            new = {item for item, test in isolated.items() if self._baseline and self._baseline.lacks(test)}
            self._executors.isolate(self._config, settings, isolated, new)
            # New tests go last, so that a test which runs only once has the same ones before it as it had.
            last = new if self._baseline and self._baseline.has_cold_figures else ()
            leading = session.items[0] in isolated  # the first test stays first, as --failed-first wants
            session.items.sort(key=lambda item: ((item in isolated) != leading, item in last))
            self._attempts.may_run_ahead(session, self._planned())

    def pytest_report_collectionfinish(self) -> list[str]:
        passes = (
            {job.backend for job in each.route.jobs if job.backend} for each in self._planned().values()
        )
        slow = [name for names in passes for name in names if backend_named(name).needs_worker]
        tests = "1 test runs" if len(slow) == 1 else f"{len(slow):,} tests run"
        return [f"pmu: {tests} under {slow[0]}, which takes some seconds to start"] if slow else []

    def _is_measured(self, item: pytest.Item) -> bool:
        return bool(item.get_closest_marker("pmu")) or (
            self._settings.everything and isinstance(item, pytest.Function)
        )

    def _plan(self, item: pytest.Item, test: str, circumstances: Circumstances) -> _Entry:
        earlier = self._baseline.tests.get(test, ()) if self._baseline else ()
        function, fixtures = getattr(item, "function", int), getattr(item, "fixturenames", ())
        try:
            way = route(
                self._planner.plan(list(item.iter_markers("pmu")), function, fixtures), circumstances, earlier
            )
        except PmuError as error:
            return _Entry(test, error)
        status = self._baseline.session.statuses.get(test) if self._baseline else None
        return _Entry(
            test,
            PlannedTest(test, way, self._policy, self._settings.root, earlier, status),
            not way.single_run or is_forked(item),
        )

    def _planned(self) -> dict[pytest.Item, PlannedTest]:
        return {item: e.planned for item, e in self._entries.items() if isinstance(e.planned, PlannedTest)}

    def _reported(self, item: pytest.Item) -> _Entry | None:
        """The item's entry, unless the run at hand is one of the runner's own."""
        return None if self._runner.running else self._entries.get(item)

    def _send(self, update: Update) -> None:
        if self._controller:
            self._controller.amend(update)
        else:
            vars(self._config)["workeroutput"].setdefault(link.OUTPUT_KEY, []).append(update.packed())

    # Registered after pytest-forked, and so ahead of it. The runner forks instead.
    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        if item in self._entries and is_forked(item):
            return private.run_reported(item, nextitem)
        return None

    # Outermost, so that the real runs are not inside another plugin's capture of this one.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, object, object]:
        if entry := self._reported(item):
            entry.attempt, entry.subtest_failed = None, False
            if entry.replayed:
                attempt, entry.released = self._attempt(item, entry.planned)
                _, ruling, reports = entry.keep(attempt)
                if reports and item in self._executors.isolated:
                    reports = reports.from_plain(item)
                entry.replay = Replay(
                    item, reports or Reports(), ruling and partial(self._enforce, item, ruling)
                )
            elif isinstance(entry.planned, PlannedTest):
                self._runner.begin(item, entry.planned.route.jobs[0]._replace(test=entry.test))
        elif self._settings.steady and not self._runner.running:
            self._runner.predecessors.add(test_id(item, self._settings.root))
        return (yield)

    def _attempt(self, item: pytest.Item, planned: PlannedTest | PmuError) -> Ended:
        if isinstance(planned, PmuError):
            return Ended(Attempt(ruling=Ruling("fail", (str(planned),))), [])
        return self._attempts.take(item, planned)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, object]:
        __tracebackhide__ = True
        entry = self._reported(item)
        if entry is None or entry.replay or isinstance(entry.planned, PmuError):
            return (yield)
        regions = item.stash[REGIONS]
        undo = measure_body(item, regions)
        try:
            result = yield
        except NotCounted:
            if not regions.not_counted:
                raise
            result = None
        finally:
            undo()
        if regions.not_counted:
            private.forget_unittest_errors(item)
        finished = self._runner.finish(regions, "a subtest failed" if entry.subtest_failed else None)
        if ruling := entry.keep(entry.planned.conclude(finished)).ruling:
            self._enforce(item, ruling)
        return result

    def _enforce(self, item: pytest.Item, ruling: Ruling) -> None:
        enforce(item, ruling, None if self._settings.against else self._accept_command)

    def _accept_command(self) -> str:
        if self._controller:
            return self._controller.accept_command()
        return str(vars(self._config)["workerinput"][link.ACCEPT_KEY])

    # Innermost, so that a failure here is the test's own teardown error.
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_teardown(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> Generator[None, object, object]:
        if self._runner.running:
            return (yield)
        try:
            return (yield)
        finally:
            if item in self._executors.isolated and (replay := self._entries[item].replay):
                for released in (
                    *self._entries[item].released,
                    *self._executors.release_workers(item, nextitem),
                ):
                    replay.add_teardown(released)
            elif nextitem in self._executors.isolated:
                private.tear_down(item.session, None)
            if REGIONS in item.stash:
                item.stash[REGIONS].meters.close()
                del item.stash[REGIONS]

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        entry = self._reported(item)
        if entry is None:
            return report
        entry.subtest_failed |= report.failed  # only a subtest is reported before the body has ended
        if entry.replay:
            report = entry.replay.swap(report)
        attempt = entry.attempt or Attempt()
        if report.when != "setup":
            entry.properties = entry.properties or junit_properties(attempt.measurements)
            report.user_properties = list(report.user_properties) + entry.properties
        if report.when == "call" or not report.passed:
            update = update_from(entry.test, attempt, report, comparing=bool(self._baseline))
            setattr(report, link.REPORT_ATTRIBUTE, update if self._controller else update.packed())
        if report.when == "teardown":
            if entry.replay:
                entry.replay.end()
            if isinstance(entry.planned, PlannedTest) and entry.attempt:
                self._later_runs.add(item, entry.planned, attempt.measurements)
            entry.replay = entry.attempt = entry.properties = None
            self._runner.timeouts.forget()
        return report

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, item: pytest.Item, settings: Any) -> bool | None:
        entry = self._entries.get(item)
        if entry:
            self._runner.timeouts.remember(item, settings)
        if entry is None or not entry.replayed:
            return None
        return self._runner.timeouts.intercept(item, settings, running=self._runner.running)

    # Innermost, so that coverage has not stopped yet.
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        try:
            result = yield
            self._later_runs.profile()
        except RunStopped as stop:
            pytest.exit(*stop.args)
        finally:
            self._executors.close()
        self._later_runs.show_to_tracer()
        return result

    def pytest_unconfigure(self) -> None:
        self._executors.close()
