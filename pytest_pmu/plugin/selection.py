"""Telling a test that the run left out from one that is gone, or could not be collected."""

from collections.abc import Collection, Generator, Iterable
from pathlib import Path

import pytest

from pytest_pmu.model import Status
from pytest_pmu.plugin.identity import test_id
from pytest_pmu.plugin.reports import one_line


class Selection:
    """A plugin that watches the collection."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._collected: list[pytest.Item] = []
        self._searched: set[str] = set()
        """The files and classes whose tests were all listed."""
        self._listed: set[str] = set()
        self._stopped: dict[str, Status] = {}
        """The folders, files and classes whose collection failed or was skipped."""

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        name = test_id(collector, self._root)
        if not report.passed:
            self._stopped[name + ("/" if isinstance(collector, pytest.Directory) else "::")] = Status(
                "failed" if report.failed else "skipped", one_line(report)
            )
        elif isinstance(collector, pytest.Directory | pytest.Session):
            pass
        elif report.result or not collector.config.getoption("lf", False):  # --lf empties the files it skips
            self._searched.add(name)
            self._listed.update(test_id(node, self._root) for node in report.result)
        return report

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._collected.append(item)

    def statuses(
        self, session: pytest.Session, planned: Collection[str], expected: Iterable[str]
    ) -> dict[str, Status]:
        """Of the tests that will not be measured: the marked ones, and those that the baseline has."""
        selected = {test_id(item, self._root) for item in session.items}
        marked = (test_id(item, self._root) for item in self._collected if item.get_closest_marker("pmu"))
        statuses = {test: Status("deselected") for test in marked if test not in selected}
        for test in (test for test in expected if not test.startswith(tuple(self._stopped))):
            if test in selected and test not in planned:
                statuses[test] = Status("unmarked", "it has no pmu marker or fixture")
            elif test not in planned and (status := self._why_absent(test)):
                statuses[test] = status
        return statuses | self._stopped

    def _why_absent(self, test: str) -> Status | None:
        """None if it has been removed."""
        file, *names = test.partition("[")[0].split("::")
        parents = ["::".join([file, *names[:depth]]) for depth in range(len(names))]
        for parent, child in zip(parents, [*parents[1:], test], strict=False):
            if parent in self._searched and child not in self._listed:
                return None
        return Status("deselected") if file in self._searched or (self._root / file).exists() else None
