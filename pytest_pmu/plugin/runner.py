"""Runs a job through pytest: the test's first run and its repeats, each with fresh function fixtures."""

from collections.abc import Callable, Generator
from contextlib import ExitStack
from functools import partial

import pytest

from pytest_pmu.backends.protocol import ProcessContext
from pytest_pmu.measure.job import Job, PassResult
from pytest_pmu.measure.parameters import FreshParameters
from pytest_pmu.measure.predecessors import Predecessors
from pytest_pmu.measure.regions import Regions
from pytest_pmu.metrics.catalog import MetricCatalog
from pytest_pmu.plugin import conditions, private
from pytest_pmu.plugin.body import measure_body
from pytest_pmu.plugin.direct import DirectCall, project_hooks_each_run
from pytest_pmu.plugin.forking import is_forked, run_forked
from pytest_pmu.plugin.reports import Reports
from pytest_pmu.plugin.timeouts import Timeouts
from pytest_pmu.unpatched import os

REGIONS = pytest.StashKey[Regions]()
"""On an item while it is measured, for the fixtures."""


class Runner:
    """A plugin of whichever process measures."""

    def __init__(
        self, context: ProcessContext, catalog: MetricCatalog, on_run: Callable[[], object] = tuple
    ) -> None:
        self.timeouts = Timeouts()
        self.running = False
        """A run of the runner's own is under way, as against pytest's reported one."""
        self.pid = os.getpid()
        """Of the process that runs the job. Any other is one that a test has forked."""
        self._context, self._catalog, self._on_run = context, catalog, on_run
        self._direct: DirectCall | None = None
        self._standalone: dict[pytest.Item, DirectCall] = {}
        self._hooked: bool | None = None
        self.predecessors = Predecessors()

    def begin(self, item: pytest.Item, job: Job) -> Regions:
        """Measure the item's next run. For a job of one run, that can be pytest's own."""
        self.predecessors.begin()
        item.stash[REGIONS] = Regions(job, self._context, self._catalog, partial(self._before_run, item, job))
        return item.stash[REGIONS]

    def finish(self, regions: Regions, failure: str | None) -> PassResult:
        result = regions.finish(failure)
        if not regions.job.repeats.steady:
            return result
        imported = any(each.first.imports for each in result.regions)
        return result._replace(preceded_by=self.predecessors.end(regions.job.test, imported=imported))

    def run(self, item: pytest.Item, job: Job) -> PassResult:
        """Run the item as often as the job needs, reporting nothing. Raises ForkLost."""
        if not is_forked(item):
            return self._run_here(item, job)

        def run_in_child() -> PassResult:
            self.pid = os.getpid()
            return self._run_here(item, job)

        return run_forked(item, run_in_child, self._context)

    def _run_here(self, item: pytest.Item, job: Job) -> PassResult:
        regions, reports, failure = self.begin(item, job), Reports(), None
        parameters, names = private.own_parameters(item)
        # A confirmation or a further pass may follow even one run.
        refresh = FreshParameters(parameters, [] if job.repeats.exactly_once else names).refresh
        profiling = job.profiling == "instead of counts"

        def first_run() -> str | None:
            nonlocal reports
            self._direct = self._standalone.pop(item, None) if profiling else None
            if not self._direct:
                reports = self._run_once(item)
                if conditions.emitted(reports.phases, "log"):
                    self._direct = None  # pytest's log handlers are there only during its own phases
                if reports.failure or not self._direct:
                    return reports.failure
            capture.enter_context(private.captured_output(item.config))
            return None if reports.phases else self._direct.run(regions, parameters)

        def run_again() -> str | None:
            fresh = refresh()
            return self._direct.run(regions, fresh) if self._direct else self._run_once(item).failure

        self.running = True
        try:
            with ExitStack() as capture:
                failure = regions.run_test(first_run, run_again)
            if not failure and job.profiling == "beside counts" and self._direct and self._direct.standalone:
                self._standalone[item] = self._direct
            refresh()
        finally:
            self.running, self._direct = False, None
            self.timeouts.cancel(item)
            del item.stash[REGIONS]
            result = self.finish(regions, failure)
        output = conditions.of_output(item.config, reports.phases) if job.repeats.steady else {}
        by_backend = {backend: {**own, **output} for backend, own in result.conditions.items()}
        return result._replace(reports=reports, conditions=by_backend)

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
        if not self._hooked and regions.in_first_run:
            self._direct = DirectCall.of(item)
        return result

    def _run_once(self, item: pytest.Item) -> Reports:
        properties = list(item.user_properties)
        names = item.dtest.globs if isinstance(item, pytest.DoctestItem) else {}
        saved = dict(names)  # a doctest clears its names when it ends
        try:
            with private.diverted_reports(item.config) as subtests:
                return Reports(tuple(private.run_unreported(item)), tuple(subtests))
        finally:
            private.forget_run(item)
            item.user_properties[:] = properties
            names.update(saved)

    def _before_run(self, item: pytest.Item, job: Job) -> None:
        self.timeouts.restart(item, job.backend)
        self._on_run()
