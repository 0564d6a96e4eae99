"""A git revision as the baseline of this pytest run."""

import os
from collections.abc import Sequence
from functools import partial

import pytest

from pytest_pmu.against import import_log
from pytest_pmu.against.baseline_checks import check_today, listed
from pytest_pmu.against.environment import path_without_shims
from pytest_pmu.against.invocation import Invocation
from pytest_pmu.against.recording import Recording
from pytest_pmu.against.revision import measure
from pytest_pmu.against.scratch import Scratch
from pytest_pmu.measure.settings import Settings
from pytest_pmu.model import Session
from pytest_pmu.plugin.baseline import Baseline
from pytest_pmu.report.figures import counted
from pytest_pmu.report.text import printable
from pytest_pmu.sessions.writer import write_session
from pytest_pmu.workers.surroundings import interpreter_options

_ERRORS_SHOWN = 5


class RevisionBaseline(Baseline):
    def __init__(self, recording: Recording, ref: str, *, verbose: bool) -> None:
        super().__init__(recording.checkout.scratch.path / "baseline.pmu", recording.session)
        write_session(self.path, self.session)  # for xdist's workers
        self._recording = recording
        self.import_logs = recording.checkout.scratch.folder("imports")
        self.label = ref
        self.notes = _notes(recording, verbose=verbose)

    def objections(self, run: Session) -> Sequence[str]:
        found = check_today(self._recording, import_log.read(self.import_logs), run)
        return [f"--pmu-against={self.label}: {objection}" for objection in found]


def measure_revision(config: pytest.Config, settings: Settings, ref: str) -> Baseline:
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    if path := path_without_shims():
        patch.setenv("PATH", path)
    scratch = Scratch()
    config.add_cleanup(scratch.close)
    try:
        recording = measure(_invocation(config, settings), ref, scratch, partial(_show, config))
    finally:
        _show(config, "\n")
    baseline = RevisionBaseline(recording, ref, verbose=config.get_verbosity() > 0)
    patch.setenv(import_log.FOLDER_VARIABLE, os.fspath(baseline.import_logs))
    return baseline


def _invocation(config: pytest.Config, settings: Settings) -> Invocation:
    cache = getattr(config, "cache", None)
    return Invocation(
        root=settings.root.resolve(),
        directory=config.invocation_params.dir.resolve(),
        arguments=[os.fspath(word) for word in config.invocation_params.args],
        targets=config.args,
        interpreter_options=interpreter_options(),
        inifile=config.inipath,
        file_patterns=config.getini("python_files"),
        name_patterns=(*config.getini("python_functions"), *config.getini("python_classes")),
        more_tests=config.getini("pmu_against_tests") or (),
        doctest_modules=config.getoption("doctestmodules", False),
        last_failed=cache.get("cache/lastfailed", {}) if cache else {},
        build=settings.build,
    )


def _show(config: pytest.Config, text: str) -> None:
    if config.pluginmanager.has_plugin("terminalreporter"):
        writer = config.get_terminal_writer()
        line_break = "\n" if text.startswith("\n") and writer.width_of_current_line else ""
        writer.write(line_break + printable(text.removeprefix("\n")), flush=True)


def _notes(recording: Recording, *, verbose: bool) -> list[str]:
    commit = recording.session.revision["commit"][:7]
    lines = [f"not measured on {commit}: {test}: {why}" for test, why in recording.errors.items()]
    if len(lines) > _ERRORS_SHOWN and not verbose:
        lines[_ERRORS_SHOWN:] = [f"and {len(lines) - _ERRORS_SHOWN:,} more (-v lists them)"]
    if used := recording.used:
        changed = listed(recording.changed())
        difference = f"changed since: {changed}" if changed else "none has changed since"
        lines.insert(0, f"the baseline used {counted(len(used), 'file')} of its revision; {difference}")
    return lines
