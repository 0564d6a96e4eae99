"""A git revision as the baseline of this pytest run."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import pytest

from pytest_pmu.against import import_log
from pytest_pmu.against.baseline_checks import check_today
from pytest_pmu.against.environment import path_without_shims
from pytest_pmu.against.invocation import Invocation
from pytest_pmu.against.revision import MeasuredRevision, measure
from pytest_pmu.against.scratch import Scratch
from pytest_pmu.measure.settings import Settings
from pytest_pmu.model import Session
from pytest_pmu.plugin.against.surroundings import measure_in_checkout
from pytest_pmu.plugin.baseline import Baseline
from pytest_pmu.report.text import printable
from pytest_pmu.sessions.writer import write_session
from pytest_pmu.workers.surroundings import interpreter_options

_ERRORS_SHOWN = 5


class RevisionBaseline(Baseline):
    def __init__(self, revision: MeasuredRevision, ref: str, *, verbose: bool) -> None:
        super().__init__(revision.checkout.scratch.path / "baseline.pmu", revision.recording.session)
        write_session(self.path, self.session)  # for xdist's workers
        self._revision = revision
        self.label = ref
        self.notes = [*(note.text for note in revision.notes), *_errors(revision, verbose=verbose)]

    def complete(self, run: Session) -> None:
        statuses = self._revision.statuses(each.test for each in run.measurements)
        self.session = replace(self.session, statuses={**self.session.statuses, **statuses})

    def objections(self, run: Session) -> Sequence[str]:
        found = check_today(self._revision.checkout, self._revision.recording, run)
        return [f"--pmu-against={self.label}: {objection}" for objection in found]


def measure_revision(config: pytest.Config, settings: Settings, ref: str) -> Baseline:
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    if path := path_without_shims():
        patch.setenv("PATH", path)
    scratch = Scratch()
    config.add_cleanup(scratch.close)
    try:
        revision = measure(_invocation(config, settings), ref, scratch, partial(_show, config))
    finally:
        _show(config, "\n")
    patch.setenv(import_log.FOLDER_VARIABLE, os.fspath(scratch.path / "imports"))
    measure_in_checkout(config, scratch.path, from_outside=True)
    return RevisionBaseline(revision, ref, verbose=config.get_verbosity() > 0)


def _invocation(config: pytest.Config, settings: Settings) -> Invocation:
    cache = getattr(config, "cache", None)
    return Invocation(
        root=settings.root.resolve(),
        rootdir=config.rootpath.resolve(),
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


def _errors(revision: MeasuredRevision, *, verbose: bool) -> list[str]:
    session = revision.recording.session
    commit, measured = session.revision["commit"][:7], {each.test for each in session.measurements}
    errors = revision.recording.errors.items()
    names = {".": "conftest.py or settings"}
    lines = [
        f"on {commit}, today's {names.get(test, test)} gave: {why}"
        for test, why in errors
        if test not in measured
    ]
    if len(lines) > _ERRORS_SHOWN and not verbose:
        lines[_ERRORS_SHOWN:] = [f"and {len(lines) - _ERRORS_SHOWN:,} more (-v lists them)"]
    return lines
