"""Telling a test that the run left out from one that is gone, or could not be collected."""

import json
from collections.abc import Collection, Generator, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from pytest_pmu.model import Status
from pytest_pmu.plugin import link
from pytest_pmu.plugin.identity import test_id
from pytest_pmu.plugin.reports import status_of


@dataclass(frozen=True, slots=True)
class Found:
    """What the collection has shown. While it is empty, every test whose file exists is deselected."""

    searched: set[str] = field(default_factory=set)
    """The files and classes whose tests were all listed."""
    listed: set[str] = field(default_factory=set)
    selected: set[str] = field(default_factory=set)
    stopped: dict[str, Status] = field(default_factory=dict)
    """The folders, files and classes whose collection failed or was skipped."""

    def why_absent(self, root: Path, test: str) -> Status | None:
        """For a test that the run does not measure. None if it has been removed."""
        if test in self.selected:
            return Status("unmarked", "it has no pmu marker or fixture")
        file, *names = test.partition("[")[0].split("::")
        parents = ["::".join([file, *names[:depth]]) for depth in range(len(names))]
        for parent, child in zip(parents, [*parents[1:], test], strict=False):
            if parent in self.searched and child not in self.listed:
                return None
        if file not in self.searched and not (root / file).exists():
            return None
        stops = (status for name, status in self.stopped.items() if test.startswith(name))
        return next(stops, Status("deselected"))

    def packed(self) -> str:
        return json.dumps([[*self.searched], [*self.listed], [*self.selected], self.stopped])

    @classmethod
    def of(cls, packed: str) -> "Found":
        searched, listed, selected, stopped = json.loads(packed)
        statuses = {name: Status(*status) for name, status in stopped.items()}
        return cls(set(searched), set(listed), set(selected), statuses)


class Selection:
    """A plugin that watches the collection."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._collected: list[pytest.Item] = []
        self.found = Found()

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        name = test_id(collector, self._root)
        if not report.passed:
            self.found.stopped[name + ("/" if isinstance(collector, pytest.Directory) else "::")] = status_of(
                "failed" if report.failed else "skipped", report
            )
        elif isinstance(collector, pytest.Directory | pytest.Session):
            pass
        elif report.result or not collector.config.getoption("lf", False):  # --lf empties the files it skips
            self.found.searched.add(name)
            self.found.listed.update(test_id(node, self._root) for node in report.result)
        return report

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._collected.append(item)

    def statuses(
        self, session: pytest.Session, planned: Collection[str], expected: Iterable[str]
    ) -> dict[str, Status]:
        """Of the tests that will not be measured: the marked ones, and those that the baseline has."""
        found = self.found
        found.selected.update(test_id(item, self._root) for item in session.items)
        marked = (test_id(item, self._root) for item in self._collected if item.get_closest_marker("pmu"))
        statuses = {test: Status("deselected") for test in marked if test not in found.selected}
        for test in expected:
            if test not in planned and not test.startswith(tuple(found.stopped)):
                status = found.why_absent(self._root, test)
                statuses |= {test: status} if status else {}
        if hasattr(session.config, "workeroutput"):
            session.config.workeroutput[link.FOUND_KEY] = found.packed()
        return statuses | found.stopped
