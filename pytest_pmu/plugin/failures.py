"""What pytest says of the tests that the gate fails, and of a run that it fails as a whole."""

import shlex
from collections import defaultdict
from collections.abc import Sequence

import pytest

from pytest_pmu.gate.acceptance_lines import lines_to_accept, lines_to_let_leave
from pytest_pmu.gate.accounts import account_for
from pytest_pmu.model import Outcome, Row
from pytest_pmu.report.failure import HOW_TO_ACCEPT, failure_message


def gate_failures(outcome: Outcome, accept_command: str | None) -> dict[str, list[str]]:
    """The lines of each such test's failure. There is no `accept_command` against a revision."""
    comparison, new = outcome.comparison, outcome.comparison.new
    rows: defaultdict[str, list[Row]] = defaultdict(list)
    for row in comparison.rows:
        rows[row.test].append(row)
    to_excuse = set(account_for(comparison, strict=False).to_excuse)
    failures: defaultdict[str, list[str]] = defaultdict(list)
    for test, cause, fails in outcome.accounts.uncompared:
        status = new.statuses.get(test)
        is_said = (status and status.kind == "failed") or any(row.fails and row.reason for row in rows[test])
        if fails and not is_said:
            failures[test].append(f"not compared: {cause}")
        if test in to_excuse:
            failures[test] += [HOW_TO_ACCEPT, *lines_to_let_leave([test], ())]
            if accept_command:
                failures[test].append(f"Or change the baseline: {accept_command} --prune {_selecting(test)}")
    for test, its_rows in rows.items():
        if red := [row for row in its_rows if row.fails or (new.strict and row.verdict == "inconclusive")]:
            shown = [*red, *(row for row in its_rows if row.verdict == "improved")]
            failures[test][:0] = [failure_message(shown), _how_to_accept(red, its_rows, accept_command)]
    return dict(failures)


def _how_to_accept(red: Sequence[Row], rows: Sequence[Row], accept_command: str | None) -> str:
    if all(row.new is None or row.verdict == "not-comparable" for row in red):
        return ""
    if accept_command is None:
        lines = lines_to_accept(rows, (), strict=True)
        return "\n".join([HOW_TO_ACCEPT, *lines]) if lines else ""
    if not accept_command:
        return "To accept it, run again with --pmu-record=FILE, and give that file to `pytest-pmu accept`."
    return f"To accept it: {accept_command} {_selecting(rows[0].test)}"


def _selecting(test: str) -> str:
    return f"-k={shlex.quote(test)}" if test.startswith("-") else f"-k {shlex.quote(test)}"


def report_failure(session: pytest.Session, name: str, text: str) -> None:
    """As a test of its own, where none that ran can carry it, so that the terminal and JUnit are red too."""
    path, _, function = name.partition("::")
    if reporter := session.config.pluginmanager.get_plugin("terminalreporter"):
        reporter.ensure_newline()
    session.config.hook.pytest_runtest_logstart(nodeid=name, location=(path, None, function or name))
    session.testscollected += 1  # any earlier, the line before would end at less than 100%
    for when, outcome, message in (
        ("setup", "passed", None),
        ("call", "failed", text),
        ("teardown", "passed", None),
    ):
        report = pytest.TestReport(name, (path, None, function or name), {}, outcome, message, when)  # type: ignore[arg-type]
        session.config.hook.pytest_runtest_logreport(report=report)
