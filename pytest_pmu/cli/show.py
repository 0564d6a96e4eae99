"""`pytest-pmu show`."""

import argparse
from pathlib import Path

from pytest_pmu.cli.output import check_output, chosen_form, emit
from pytest_pmu.cli.rendering import add_report_arguments, storage_of, terminal_for
from pytest_pmu.report.figures import counted
from pytest_pmu.report.files import render
from pytest_pmu.report.summary import machine_of, origin
from pytest_pmu.report.terminal import session_lines
from pytest_pmu.sessions.reader import read_session


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("session", type=Path, metavar="SESSION")
    add_report_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    check_output(arguments.output, [arguments.session])
    form = chosen_form(arguments)
    session = read_session(arguments.session)
    if form != "text":
        emit(arguments, render(session, form, storage=storage_of(arguments.session)))
        return 0
    terminal = terminal_for(arguments)
    lines = [
        *terminal.paragraph(f"{counted(len(session.measurements), 'measurement')}: {origin(session)}"),
        *terminal.paragraph(machine_of(session), "dim"),
        *session_lines(session, terminal, verbose=arguments.verbose),
    ]
    emit(arguments, "\n".join(lines))
    return 0
