"""The one process that gathers a run's results, has them judged, and writes sessions and reports."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from pytest_pmu.errors import PmuError
from pytest_pmu.gate.compare import LostFigure, check_tolerance_names, compare, lost_figures
from pytest_pmu.gate.judge import judge
from pytest_pmu.gate.recording_again import saying_how_to_record_again
from pytest_pmu.gate.ruling import Ruling
from pytest_pmu.measure.planned import Figures, Result
from pytest_pmu.measure.settings import Settings
from pytest_pmu.model import Measurement, Note, Outcome, Row, Session, Status
from pytest_pmu.plugin import link
from pytest_pmu.plugin.baseline import Baseline
from pytest_pmu.plugin.link import Update
from pytest_pmu.plugin.rulings import status_in
from pytest_pmu.plugin.selection import Selection
from pytest_pmu.plugin.summary import Summary
from pytest_pmu.report.store import MeasurementStore
from pytest_pmu.sessions.keeping import as_baseline, keeping
from pytest_pmu.sessions.packages import naming_changed_packages, with_packages
from pytest_pmu.sessions.redacting import redacted_measurements, redacted_run, redacted_value

if TYPE_CHECKING:
    from pytest_pmu.sessions.saving import Saver

NOT_REACHED = "the run stopped before this test had ended"
_RAN = (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)


class Controller:
    def __init__(self, config: pytest.Config, settings: Settings, baseline: Baseline | None) -> None:
        self._config, self._settings, self._baseline = config, settings, baseline
        keep_all = settings.steady or bool(settings.reports) or config.get_verbosity() > 0
        self._store = MeasurementStore(keep_all=keep_all)
        self._statuses: dict[str, Status] = {}
        self.packages: dict[str, str] = {}
        """The version of each that the measured tests imported."""
        self._red: set[str] = set()
        """The measured tests that were known to fail before pytest reported them."""
        self._without_item: dict[str, str] = {}
        """The failure of each test that the gate misses, and that pytest does not run as a measured one."""
        self._other_failures: dict[str, None] = {}
        """Of tests that are not measured, and of collecting."""
        self._selection = Selection(config, settings.root)
        self._summary = Summary(None)
        if baseline:
            self._summary.baseline = self._shown(baseline.path) if baseline.path else settings.against
        self._saver: Saver | None = None
        self._saved: Path | None = None
        if settings.reports:
            from pytest_pmu.report.files import check_report_path

            for path in settings.reports:
                check_report_path(path)
        if settings.steady and settings.runs_tests:
            from pytest_pmu.sessions import saving

            config.pluginmanager.register(self._selection, "pmu-selection")
            self._saver = saving.Saver(
                settings.record_to, settings.storage, self._header, settings.compression_level
            )

    @cached_property
    def _header(self) -> Session:
        from pytest_pmu.plugin.header import header_of

        header = header_of(self._config, self._settings)
        if self._baseline is None:
            return header
        against = self._baseline.session.revision.get("commit", "") if self._settings.against else ""
        return replace(header, against=against, acceptances=self._baseline.acceptances)

    def expect(self, session: pytest.Session, statuses: Mapping[str, Status]) -> None:
        """Before any test is measured: the statuses of those that will be, in case the run stops."""
        self._statuses = self._selection.statuses(session) | dict(statuses)

    def keep(self, test: str, result: Result) -> None:
        """Before it is judged, so that a run which is interrupted or killed has the tests that have ended."""
        self._put(Update(test, result.measurements, status_in(result)))
        if self._saver and result.measurements:
            self._saver.journal(test, result.measurements)

    def rows_of(self, figures: Figures) -> Sequence[Row]:
        assert self._baseline
        run = replace(self._header, measurements=tuple(each for test in figures.values() for each in test))
        return compare(self._baseline.session, run).rows

    def judge_tests(self, results: Mapping[str, Result]) -> dict[str, Result]:
        """The results, with the gate's verdicts in their rulings."""
        for test, result in results.items():
            self._put(Update(test, result.measurements, status_in(result)))
            self._call_hook(result.measurements)
        outcome, failures = self._judged(self._run(stopped=False)), {}
        if self._baseline and not outcome.passed:
            from pytest_pmu.plugin.failures import gate_failures

            failures = gate_failures(outcome, None if self._settings.against else self._accept_command())
        self._without_item = {
            test: "\n".join(lines) for test, lines in failures.items() if test not in results
        }
        self._red = {*failures, *(test for test, cause, fails in outcome.accounts.uncompared if fails)}
        judged = dict(results)
        for test in failures.keys() & results.keys():
            own = results[test].ruling or Ruling("fail")
            ruling = Ruling("fail", own.own_causes, (*failures[test], *own.gate_causes))
            judged[test] = results[test]._replace(ruling=ruling)
        self._red.update(test for test, each in judged.items() if each.ruling and each.ruling.gate_causes)
        return judged

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        sent = vars(report).pop(link.REPORT_ATTRIBUTE, None)
        update = None if sent is None else Update.of(sent)
        if update is None or (self._settings.steady and update.test not in self._red):
            self.pytest_collectreport(report)
        elif not self._settings.steady:
            self._put(update, final=report.passed)
            self._call_hook(update.measurements or ())

    def pytest_collectreport(self, report: pytest.CollectReport | pytest.TestReport) -> None:
        if report.failed:
            self._other_failures[report.nodeid] = None

    def _put(self, update: Update, *, final: bool = False) -> None:
        test, measurements, status = update
        if status:
            self._statuses[test] = status
        elif measurements is not None:
            self._statuses.pop(test, None)
        if measurements is not None and (measurements or test in self._store):
            self._store.put(test, measurements, final=final)

    def _call_hook(self, measurements: Sequence[Measurement]) -> None:
        hook = self._config.hook.pytest_pmu_measured
        if measurements and hook.get_hookimpls():
            from pytest_pmu.report.documents import measurement_document

            for measurement in redacted_measurements(measurements):
                hook(config=self._config, measurement=measurement_document(measurement))

    def _run(self, *, stopped: bool) -> Session:
        header = self._header if self._saver or self._settings.reports else Session({})
        measurements, statuses = self._store.measurements, dict(self._statuses)
        if self._baseline:
            statuses |= self._selection.of_absent(self._baseline.session, statuses, measurements)
            # As in a file, so that `diff` gives the same report.
            measurements = tuple(sorted(measurements, key=lambda each: each.key))
            header = replace(
                header,
                unmeasured_changes=self._baseline.unmeasured_changes,
                edited_names=self._baseline.edited_names,
            )
        run = replace(header, measurements=measurements, statuses=statuses, partial=stopped)
        return redacted_run(with_packages(run, self.packages))

    def _accept_command(self) -> str:
        """Empty if this run will not be saved."""
        assert self._baseline and self._baseline.path and self._saver
        if not self._store:
            return ""
        try:
            files = (self._baseline.path, self._saver.path_if_red())
        except PmuError:
            return ""
        return shlex.join(["pytest-pmu", "accept", *map(self._shown, files)])

    # Registered after the plugin that writes JUnit's file, and so ahead of it.
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        settings = self._settings
        if not settings.runs_tests or session.exitstatus == pytest.ExitCode.USAGE_ERROR:
            return
        if not (self._store or self._saver or settings.reports):
            return
        stopped = bool(session.shouldfail or session.shouldstop) or session.exitstatus > 1
        run = self._run(stopped=stopped)
        lost = self._lost_figures(run)
        outcome = self._judged(replace(run, errors=tuple(self._errors(run, session, lost))))
        if self._baseline:
            self._summary.lines += self._baseline.notes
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
        self._summary.stopped = stopped
        if not outcome.passed:
            self._report_failures(session, outcome)

    def _report_failures(self, session: pytest.Session, outcome: Outcome) -> None:
        """Those that no test has reported."""
        from pytest_pmu.plugin.failures import report_failure
        from pytest_pmu.report.summary import headline

        for test, text in self._without_item.items():
            report_failure(session, test, text)
        texts = [note.text for note in outcome.comparison.new.errors if note.code != "pytest-failed"]
        has_stopped = session.exitstatus not in (*_RAN, pytest.ExitCode.TESTS_FAILED)
        if not (session.testsfailed or has_stopped):
            report_failure(session, "pytest-pmu", "\n".join(texts) or ": ".join(headline(outcome)))
        else:
            self._summary.errors = texts
        if session.exitstatus in _RAN:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _lost_figures(self, run: Session) -> list[LostFigure]:
        """Those of the baseline that a recording neither renews nor keeps."""
        replaced = self._saver.replaced() if self._saver and self._settings.record else None
        if replaced is None:
            return []
        return list(lost_figures(replaced, as_baseline(keeping(replaced, run, self._selection.why_absent))))

    def _errors(self, run: Session, session: pytest.Session, lost: list[LostFigure]) -> list[Note]:
        """What fails the run as a whole."""
        errors, settings, exitstatus = [], self._settings, session.exitstatus
        if others := list(self._other_failures):
            more = f" and {len(others) - 1:,} more" if others[1:] else ""
            errors.append(Note("pytest-failed", f"pytest reports a failure in {others[0]}{more}"))
        elif exitstatus > pytest.ExitCode.TESTS_FAILED or (
            exitstatus and not (self._red or self._has_failed_test())
        ):
            errors.append(Note("pytest-failed", f"pytest exits with status {int(exitstatus)}"))
        if self._baseline:
            errors += (Note("baseline", text) for text in self._baseline.objections)
            try:
                check_tolerance_names(
                    run.tolerances, (*self._baseline.session.measurements, *run.measurements)
                )
            except PmuError as error:
                errors.append(Note("unknown-tolerance", str(error)))
        needs_none = any(status.kind == "unreached" for status in run.statuses.values())
        if self._saver and not (_counted_anything(run) or needs_none):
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

    def _has_failed_test(self) -> bool:
        return any(status.kind == "failed" for status in self._statuses.values())

    def _judged(self, run: Session) -> Outcome:
        """The outcome, with the session's header saying the same."""
        run = replace(run, errors=redacted_value(run.errors))
        outcome = judge(self._baseline.session if self._baseline else None, run)
        if self._baseline:
            outcome = naming_changed_packages(outcome)
            if self._baseline.path:
                outcome = saying_how_to_record_again(outcome, self._shown(self._baseline.path))
            outcome = replace(outcome, warnings=redacted_value((*outcome.warnings, *self._baseline.warnings)))
        # As the next baseline, a run that left tests out would stop gating them.
        gated = (
            set() if self._settings.record else {each.test for each in outcome.comparison.base.measurements}
        )
        left_out = bool(
            gated - {*outcome.accounts.compared, *outcome.accounts.not_gated, *outcome.accounts.new}
        )
        run = replace(
            run, passed=outcome.passed, partial=run.partial or left_out or bool(outcome.accounts.unreached)
        )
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
            path, spared, kept = saver.save(run, self._selection.why_absent, replace=may_replace)
        except PmuError as error:
            if self._settings.record:
                raise
            self._summary.warnings.append(f"this run's session was not saved: {error}")
            return
        self._saved = path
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
        if self._baseline and self._baseline.path and self._saved:
            outcome = replace(outcome, files=(self._shown(self._baseline.path), self._shown(self._saved)))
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
        self._summary.write_errors()


def _never_ran(test: str, status: Status) -> bool:
    return status.kind == "failed" and (test.endswith(("::", "/")) or status.cause == NOT_REACHED)


def _counted_anything(run: Session) -> bool:
    return any(each.values or each.capture for each in run.measurements)
