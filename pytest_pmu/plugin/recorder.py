"""Gathers the run's measurements in the one process that writes sessions, reports and the summary."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_pmu.errors import PmuError
from pytest_pmu.metrics.catalog import MetricCatalog
from pytest_pmu.model import Comparison, Measurement, Session
from pytest_pmu.plugin import link
from pytest_pmu.plugin.baseline import WORKER_KEY, Baseline
from pytest_pmu.plugin.findings import Findings
from pytest_pmu.plugin.settings import Settings
from pytest_pmu.plugin.summary import Summary

if TYPE_CHECKING:
    from pytest_pmu.plugin.saving import Saver


class Recorder:
    def __init__(
        self, config: pytest.Config, settings: Settings, catalog: MetricCatalog, baseline: Baseline | None
    ) -> None:
        self._config = config
        self._settings = settings
        self._catalog = catalog
        self._baseline = baseline
        keep_all = settings.steady or bool(settings.reports) or config.get_verbosity() > 0
        self._findings = Findings(keep_all=keep_all)
        self._summary = Summary()
        self._saver: Saver | None = None
        if settings.reports:
            from pytest_pmu.report.files import check_report_path

            for path in settings.reports:
                check_report_path(path)
        if settings.steady and settings.runs_tests:
            from pytest_pmu.plugin import saving

            self._saver = saving.Saver(settings, self._header)

    @cached_property
    def _header(self) -> Session:
        from pytest_pmu.machine import describe_machine
        from pytest_pmu.sessions.revision import describe_revision

        machine = describe_machine()
        for added in reversed(self._config.hook.pytest_pmu_machine(config=self._config)):
            machine.update(_checked_entries(added))
        return Session(
            machine,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            revision=describe_revision(self._settings.root),
            tolerances=self._settings.tolerances,
        )

    def measured(self, report: pytest.TestReport, test: str, measurements: Sequence[Measurement]) -> None:
        if measurements or test in self._findings:
            self._findings.put(test, measurements, final=report.passed)
            if self._saver:
                self._saver.journal(test, measurements)
        hook = self._config.hook.pytest_pmu_measured
        if measurements and hook.get_hookimpls():
            from pytest_pmu.report.documents import session_document

            for document in session_document(Session({}, tuple(measurements)))["measurements"]:
                hook(config=self._config, measurement=document)

    def amend(self, test: str, measurements: Sequence[Measurement]) -> None:
        self._findings.put(test, measurements)

    def accept_command(self) -> str:
        assert self._baseline and self._saver
        files = (self._baseline.path, self._saver.path_if_red())
        return shlex.join(["pytest-pmu", "accept", *map(self._shown, files)])

    def _shown(self, path: Path) -> str:
        here = self._config.invocation_params.dir
        return os.fspath(path.relative_to(here) if path.is_relative_to(here) else path)

    def for_workers(self) -> dict[str, str]:
        if not (self._baseline and self._saver):
            return {}
        return {WORKER_KEY: os.fspath(self._baseline.path), link.ACCEPT_KEY: self.accept_command()}

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not self._settings.runs_tests or session.exitstatus == pytest.ExitCode.USAGE_ERROR:
            return
        if not (self._findings or self._saver or self._settings.reports):
            return
        try:
            self._finish(session)
        except PmuError as error:
            self._summary.errors.append(str(error))
        if self._summary.errors and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _finish(self, run: pytest.Session) -> None:
        settings, summary = self._settings, self._summary
        measurements, summary.dropped = self._findings.measurements, self._findings.dropped
        header = self._header if self._saver or settings.reports else Session({})
        stopped = bool(run.shouldfail or run.shouldstop) or run.exitstatus > pytest.ExitCode.TESTS_FAILED
        session = replace(header, measurements=measurements, passed=not run.exitstatus, partial=stopped)
        summary.result = session
        if self._baseline:
            session = self._compare(self._baseline, session)
        if self._saver:
            if any(each.values or each.capture for each in measurements):
                dropped = self._saver.dropped_by(session)
                path, spared = self._saver.save(session, stopped=stopped)
                remark = f"; {self._shown(spared)} is kept, since this run did not pass" if spared else ""
                summary.lines.append(f"saved {self._shown(path)}{remark}")
                if dropped and not spared:
                    summary.warnings.append(
                        f"{self._shown(path)} no longer gates {len(dropped):,} of its tests, such as "
                        f"{dropped[0]}. To update only some, compare and then use `pytest-pmu accept`."
                    )
            else:
                self._saver.discard()
                what = "recorded, and no file was replaced" if settings.record else "compared"
                summary.errors.append(f"Nothing was {what}. {self._why_nothing()}")
        elif any(each.capture for each in measurements):
            summary.lines.append("The captures were not kept. Add --pmu-record to save them.")
        for path in settings.reports:
            from pytest_pmu.report.files import write_report

            write_report(path, summary.result, summary.objections, settings.storage)
            summary.lines.append(f"wrote {self._shown(path)}")

    def _compare(self, baseline: Baseline, session: Session) -> Session:
        from pytest_pmu.gate.compare import compare
        from pytest_pmu.gate.strict import strict_objections
        from pytest_pmu.report.summary import origin

        summary = self._summary
        summary.heading = (
            f"baseline {baseline.label or self._shown(baseline.path)}: {origin(baseline.session)}"
        )
        summary.lines += baseline.notes
        summary.errors += baseline.objections(session)
        comparison = compare(baseline.session, session)
        if self._settings.strict:
            summary.objections = list(strict_objections(session.measurements, comparison.rows))
        self._check_tolerance_names((*baseline.session.measurements, *session.measurements))
        summary.objections += summary.errors
        if not comparison.compared and session.measurements and not summary.errors:
            summary.errors.append(
                "Nothing was compared: no gated figure is both in this run and in the baseline. Record a new "
                "baseline. Cycles, clocks and metrics are gated by name, as in --pmu-tolerance=cycles=5%."
            )
        # As the next baseline, a run that left tests out would stop gating them.
        left_out = not self._settings.record and any(row.verdict == "missing" for row in comparison.rows)
        passed = session.passed and not comparison.failed and not summary.errors
        session = replace(session, passed=passed, partial=session.partial or left_out)
        summary.result = comparison = Comparison(baseline.session, session, comparison.rows)
        if self._config.hook.pytest_pmu_compared.get_hookimpls():
            from pytest_pmu.report.documents import comparison_document

            document = comparison_document(comparison, summary.objections)
            self._config.hook.pytest_pmu_compared(config=self._config, comparison=document)
        return session

    def _check_tolerance_names(self, measurements: Sequence[Measurement]) -> None:
        from pytest_pmu.gate.compare import check_tolerance_names

        try:
            check_tolerance_names(self._settings.tolerances, measurements)
        except PmuError as error:
            self._summary.errors.append(str(error))

    def _why_nothing(self) -> str:
        if self._settings.disabled:
            return "--pmu-disable is given."
        if self._findings.measurements:
            return "No event could be counted here; `pytest-pmu doctor` gives the remedy."
        return "No measured test ran to its end. Mark tests with @pytest.mark.pmu, or give --pmu-all."

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        self._summary.write(terminalreporter)

    def pytest_unconfigure(self) -> None:
        if self._saver:
            self._saver.close()
        self._summary.write_last_word()


def _checked_entries(entries: Any) -> dict[str, Any]:
    import json

    try:
        return dict(json.loads(json.dumps(dict(entries), allow_nan=False)))
    except (TypeError, ValueError) as error:
        raise PmuError(f"pytest_pmu_machine must return a dict that fits in JSON: {error}") from None
