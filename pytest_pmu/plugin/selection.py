"""Telling a test that the user left out of the run from one that is gone, or could not be collected."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from fnmatch import fnmatch
from pathlib import Path

import pytest

from pytest_pmu.model import Measurement, Session, Status
from pytest_pmu.plugin.identity import test_id
from pytest_pmu.plugin.reports import status_of

_UNMARKED = Status("unmarked", "it has no pmu marker or fixture")
_VANISHED = Status("unmarked", "a setting, a conftest.py or a plugin keeps pytest from collecting it")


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
        """For the tests that the baseline gates, and that the run has no word of. A removed one has none."""
        expected = {each.test for each in baseline.measurements}
        expected.update(test for test, status in baseline.statuses.items() if status.kind == "gated")
        found = {}
        for test in expected - statuses.keys() - {each.test for each in measurements}:
            # As under `-m pmu`. It has lost its marker, unless the baseline's tests needed none.
            if self._has_marker.get(test) is False and not baseline.has_unmarked:
                found[test] = _UNMARKED
            elif not test.startswith(tuple(self._stopped)) and (status := self.why_absent(test)):
                found[test] = status
        return found

    def why_absent(self, test: str) -> Status | None:
        """For a test that the run does not measure. None if it has been removed."""
        if test in self._selected:
            return _UNMARKED
        file, *names = test.partition("[")[0].split("::")
        parents = ["::".join([file, *names[:depth]]) for depth in range(len(names))]
        for parent, child in zip(parents, [*parents[1:], test], strict=False):
            if parent in self._searched and child not in self._listed:
                return None
        if file not in self._searched and not (self._root / file).exists():
            return None
        if status := next((each for name, each in self._stopped.items() if test.startswith(name)), None):
            return status
        if file not in self._searched and self._was_asked_for((self._root / file).resolve()):
            return _VANISHED
        return Status("deselected")

    def _was_asked_for(self, file: Path) -> bool:
        """Whether the command line leaves it to the project to collect this file."""
        config = self._config
        if config.getoption("lf", False) or config.getoption("pyargs", False):
            return False
        if any(map(file.is_relative_to, self._paths(config.getoption("ignore") or ()))):
            return False
        globs = self._paths(config.getoption("ignore_glob") or ())
        if any(fnmatch(str(path), str(glob)) for glob in globs for path in (file, *file.parents)):
            return False
        if config.args_source == config.ArgsSource.TESTPATHS:
            return True
        return any(map(file.is_relative_to, self._paths(config.args)))

    def _paths(self, arguments: Iterable[str]) -> list[Path]:
        return [
            (self._config.invocation_params.dir / str(each).partition("::")[0]).resolve()
            for each in arguments
        ]
