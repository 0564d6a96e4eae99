"""Inside a worker: running unmarked tests as pytest would, to see which of them reach a change."""

from collections import Counter
from collections.abc import Generator, Mapping
from pathlib import Path

import pytest

from pytest_pmu.backends.native import clocks
from pytest_pmu.plugin.identity import test_id
from pytest_pmu.unpatched import gc, time
from pytest_pmu.workers.messages import Survey, Surveyed
from pytest_pmu.workers.probes import Probes


class Surveyor:
    """A plugin. Register it before the tests are collected."""

    def __init__(self, probes: Probes, root: Path) -> None:
        self._probes, self._before, self._root = probes, probes.hits(), root
        self._at_import = dict.fromkeys(self._before, "")
        self._reports: list[pytest.TestReport] = []
        self._in_setup: Counter[int] = Counter()

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, object, object]:
        report = yield
        place = "" if isinstance(collector, pytest.Session) else test_id(collector, self._root)
        for number in self._new_hits():
            self._at_import.setdefault(number, place.partition("::")[0])
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)
        if report.when == "setup":
            self._in_setup = self._new_hits(of_files=False)

    def run(self, request: Survey, items: Mapping[str, pytest.Item]) -> Surveyed:
        surveyed = Surveyed({}, {}, self._at_import)
        tests = [test for test in request.tests if test in items]
        for test, following in zip(tests, [*tests[1:], request.following], strict=False):
            self._reports = []
            seconds = _seconds_of(items[test], items.get(following))
            hits = dict.fromkeys(self._in_setup, 0) | self._new_hits()
            if all(report.passed for report in self._reports):
                surveyed.hits[test] = hits
                surveyed.seconds[test] = seconds
        return surveyed

    def _new_hits(self, *, of_files: bool = True) -> Counter[int]:
        before, self._before = self._before, self._probes.hits(of_files=of_files)
        return self._before - before


def _seconds_of(item: pytest.Item, following: pytest.Item | None) -> float:
    """Run it. Neither a busy machine nor the garbage of earlier tests may make it look slower."""
    collecting = 0

    def note_collection(phase: str, _details: object) -> None:
        nonlocal collecting
        collecting += time.thread_time_ns() if phase == "stop" else -time.thread_time_ns()

    began = clocks.wall_time()
    gc.callbacks.append(note_collection)
    item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
    gc.callbacks[:] = (each for each in gc.callbacks if each is not note_collection)
    return max(clocks.wall_time() - began - collecting, 1) / 1e9
