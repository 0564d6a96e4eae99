"""Telling a test that the user left out of the run from one that is gone, or could not be collected."""

import os
import re
from collections.abc import Generator, Mapping, Sequence
from pathlib import Path

import pytest

from pytest_pmu.model import Measurement, Session, Status
from pytest_pmu.plugin.identity import test_id
from pytest_pmu.plugin.reports import status_of

UNMARKED = Status("unmarked", "it has no pmu marker or fixture")
_LEFT_OUT = Status("unmarked", "pytest's settings, a conftest.py or a plugin leave it out of the run")
# --lf, --sw, and the shards of pytest-split and pytest-test-groups. pytest-shard has `num_shards`.
_OPTIONS_THAT_SELECT = ("lf", "stepwise", "splits", "test-group-count")


class Selection:
    """A plugin that watches the collection."""

    def __init__(self, config: pytest.Config, root: Path) -> None:
        self._config, self._root = config, root
        self._searched: set[str] = set()
        """The files and classes whose tests were all listed."""
        self._listed: set[str] = set()
        self._stopped: dict[str, Status] = {}
        """The folders, files and classes whose collection failed or was skipped."""
        self._collected: list[pytest.Item] = []
        self._has_marker: dict[str, bool] = {}
        self._selected: set[str] = set()

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        name = test_id(collector, self._root)
        if not report.passed:
            name += "/" if isinstance(collector, pytest.Directory) else "::"
            self._stopped[name] = status_of("failed" if report.failed else "skipped", report)
        elif isinstance(collector, pytest.Directory | pytest.Session):
            pass
        elif report.result or not collector.config.getoption("lf", False):  # --lf empties the files it skips
            self._searched.add(name)
            self._listed.update(test_id(node, self._root) for node in report.result)
        return report

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._collected.append(item)

    def statuses(self, session: pytest.Session) -> dict[str, Status]:
        """Once all is collected: of the marked tests that do not run, and of what could not be collected."""
        self._selected = {test_id(item, self._root) for item in session.items}
        self._has_marker = {
            test_id(i, self._root): bool(i.get_closest_marker("pmu")) for i in self._collected
        }
        left_out = (
            test for test, marked in self._has_marker.items() if marked and test not in self._selected
        )
        return dict.fromkeys(left_out, Status("deselected")) | self._stopped

    def of_absent(
        self, baseline: Session, statuses: Mapping[str, Status], measurements: Sequence[Measurement]
    ) -> dict[str, Status]:
        """For the tests that the baseline gates and the run does not measure. A removed one has none."""
        of_revision = {test for test, status in baseline.statuses.items() if status.kind == "gated"}
        expected = of_revision | {each.test for each in baseline.measurements}
        expected -= {test for test, status in statuses.items() if status.kind != "deselected"}
        found = {}
        for test in expected - {each.test for each in measurements}:
            # As under `-m pmu`. It has lost its marker, unless the baseline's tests needed none.
            if self._has_marker.get(test) is False and not baseline.has_unmarked:
                found[test] = UNMARKED
            elif not test.startswith(tuple(self._stopped)) and (status := self.why_absent(test)):
                by_project = status.kind == "deselected" and self._is_left_out_by_project(
                    test, test in of_revision
                )
                found[test] = _LEFT_OUT if by_project else status
        return found

    def why_absent(self, test: str) -> Status | None:
        """For a test that the run does not measure. None if it has been removed."""
        if test in self._selected:
            return UNMARKED
        file, *names = test.partition("[")[0].split("::")
        parents = ["::".join([file, *names[:depth]]) for depth in range(len(names))]
        for parent, child in zip(parents, [*parents[1:], test], strict=False):
            if parent in self._searched and child not in self._listed:
                return None
        if file not in self._searched and not (self._root / file).exists():
            return None
        if status := next((each for name, each in self._stopped.items() if test.startswith(name)), None):
            return status
        return Status("deselected")

    def _is_left_out_by_project(self, test: str, selected_on_revision: bool) -> bool:
        """Only the command line may leave a gated test out. A revision was listed with the same one."""
        config, file = self._config, test.partition("::")[0]
        if (
            any(config.getoption(name, None) for name in _OPTIONS_THAT_SELECT)
            or config.getoption("num_shards", 1) > 1
        ):
            return False
        if test in self._has_marker:
            return selected_on_revision or not self._is_given(r"-[a-zA-Z]*[km]|--deselect")
        if file in self._searched:  # the arguments name other tests of its file
            return False
        if selected_on_revision:
            return True
        paths = (config.invocation_params.dir / argument.partition("::")[0] for argument in config.args)
        is_in_paths = any((self._root / file).resolve().is_relative_to(path.resolve()) for path in paths)
        has_paths = config.args_source != config.ArgsSource.TESTPATHS
        return (is_in_paths or not has_paths) and not self._is_given("--ignore|--pyargs")

    def _is_given(self, option: str) -> bool:
        """On the command line, in PYTEST_ADDOPTS, or perhaps in a file of arguments."""
        words = (*self._config.invocation_params.args, *os.environ.get("PYTEST_ADDOPTS", "").split())
        return any(re.match(f"{option}|@", str(word)) for word in words)
