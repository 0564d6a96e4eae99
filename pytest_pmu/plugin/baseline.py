"""The session that a run is gated against."""

import os
from collections.abc import Sequence
from pathlib import Path

import pytest

from pytest_pmu.errors import PmuError
from pytest_pmu.gate.compare import by_test
from pytest_pmu.model import Measurement, Session
from pytest_pmu.plugin.settings import Settings

WORKER_KEY = "pmu_baseline"


class Baseline:
    def __init__(self, path: Path, session: Session) -> None:
        self.path = path
        self.session = session
        self.label = ""
        """What the summary calls it, where its path would say nothing."""
        self.notes: Sequence[str] = ()
        self._tests = by_test(session.measurements)

    def of(self, test: str) -> Sequence[Measurement]:
        return self._tests.get(test, ())

    def objections(self, run: Session) -> Sequence[str]:
        """Once the tests have run: why the comparison must not be trusted."""
        return ()

    def id_for(self, test: str) -> str:
        """Without any project file, ids start at the working folder; then a unique tail finds the test."""
        if test in self._tests:
            return test
        alike = [known for known in self._tests if known.endswith(f"/{test}") or test.endswith(f"/{known}")]
        return alike[0] if len(alike) == 1 else test


def find_baseline(config: pytest.Config, settings: Settings) -> Baseline | None:
    if not settings.compare:
        return None
    if settings.against is not None and not hasattr(config, "workerinput"):
        return _revision(config, settings, settings.against)
    from pytest_pmu.sessions.reader import read_session
    from pytest_pmu.sessions.storage import newest_passed

    # The controller's choice holds for its workers, whatever has been saved since.
    chosen = getattr(config, "workerinput", {}).get(WORKER_KEY)
    if settings.against is not None and not chosen:
        return None
    path = Path(chosen) if chosen else settings.compare_to or newest_passed(settings.storage)
    return Baseline(path, read_session(path))


def _revision(config: pytest.Config, settings: Settings, ref: str) -> Baseline | None:
    if settings.disabled or not settings.runs_tests:
        return None
    if os.name != "posix":
        raise PmuError("--pmu-against needs Linux or macOS. Here, use --pmu-record and --pmu-compare.")
    from pytest_pmu.plugin.against.revision import measure_revision

    return measure_revision(config, settings, ref)
