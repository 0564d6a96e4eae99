"""Which packages the processes of this run imported, in which versions."""

import sys
from typing import Any

import pytest

from pytest_pmu.model import Note
from pytest_pmu.plugin.executors import SURROUNDINGS, WORKERS_MODULES
from pytest_pmu.plugin.identity import project_root
from pytest_pmu.sessions.packages import changes_note, versions

_OUTPUT_KEY = "pmu_packages"


class Packages:
    """A plugin of each pytest process of a run that records or compares."""

    def __init__(self, config: pytest.Config, in_baseline: dict[str, str]) -> None:
        self._config, self._in_baseline = config, in_baseline
        self._of_xdist_workers: dict[str, str] = {}
        self._installed: dict[str, str] | None = None

    def used(self) -> dict[str, str]:
        """Once the workers have ended."""
        if self._of_xdist_workers:
            return self._of_xdist_workers
        modules = set(self._config.stash.get(WORKERS_MODULES, set()))
        if not (modules and SURROUNDINGS in self._config.stash):  # there, this process may have others
            modules |= {name.partition(".")[0] for name in list(sys.modules)}
        return self._versions(modules)

    def changes(self) -> Note | None:
        """For a test's failure, while it is not yet known which packages the whole run uses."""
        if self._installed is None:
            self._installed = self._versions(None) if self._in_baseline else {}
        return changes_note(self._in_baseline, self._installed)

    def _versions(self, modules: set[str] | None) -> dict[str, str]:
        if elsewhere := self._config.stash.get(SURROUNDINGS, None):
            return versions(elsewhere.sys_path, elsewhere.root, modules)
        return versions(map(str, sys.path), project_root(self._config), modules)

    def pytest_sessionfinish(self) -> None:
        if hasattr(self._config, "workeroutput"):
            self._config.workeroutput[_OUTPUT_KEY] = self.used()

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._of_xdist_workers |= getattr(node, "workeroutput", {}).get(_OUTPUT_KEY, {})


PACKAGES = pytest.StashKey[Packages]()
