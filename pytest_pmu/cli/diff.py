"""`pytest-pmu diff`."""

import argparse
from dataclasses import replace
from pathlib import Path

from pytest_pmu.cli import NO_ANSWER
from pytest_pmu.cli.output import check_output, chosen_form, emit, note
from pytest_pmu.cli.rendering import (
    add_report_arguments,
    add_tolerance_argument,
    storage_of,
    terminal_for,
)
from pytest_pmu.gate.judge import judge
from pytest_pmu.gate.recording_again import saying_how_to_record_again
from pytest_pmu.report.files import render
from pytest_pmu.report.summary import origins
from pytest_pmu.report.terminal import comparison_lines
from pytest_pmu.sessions.keeping import as_baseline
from pytest_pmu.sessions.packages import naming_changed_packages
from pytest_pmu.sessions.reader import collector_paused, read_session

_STATUS = {"passed": 0, "failed": 1, "nothing compared": NO_ANSWER}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("base", type=Path, metavar="BASE")
    parser.add_argument("new", type=Path, metavar="NEW")
    add_tolerance_argument(parser)
    parser.add_argument(
        "--strict", action="store_true", help="also fail on not counted, inconclusive and cached"
    )
    add_report_arguments(parser)


@collector_paused()
def run(arguments: argparse.Namespace) -> int:
    check_output(arguments.output, [arguments.base, arguments.new])
    form = chosen_form(arguments)
    base, new = as_baseline(read_session(arguments.base)), read_session(arguments.new)
    outcome = naming_changed_packages(judge(base, new, arguments.tolerance, strict=arguments.strict))
    if not new.against:
        outcome = saying_how_to_record_again(outcome, str(arguments.base))
    if arguments.base.is_file() and arguments.new.is_file():  # a pipe is gone by the time the report is read
        outcome = replace(outcome, files=(str(arguments.base), str(arguments.new)))
    if form == "text":
        terminal = terminal_for(arguments)
        before, now = origins(outcome)
        lines = terminal.paragraph(f"baseline {arguments.base}: {before}", "dim")
        lines += terminal.paragraph(f"now {arguments.new}: {now}", "dim")
        emit(arguments, "\n".join(lines + comparison_lines(outcome, terminal, verbose=arguments.verbose)))
    else:
        emit(arguments, render(outcome, form, storage_of(arguments.new)))
    if outcome.verdict == "nothing compared":
        note("nothing was compared.")
    return _STATUS[outcome.verdict]
