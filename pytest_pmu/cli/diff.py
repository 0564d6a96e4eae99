"""`pytest-pmu diff`."""

import argparse
from pathlib import Path

from pytest_pmu.cli import NO_ANSWER
from pytest_pmu.cli.output import check_output, chosen_form, emit, note
from pytest_pmu.cli.rendering import (
    add_report_arguments,
    add_tolerance_argument,
    storage_of,
    terminal_for,
)
from pytest_pmu.gate.compare import compare
from pytest_pmu.gate.strict import strict_objections
from pytest_pmu.model import Comparison
from pytest_pmu.report.files import render
from pytest_pmu.report.summary import origin, outcome
from pytest_pmu.report.terminal import comparison_lines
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
    comparison = compare(read_session(arguments.base), read_session(arguments.new), arguments.tolerance)
    objections = (
        list(strict_objections(comparison.new.measurements, comparison.rows)) if arguments.strict else []
    )
    if form == "text":
        emit(arguments, _text(arguments, comparison, objections))
    else:
        emit(arguments, render(comparison, form, objections, storage_of(arguments.new)))
    if not comparison.compared:
        note(
            "nothing was compared. Check that both sessions are of the same tests and figures; "
            "cycles, clocks and metrics are gated only by name, as in --tolerance cycles=5%."
        )
    return _STATUS[outcome(comparison, objections)]


def _text(arguments: argparse.Namespace, comparison: Comparison, objections: list[str]) -> str:
    terminal = terminal_for(arguments)
    lines = [
        *terminal.paragraph(f"baseline {arguments.base}: {origin(comparison.base)}", "dim"),
        *terminal.paragraph(f"now {arguments.new}: {origin(comparison.new)}", "dim"),
        *comparison_lines(
            comparison,
            width=terminal.width,
            colour=terminal.colour,
            verbose=arguments.verbose,
            objections=objections,
        ),
    ]
    return "\n".join(lines)
