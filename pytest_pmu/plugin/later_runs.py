"""The unreported runs that follow the last test: for costs by function, and then for a tracer.

Whatever fails in their teardown was reported when the measured run had it.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import pairwise

import pytest

from pytest_pmu.errors import PmuError
from pytest_pmu.measure import attribution
from pytest_pmu.measure.attempt import PlannedTest
from pytest_pmu.measure.job import Repeats, readings_by_region
from pytest_pmu.model import Measurement
from pytest_pmu.plugin.executors import Executors
from pytest_pmu.plugin.progress import progress_of
from pytest_pmu.report.progress import Activity

_Measurements = tuple[Measurement, ...]


class LaterRuns:
    def __init__(self, executors: Executors, amend: Callable[[str, _Measurements], None]) -> None:
        self._executors, self._amend = executors, amend
        self._tests: dict[pytest.Item, tuple[PlannedTest, _Measurements]] = {}

    def add(self, item: pytest.Item, planned: PlannedTest, measurements: _Measurements) -> None:
        """A later attempt at the test replaces this one."""
        if planned.route.plan.repeats.steady or planned.route.traced_run:
            self._tests[item] = planned, measurements

    def profile(self) -> None:
        """While the workers are still there."""
        kept = {item: pair for item, pair in self._tests.items() if pair[0].route.plan.repeats.steady}
        for item in self._in_turn(
            [i for i, (test, found) in kept.items() if attribution.lacking(test.route, found)], "profiling"
        ):
            planned, measurements = kept[item]
            kept[item] = planned, attribution.profiled(self._executors.of(item), planned.route, measurements)
        for item, (planned, measurements) in kept.items():
            if any(each.profiles for each in measurements) or measurements is not self._tests[item][1]:
                self._amend(planned.test, attribution.with_digests(measurements, planned.root))

    def show_to_tracer(self) -> None:
        """Coverage or a debugger saw nothing of the measured runs, so each test runs once more."""
        for item in self._in_turn(
            [item for item, (test, _) in self._tests.items() if test.route.traced_run],
            "rerunning for the tracer",
        ):
            planned, measurements = self._tests[item]
            job = planned.route.jobs[0]._replace(backend=None, groups=(), sample=False)
            known = readings_by_region(measurements)
            job = job._replace(repeats=Repeats(warmup=0, rounds=1), known=known)
            with suppress(PmuError):  # a forked test's crash has been reported
                self._executors.of(item).run(job)

    def _in_turn(self, items: list[pytest.Item], activity: Activity) -> Iterator[pytest.Item]:
        """After each, tear down what the next does not share."""
        for item, following in pairwise([*items, None]):
            assert item
            with progress_of(item).step(
                item, activity, len(items), isolated=item in self._executors.isolated
            ):
                yield item
            self._executors.release(item, following)
