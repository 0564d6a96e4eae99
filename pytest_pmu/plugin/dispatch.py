"""Sends each measured test where it must run, and turns what comes back into pytest's outcome."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from traceback import format_exc
from typing import TYPE_CHECKING, Any

import pytest

from pytest_pmu.errors import NotCounted, PmuError
from pytest_pmu.metrics.catalog import MetricCatalog
from pytest_pmu.model import Measurement
from pytest_pmu.plugin import private
from pytest_pmu.plugin.attribution import Attribution
from pytest_pmu.plugin.baseline import Baseline
from pytest_pmu.plugin.identity import is_anchored, test_id
from pytest_pmu.plugin.isolation import pinning
from pytest_pmu.plugin.judge import Ruling
from pytest_pmu.plugin.link import Link, link_to
from pytest_pmu.plugin.plan import Planner
from pytest_pmu.plugin.replay import Replay, enforce
from pytest_pmu.plugin.routing import Circumstances, route
from pytest_pmu.plugin.runner.body import measure_body
from pytest_pmu.plugin.runner.instruments import Workshop
from pytest_pmu.plugin.runner.job import Job, Outcome
from pytest_pmu.plugin.runner.quiet import tracer_is_active
from pytest_pmu.plugin.runner.runner import REGIONS, Runner
from pytest_pmu.plugin.settings import Settings
from pytest_pmu.plugin.traced import TracedRuns
from pytest_pmu.plugin.trial import Case, Trial

if TYPE_CHECKING:
    from pytest_pmu.plugin.isolation.pool import Children
    from pytest_pmu.plugin.recorder import Recorder


@dataclass(slots=True)
class _Entry:
    """A measured test, and the attempt at it that is under way."""

    test: str
    case: Case | PmuError
    isolated: bool = False
    replayed: bool = True
    trial: Trial | None = None
    replay: Replay | None = None
    subtest_failed: bool = False
    properties: list[tuple[str, object]] | None = None


class Dispatcher:
    def __init__(
        self,
        config: pytest.Config,
        settings: Settings,
        catalog: MetricCatalog,
        baseline: Baseline | None,
        recorder: "Recorder | None",
    ) -> None:
        self._config = config
        self._settings = settings
        self._planner = Planner(settings, catalog)
        self._baseline = baseline
        self._link: Link = link_to(config, recorder)
        self._accept_command = self._link.accept_command
        self._runner = Runner(Workshop(settings.root, lambda: catalog, unpinned=pinning.ALL))
        self._traced_runs = TracedRuns(self._runner)
        self._attribution = Attribution(self._runner, self._link)
        self._entries: dict[pytest.Item, _Entry] = {}
        self._children: Children | None = None

    def arrange(self, session: pytest.Session) -> None:
        """Plan every test, and put those that need a child into a phase of their own."""
        options = self._config.option
        if not self._settings.runs_tests:
            return
        debugging = getattr(options, "usepdb", False) or getattr(options, "trace", False)
        circumstances = Circumstances(
            self._settings.disabled, bool(debugging) or not pinning.can_isolate(), tracer_is_active()
        )
        anchored = is_anchored(self._config)
        for item in session.items:
            if entry := self._plan(item, circumstances, anchored):
                self._entries[item] = entry
        if any(entry.replayed or circumstances.traced for entry in self._entries.values()):
            self._config.pluginmanager.register(self._runner, "pmu-runner")
        if isolated := {entry.test: item for item, entry in self._entries.items() if entry.isolated}:
            from pytest_pmu.plugin.isolation.pool import Children

            self._children = Children(self._config, self._settings, isolated)
            # The first test stays first, as --failed-first wants.
            leading = self._is_isolated(session.items[0])
            session.items.sort(key=lambda item: self._is_isolated(item) != leading)

    def pytest_report_collectionfinish(self) -> list[str]:
        cases = (entry.case for entry in self._entries.values() if isinstance(entry.case, Case))
        simulated = sum(any(job.backend == "valgrind" for job in case.route.jobs) for case in cases)
        tests = "1 test runs" if simulated == 1 else f"{simulated:,} tests run"
        return [f"pmu: {tests} under valgrind, which takes some seconds to start"] if simulated else []

    def _plan(self, item: pytest.Item, circumstances: Circumstances, anchored: bool) -> _Entry | None:
        try:
            if (plan := self._planner.plan(item)) is None:
                return None
            test = test_id(item, self._settings.root)
            if self._baseline and not anchored:
                test = self._baseline.id_for(test)
            earlier = self._baseline.of(test) if self._baseline else ()
            way = route(plan, circumstances, earlier)
        except PmuError as error:
            return _Entry(test_id(item, self._settings.root), error)
        case = Case(test, way, earlier, self._settings, self._accept_command)
        return _Entry(test, case, way.isolated, not way.single_run)

    def _is_isolated(self, item: pytest.Item | None) -> bool:
        return item in self._entries and self._entries[item].isolated

    def _reported(self, item: pytest.Item) -> _Entry | None:
        """The item's entry, unless the run at hand is one of the runner's own."""
        return None if self._runner.running else self._entries.get(item)

    # Outermost, so that the real runs are not inside another plugin's capture of this one.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, object, object]:
        if entry := self._reported(item):
            entry.trial, entry.subtest_failed = None, False
            if entry.replayed:
                entry.trial = self._try(item, entry)
                entry.replay = Replay(item, entry.trial)
            elif isinstance(entry.case, Case):
                self._runner.begin(item, entry.case.route.jobs[0])
        return (yield)

    def _try(self, item: pytest.Item, entry: _Entry) -> Trial:
        case = entry.case
        if isinstance(case, PmuError):
            return Trial(ruling=Ruling("fail", str(case)))
        runs = 0

        def execute(job: Job, layout: int) -> Outcome:
            nonlocal runs
            runs += 1
            if self._children and case.route.isolated:
                return self._children.run(item, job, layout, warn=runs == 1)
            return self._runner.run(item, job)

        try:
            return case.run(execute, partial(self._attribution.explain, self._children, item, case))
        except PmuError as error:
            return Trial(ruling=Ruling("fail", str(error)))
        except pytest.exit.Exception:
            raise
        except Exception:  # raised from here, it would skip other plugins' setup and break their teardown
            return Trial(ruling=Ruling("fail", f"pytest-pmu could not measure this test.\n{format_exc()}"))

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, object]:
        __tracebackhide__ = True
        entry = self._reported(item)
        if entry is None or entry.replay or isinstance(entry.case, PmuError):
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
        regions.body_finished &= not entry.subtest_failed
        entry.trial = entry.case.conclude([self._runner.finish(regions)])
        enforce(item, entry.trial.ruling)
        return result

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
            entry = self._entries.get(item)
            if entry and entry.replay and entry.isolated:
                self._release_children(item, entry.replay, nextitem)
            elif self._is_isolated(nextitem):
                private.tear_down(item.session, None)
            if REGIONS in item.stash:
                item.stash[REGIONS].instruments.close()
                del item.stash[REGIONS]

    def _release_children(self, item: pytest.Item, replay: Replay, nextitem: pytest.Item | None) -> None:
        assert self._children
        keep_for = self._entries[nextitem].test if nextitem and self._is_isolated(nextitem) else None
        teardown = self._children.release(item, keep_for)
        replay.add_teardown(teardown.error, teardown.sections)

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
        measurements = entry.trial.measurements if entry.trial else ()
        if report.when != "setup":
            entry.properties = entry.properties or _properties(measurements)
            report.user_properties = list(report.user_properties) + entry.properties
        if report.when == "call" or (report.when == "setup" and not report.passed):
            self._link.measured(report, entry.test, measurements)
        elif report.when == "teardown":
            self._finish(item, entry)
        return report

    def _finish(self, item: pytest.Item, entry: _Entry) -> None:
        if entry.replay:
            entry.replay.end()
        if isinstance(entry.case, Case) and entry.trial:
            self._attribution.add(item, entry.case, entry.trial)
            self._traced_runs.add(item, entry.case, entry.trial)
        entry.replay = entry.trial = entry.properties = None
        self._runner.timeouts.forget()

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, item: pytest.Item, settings: Any) -> bool | None:
        entry = self._entries.get(item)
        if entry is None or not entry.replayed:
            return None
        return self._runner.timeouts.intercept(item, settings, running=self._runner.running)

    # Innermost, so that coverage has not stopped yet.
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        try:
            result = yield
            self._attribution.run(self._children, session)
        finally:
            self.pytest_unconfigure()
        self._traced_runs.run(session)
        return result

    def pytest_unconfigure(self) -> None:
        if self._children:
            self._children.close()


def _properties(measurements: Sequence[Measurement]) -> list[tuple[str, object]]:
    return [
        (_property_name(measurement.region, reading.name), reading.value)
        for measurement in measurements
        for reading in measurement.readings
        if reading.value is not None
    ]


@lru_cache(maxsize=1024)
def _property_name(region: str | None, figure: str) -> str:
    """pytest keeps every report, so they share their strings."""
    return f"pmu.{region}.{figure}" if region else f"pmu.{figure}"
