"""A git revision as the baseline of this pytest run."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import pytest

from pytest_pmu.against import import_log
from pytest_pmu.against.baseline_checks import check_today
from pytest_pmu.against.dependencies import borrowed_by_one_side
from pytest_pmu.against.doubt import is_in_doubt
from pytest_pmu.against.environment import path_without_shims
from pytest_pmu.against.invocation import Invocation
from pytest_pmu.against.repository import Repository
from pytest_pmu.against.revision import MeasuredRevision, Show, measure, naming_the_option, switch_to_today
from pytest_pmu.against.scratch import Scratch
from pytest_pmu.errors import PmuError
from pytest_pmu.measure.settings import Settings
from pytest_pmu.model import Session
from pytest_pmu.plugin.against.invocation import invocation_of
from pytest_pmu.plugin.against.surroundings import measure_in_checkout
from pytest_pmu.plugin.baseline import Baseline
from pytest_pmu.redaction import secrets_now
from pytest_pmu.report.text import printable
from pytest_pmu.sessions.writer import write_session

_ERRORS_SHOWN = 5


class RevisionBaseline(Baseline):
    def __init__(
        self, invocation: Invocation, ref: str, scratch: Scratch, show: Show, *, verbose: bool
    ) -> None:
        """Measures the revision, and leaves today's code in its place."""
        self._invocation, self._scratch, self._show, self._verbose = invocation, scratch, show, verbose
        self._environment, self._sys_path = dict(os.environ), list(sys.path)
        commit = Repository(invocation.root).resolve(ref)
        with naming_the_option(ref):
            self._revision = measure(invocation, commit, ref, scratch, show)
            self._today = switch_to_today(self._revision, invocation, show)
        super().__init__(scratch.path / "baseline.pmu", self._revision.recording.session)
        write_session(self.path, self.session)  # for xdist's workers
        self.label = ref
        self.notes = self._notes()
        self._objections: list[str] = []

    def complete(self, run: Session, *, interrupted: bool) -> None:
        revision, today = self._revision, self._today
        self._objections = check_today(today.checkout, revision.recording, run)
        borrowed = borrowed_by_one_side(revision.installed, today.installed, self.session, run)
        self.warnings = (*today.warnings, *borrowed)
        self._take(revision, run)
        if revision.served_by and not interrupted and is_in_doubt(self.session, run):
            revision.served_by.forget()
            try:
                self._take(self._measured_again(), run)
                self.measured_again = True
            except (PmuError, OSError, KeyboardInterrupt) as error:
                cause = str(error) or "interrupted"
                self._objections.append(f"its cached results could not be confirmed: {cause}")
            finally:
                self._show("\n")

    def objections(self, run: Session) -> Sequence[str]:
        return [f"--pmu-against={self.label}: {objection}" for objection in self._objections]

    def _take(self, revision: MeasuredRevision, run: Session) -> None:
        self._revision, session = revision, revision.recording.session
        statuses = revision.statuses(each.test for each in run.measurements)
        self.session = replace(session, statuses={**session.statuses, **statuses})
        self.notes = self._notes()
        self.accept(self.acceptances)

    def _measured_again(self) -> MeasuredRevision:
        """As at the start of the run: collecting and testing have since changed this process."""
        self._show(f"\npmu: the cached results of {self.label} differ, so it is measured again")
        self._scratch.discard()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "path", self._sys_path)
            for name in list(os.environ):
                patch.delenv(name)
            for name, value in self._environment.items():
                patch.setenv(name, value)
            invocation = replace(self._invocation, refresh_cache=True)
            return measure(invocation, self._revision.commit, self.label, self._scratch, self._show)

    def _notes(self) -> list[str]:
        notes = (*self._today.notes, *self._revision.notes)
        return [*(note.text for note in notes), *errors_of(self._revision, verbose=self._verbose)]


def measure_revision(config: pytest.Config, settings: Settings, ref: str) -> Baseline:
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    if path := path_without_shims():
        patch.setenv("PATH", path)
    invocation, show = invocation_of(config, settings), partial(_show, config)
    scratch = Scratch(invocation.root)
    config.add_cleanup(scratch.close)
    secrets = secrets_now()
    secrets.learn(("", command) for command in (invocation.install, invocation.build) if command)
    try:
        baseline = RevisionBaseline(invocation, ref, scratch, show, verbose=config.get_verbosity() > 0)
    except PmuError as error:  # it may quote those commands and their output
        raise PmuError(secrets.hide_in_quote(str(error))) from None
    finally:
        show("\n")
    if not invocation.install:  # with it, nothing that this process imports is measured
        patch.setenv(import_log.FOLDER_VARIABLE, os.fspath(scratch.path / "imports"))
    measure_in_checkout(config, scratch.path, from_outside=True)
    return baseline


def _show(config: pytest.Config, text: str) -> None:
    if config.pluginmanager.has_plugin("terminalreporter"):
        writer = config.get_terminal_writer()
        line_break = "\n" if text.startswith("\n") and writer.width_of_current_line else ""
        writer.write(line_break + printable(text.removeprefix("\n")), flush=True)


def errors_of(revision: MeasuredRevision, *, verbose: bool) -> list[str]:
    """Why tests or files gave no figure on the revision."""
    measured = {each.test for each in revision.recording.session.measurements}
    names = {".": "conftest.py or settings"}
    lines = [
        f"on {revision.commit[:7]}, today's {names.get(test, test)} gave: {why}"
        for test, why in revision.recording.errors.items()
        if test not in measured
    ]
    if len(lines) > _ERRORS_SHOWN and not verbose:
        lines[_ERRORS_SHOWN:] = [f"and {len(lines) - _ERRORS_SHOWN:,} more (-v lists them)"]
    return lines
