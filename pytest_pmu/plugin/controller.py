"""The one process that gathers a run's results, has them judged, and writes sessions and reports."""

import json
import os
import shlex
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_pmu.errors import PmuError
from pytest_pmu.gate.compare import LostFigure, check_tolerance_names, lost_figures
from pytest_pmu.gate.judge import judge
from pytest_pmu.gate.recording_again import saying_how_to_record_again
from pytest_pmu.measure.settings import Settings
from pytest_pmu.model import Note, Outcome, Session, Status
from pytest_pmu.plugin import link
from pytest_pmu.plugin.baseline import Baseline
from pytest_pmu.plugin.link import Update
from pytest_pmu.plugin.packages import PACKAGES
from pytest_pmu.plugin.progress import progress_of
from pytest_pmu.plugin.selection import Found
from pytest_pmu.plugin.summary import Summary
from pytest_pmu.report.store import MeasurementStore
from pytest_pmu.sessions.keeping import as_baseline, keeping
from pytest_pmu.sessions.packages import naming_changed_packages, with_packages
from pytest_pmu.sessions.redacting import redacted_measurements, redacted_run, redacted_value

if TYPE_CHECKING:
    from pytest_pmu.sessions.saving import Saver


class Controller:
    def __init__(self, config: pytest.Config, settings: Settings, baseline: Baseline | None) -> None:
        self._config, self._settings, self._baseline = config, settings, baseline
        keep_all = settings.steady or bool(settings.reports) or config.get_verbosity() > 0
        self._store = MeasurementStore(keep_all=keep_all)
        self._statuses: dict[str, Status] = {}
        self._reported: set[str] = set()
        self._found_by_workers = Found()
        self._failures = 0
        self._other_failures: dict[str, None] = {}
        """Of tests that are not measured, and of collecting."""
        self._summary = Summary(baseline.label or self._shown(baseline.path) if baseline else None)
        self._saver: Saver | None = None
        if settings.reports:
            from pytest_pmu.report.files import check_report_path

            for path in settings.reports:
                check_report_path(path)
        if settings.steady and settings.runs_tests:
            from pytest_pmu.sessions import saving

            self._saver = saving.Saver(
                settings.record_to, settings.storage, self._header, settings.compression_level
            )

    @cached_property
    def _header(self) -> Session:
        from pytest_pmu.machine import describe_machine
        from pytest_pmu.sessions.revision import describe_revision

        machine, baseline = describe_machine(), self._baseline
        for added in reversed(self._config.hook.pytest_pmu_machine(config=self._config)):
            machine.update(_checked_entries(added))
        header = Session(
            machine,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            revision=describe_revision(self._settings.root),
            tolerances=self._settings.tolerances,
            strict=self._settings.strict,
            against=baseline.session.revision.get("commit", "")
            if baseline and self._settings.against
            else "",
            acceptances=baseline.acceptances if baseline else (),
            has_unmarked=self._settings.everything or self._serves_benchmarks(),
        )
        return redacted_value(header)

    def _serves_benchmarks(self) -> bool:
        return bool(self._config.getoption("pmu_benchmark") or self._config.getini("pmu_benchmark"))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._failures += report.failed
        if (sent := vars(report).pop(link.REPORT_ATTRIBUTE, None)) is None:
            return self.pytest_collectreport(report)
        test, measurements, status = Update.of(sent)
        if self._settings.steady:
            self._reported.add(test)
        if status:
            self._statuses[test] = status
        elif measurements is not None:
            self._statuses.pop(test, None)
        if measurements is not None and (measurements or test in self._store):
            self._store.put(test, measurements, final=report.passed)
            if self._saver:
                self._saver.journal(test, redacted_measurements(measurements))
        hook = self._config.hook.pytest_pmu_measured
        if measurements and hook.get_hookimpls():
            from pytest_pmu.report.documents import measurement_document

            for measurement in redacted_measurements(measurements):
                hook(config=self._config, measurement=measurement_document(measurement))
        return None

    def pytest_collectreport(self, report: pytest.CollectReport | pytest.TestReport) -> None:
        if report.failed:
            self._other_failures[report.nodeid] = None

    def amend(self, update: Update) -> None:
        """Take what is known of a test before the first has run, or after the last."""
        if update.measurements:
            self._store.put(update.test, update.measurements)
        if update.status and update.test not in self._reported:
            self._statuses[update.test] = update.status

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        if self._baseline and self._saver:
            node.workerinput[link.BASELINE_KEY] = os.fspath(self._baseline.path)
            node.workerinput[link.ACCEPT_KEY] = self.accept_command()
            node.workerinput[link.ACCEPTANCES_KEY] = json.dumps(self._baseline.acceptances)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        output = getattr(node, "workeroutput", {})
        for packed in output.get(link.OUTPUT_KEY, ()):
            self.amend(Update.of(packed))
        if link.FOUND_KEY in output:
            self._found_by_workers = Found.of(output[link.FOUND_KEY])
        if self._baseline and not hasattr(node, "workeroutput"):  # it crashed, with all that it knew
            for test in self._baseline.tests.keys() - self._reported - self._statuses.keys():
                self._statuses[test] = Status("failed", link.NOT_REACHED)

    def accept_command(self) -> str:
        """Empty if there is nowhere to save this run."""
        assert self._baseline and self._saver
        try:
            files = (self._baseline.path, self._saver.path_if_red())
        except PmuError:
            return ""
        return shlex.join(["pytest-pmu", "accept", *map(self._shown, files)])

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        settings = self._settings
        if not settings.runs_tests or session.exitstatus == pytest.ExitCode.USAGE_ERROR:
            return
        if not (self._store or self._saver or settings.reports):
            return
        stopped = bool(session.shouldfail or session.shouldstop) or session.exitstatus > 1
        header = self._header if self._saver or settings.reports else Session({})
        run = replace(header, measurements=self._store.measurements, statuses=self._statuses, partial=stopped)
        if packages := self._config.stash.get(PACKAGES, None):
            run = with_packages(run, packages.used())
        run = redacted_run(run)
        if self._baseline:
            # As in a file, so that `diff` gives the same report.
            run = replace(run, measurements=tuple(sorted(run.measurements, key=lambda each: each.key)))
            by_failure = session.shouldfail or session.shouldstop or self._config.getoption("maxfail", 0)
            with progress_of(session).following_baseline():  # it may have to be measured again
                self._baseline.complete(
                    run, interrupted=session.exitstatus > 1 and not (by_failure and self._failures)
                )
            self._summary.lines[:0] = self._baseline.notes
        lost = self._lost_figures(run)
        outcome = self._judged(replace(run, errors=tuple(self._errors(run, session.exitstatus, lost))))
        # As after `pytest.exit` or a file that cannot be collected: such tests would lose their figures.
        stopped |= any(_never_ran(test, status) for test, status in self._statuses.items())
        for step in (partial(self._save, stopped=stopped, lost=lost), self._report):
            try:
                step(outcome)
            except (PmuError, KeyboardInterrupt) as error:
                text, run = (
                    str(error) or "Interrupted while writing. Every earlier file is whole.",
                    outcome.comparison.new,
                )
                outcome = self._judged(replace(run, errors=(*run.errors, Note("not-written", text))))
        self._summary.outcome, self._summary.dropped = outcome, self._store.dropped
        if not outcome.passed and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
            self._summary.overrules_pytest = True
        # Another plugin, such as pytest-cov, may have counted a failure of its own.
        elif (
            outcome.passed
            and self._baseline
            and self._baseline.measured_again
            and session.testsfailed == self._failures > 0
        ):
            session.exitstatus = pytest.ExitCode.OK
            self._summary.overrules_pytest = True

    def _why_absent(self, test: str) -> Status | None:
        selection = self._config.pluginmanager.get_plugin("pmu-selection")
        is_distributed = self._config.pluginmanager.has_plugin("dsession")
        found = selection.found if selection and not is_distributed else self._found_by_workers
        return found.why_absent(self._settings.root, test)

    def _lost_figures(self, run: Session) -> list[LostFigure]:
        """Those of the baseline that a recording neither renews nor keeps."""
        replaced = self._saver.replaced() if self._saver and self._settings.record else None
        if replaced is None:
            return []
        return list(lost_figures(replaced, as_baseline(keeping(replaced, run, self._why_absent))))

    def _errors(self, run: Session, exitstatus: int, lost: list[LostFigure]) -> list[Note]:
        """What fails the run as a whole."""
        errors, settings = [], self._settings
        if others := list(self._other_failures):
            more = f" and {len(others) - 1:,} more" if others[1:] else ""
            errors.append(Note("pytest-failed", f"pytest reports a failure in {others[0]}{more}"))
        elif exitstatus > pytest.ExitCode.TESTS_FAILED or (exitstatus and not self._failures):
            errors.append(Note("pytest-failed", f"pytest exits with status {int(exitstatus)}"))
        if self._baseline:
            errors += (Note("baseline", text) for text in self._baseline.objections(run))
            try:
                check_tolerance_names(
                    run.tolerances, (*self._baseline.session.measurements, *run.measurements)
                )
            except PmuError as error:
                errors.append(Note("unknown-tolerance", str(error)))
        if self._saver and not _counted_anything(run):
            what = "recorded, and no file was replaced" if settings.record else "compared"
            why = "No measured test ran to its end. Mark tests with @pytest.mark.pmu, or give --pmu-all."
            if settings.disabled:
                why = "--pmu-disable is given."
            elif run.measurements:
                why = "No event could be counted here; `pytest-pmu doctor` gives the remedy."
            elif any(status.kind == "failed" for status in run.statuses.values()):
                why = "No measured test ran to its end."
            errors.append(Note("nothing-measured", f"Nothing was {what}. {why}"))
        elif uncounted := next((each for each in lost if each.reason), None):
            text = (
                f"The baseline is kept, since recording would stop gating {uncounted.figure}, which was not "
                f"counted here: {str(uncounted.reason).rstrip('.')}. "
                "To give that figure up, delete the baseline first."
            )
            errors.append(Note("figure-lost", text))
        return errors

    def _judged(self, run: Session) -> Outcome:
        """The outcome, with the session's header saying the same."""
        run = replace(run, errors=redacted_value(run.errors))
        outcome = judge(self._baseline.session if self._baseline else None, run)
        if self._baseline:
            outcome = naming_changed_packages(outcome)
            if not self._settings.against:
                outcome = saying_how_to_record_again(outcome, self._shown(self._baseline.path))
            outcome = replace(outcome, warnings=redacted_value((*outcome.warnings, *self._baseline.warnings)))
        # As the next baseline, a run that left tests out would stop gating them.
        gated = self._baseline.tests.keys() if self._baseline and not self._settings.record else set()
        left_out = bool(
            gated - {*outcome.accounts.compared, *outcome.accounts.not_gated, *outcome.accounts.new}
        )
        run = replace(run, passed=outcome.passed, partial=run.partial or left_out)
        return replace(outcome, comparison=replace(outcome.comparison, new=run))

    def _save(self, outcome: Outcome, stopped: bool, lost: list[LostFigure]) -> None:
        run = outcome.comparison.new
        if self._saver is None:
            if any(each.capture for each in run.measurements):
                self._summary.lines.append("The captures were not kept. Add --pmu-record to save them.")
        elif not _counted_anything(run):
            self._saver.discard()
        else:
            self._write_session(self._saver, run, not stopped and (run.passed or not self._baseline), lost)

    def _write_session(self, saver: "Saver", run: Session, may_replace: bool, lost: list[LostFigure]) -> None:
        may_replace = may_replace and not any(each.reason for each in lost)
        try:
            path, spared, kept = saver.save(run, self._why_absent, replace=may_replace)
        except PmuError as error:
            if self._settings.record:
                raise
            self._summary.warnings.append(f"this run's session was not saved: {error}")
            return
        remark = f"; {self._shown(spared)} is kept, since this run did not pass" if spared else ""
        if kept:
            from pytest_pmu.report.figures import counted

            remark = f"; kept the earlier figures of {counted(kept, 'test')} that this run left out"
        self._summary.lines.append(f"saved {self._shown(path)}{remark}")
        if lost and not spared and (run.passed or self._settings.record_to):
            self._summary.warnings.append(
                f"{self._shown(path)} no longer gates {len(lost):,} of the baseline's figures, such as "
                f"{lost[0].figure}."
            )

    def _report(self, outcome: Outcome) -> None:
        if self._baseline and self._config.hook.pytest_pmu_compared.get_hookimpls():
            from pytest_pmu.report.documents import comparison_document

            self._config.hook.pytest_pmu_compared(
                config=self._config, comparison=comparison_document(outcome)
            )
        for path in self._settings.reports:
            from pytest_pmu.report.files import write_report

            result = outcome if self._baseline else outcome.comparison.new
            write_report(path, result, self._settings.storage, self._settings.root)
            self._summary.lines.append(f"wrote {self._shown(path)}")

    def _shown(self, path: Path) -> str:
        here = self._config.invocation_params.dir
        return os.fspath(path.relative_to(here) if path.is_relative_to(here) else path)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        self._summary.write(terminalreporter)

    def pytest_unconfigure(self) -> None:
        if self._saver:
            self._saver.close()
        self._summary.write_last_word()


def _never_ran(test: str, status: Status) -> bool:
    return status.kind == "failed" and (test.endswith(("::", "/")) or status.cause == link.NOT_REACHED)


def _counted_anything(run: Session) -> bool:
    return any(each.values or each.capture for each in run.measurements)


def _checked_entries(entries: Any) -> dict[str, Any]:
    try:
        return dict(json.loads(json.dumps(dict(entries), allow_nan=False)))
    except (TypeError, ValueError) as error:
        raise PmuError(f"pytest_pmu_machine must return a dict that fits in JSON: {error}") from None
