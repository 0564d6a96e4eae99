"""Runs a job through pytest: the test's first run and its repeats, each with fresh function fixtures."""

from collections.abc import Callable, Collection, Generator
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

import pytest

from pytest_pmu.backends.protocol import ProcessContext
from pytest_pmu.events.extras import NATIVE
from pytest_pmu.measure.job import Fixtures, Job, PassResult
from pytest_pmu.measure.parameters import FreshParameters
from pytest_pmu.measure.regions import Regions
from pytest_pmu.metrics.catalog import MetricCatalog
from pytest_pmu.plugin import conditions, private
from pytest_pmu.plugin.body import measure_body
from pytest_pmu.plugin.direct import DirectCall, is_prepared_by_a_hook
from pytest_pmu.plugin.reports import Reports
from pytest_pmu.plugin.timeouts import Timeouts

if TYPE_CHECKING:
    from pytest_pmu.workers.bytecode import Bytecode

REGIONS = pytest.StashKey[Regions]()
"""On an item while it is measured, for the fixtures."""


class Runner:
    """A plugin of whichever process measures."""

    def __init__(
        self,
        context: ProcessContext,
        catalog: MetricCatalog,
        on_run: Callable[[], object] = tuple,
        bytecode: "Bytecode | None" = None,
    ) -> None:
        self.timeouts = Timeouts()
        self.running = False
        """A run of the runner's own is under way, as against pytest's reported one."""
        self.replayed: Collection[pytest.Item] = ()
        """The tests whose reported run only replays the runner's."""
        self._context, self._catalog, self._on_run, self._bytecode = context, catalog, on_run, bytecode
        self._direct: DirectCall | None = None
        self._action: Callable[[], object] | None = None

    def calibrate(self, job: Job) -> None:
        self._regions(job, tuple).calibrate()

    def set_up(self, item: pytest.Item, fixtures: Fixtures) -> None:
        self._as_protocol(item, partial(private.set_up_fixtures, item, fixtures.names))

    def begin(self, item: pytest.Item, job: Job) -> Regions:
        """Measure the item's next run. For a job of one run, that can be pytest's own."""
        item.stash[REGIONS] = self._regions(job, partial(self._before_run, item, job))
        return item.stash[REGIONS]

    def _regions(self, job: Job, on_run: Callable[[], object]) -> Regions:
        if job.backend != NATIVE:
            return Regions(job, self._context, self._catalog, on_run)
        from pytest_pmu.measure.native.regions import NativeRegions

        return NativeRegions(job, self._context, self._catalog, on_run)

    def run_ahead(self, item: pytest.Item, job: Job, keep_for: pytest.Item | None) -> PassResult:
        """As `run`, outside the item's reported run. It ends the fixtures that `keep_for` does not share."""
        results = []

        def run_and_tear_down() -> None:
            result = self.run(item, job)
            reports = result.reports.with_teardown(item, *private.tear_down_quietly(item.session, keep_for))
            results.append(result._replace(reports=reports, status=reports.status))

        self._as_protocol(item, run_and_tear_down)
        return results[0]

    def run(self, item: pytest.Item, job: Job) -> PassResult:
        """Run the item as often as the job needs, reporting nothing."""
        regions, reports, failure = self.begin(item, job), Reports(), None
        parameters, names = private.own_parameters(item)
        refresh = FreshParameters(parameters, [] if job.repeats.exactly_once else names).refresh

        def first_run() -> str | None:
            nonlocal reports
            reports = self._run_once(item)
            if conditions.emitted(reports.phases, "log"):
                self._direct = None  # pytest's log handlers are there only during its own phases
            if self._direct:
                capture.enter_context(private.captured_output(item.config))
            return reports.failure

        def run_again() -> str | None:
            if job.stops_if_compiling and self._bytecode and self._bytecode.compiled:
                return "it cannot run in a second process"  # this result is kept only then
            fresh = refresh()
            return self._direct.run(regions, fresh) if self._direct else self._run_once(item).failure

        self.running = True
        try:
            with ExitStack() as capture:
                failure = regions.run_test(first_run, run_again)
            refresh()  # a further pass may follow
        finally:
            self.running, self._direct = False, None
            self.timeouts.cancel(item)
            del item.stash[REGIONS]
            result = regions.finish(failure)
        output = conditions.of_output(item.config, reports.phases) if job.repeats.steady else {}
        by_backend = {backend: {**own, **output} for backend, own in result.conditions.items()}
        may_rerun = not private.rules_out_a_rerun(item)
        return result._replace(
            reports=reports, status=reports.status, conditions=by_backend, may_rerun=may_rerun
        )

    def _as_protocol(self, item: pytest.Item, action: Callable[[], object]) -> None:
        """Through the hook, for the plugins that wrap it, such as those for warnings and assertions."""
        self._action = action
        try:
            item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
        finally:
            self._action = None
            self.timeouts.forget()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self) -> bool | None:
        if self._action is None:
            return None
        self._action()
        return True

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, item: pytest.Item, settings: Any) -> bool | None:
        if self._action is None and item not in self.replayed:
            return None
        answer = self.timeouts.intercept(item, settings, running=self.running)
        self._on_run()
        return answer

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
        if regions.in_first_run and not is_prepared_by_a_hook(item):
            self._direct = DirectCall.of(item)
        return result

    def _run_once(self, item: pytest.Item) -> Reports:
        properties = list(item.user_properties)
        names = item.dtest.globs if isinstance(item, pytest.DoctestItem) else {}
        saved = dict(names)  # a doctest clears its names when it ends
        try:
            with private.diverted_reports(item.config.hook.pytest_runtest_logreport) as subtests:
                return Reports(tuple(private.run_unreported(item)), tuple(subtests))
        finally:
            private.forget_run(item)
            item.user_properties[:] = properties
            names.update(saved)

    def _before_run(self, item: pytest.Item, job: Job) -> None:
        self.timeouts.restart(item, job.backend)
        self._on_run()
