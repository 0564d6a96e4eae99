"""`pytest-pmu history`."""

import argparse
from dataclasses import replace
from pathlib import Path

from pytest_pmu.cli.configuration import find_configuration
from pytest_pmu.cli.output import check_output, chosen_form, emit, note
from pytest_pmu.cli.rendering import add_report_arguments, add_tolerance_argument, terminal_for
from pytest_pmu.errors import PmuError, did_you_mean
from pytest_pmu.gate.tolerance import parse_tolerance
from pytest_pmu.redaction import redacted
from pytest_pmu.report.documents import to_json
from pytest_pmu.report.history import earlier_ids, history_document, history_lines, history_markdown
from pytest_pmu.report.html import to_html
from pytest_pmu.report.page_data import history_data
from pytest_pmu.report.trends import History, read_history
from pytest_pmu.sessions.selection import select


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", type=Path, nargs="?", metavar="DIR", help="default: the project's pmu_storage, or .pmu"
    )
    parser.add_argument("-k", dest="pattern", help="a test's whole id, or an expression as for pytest's -k")
    parser.add_argument(
        "--last", type=int, metavar="N", help="only the last N sessions, in the order of their commits"
    )
    parser.add_argument(
        "--uncommitted", action="store_true", help="include edits even where their commit was measured too"
    )
    add_tolerance_argument(parser)
    add_report_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.folder is None:
        configuration = find_configuration()
        arguments.folder = configuration.path("pmu_storage") or configuration.folder / ".pmu"
    check_output(arguments.output, [*arguments.folder.glob("*.pmu"), *arguments.folder.glob("*.jsonl")])
    form = chosen_form(arguments)
    history = _read(arguments)
    if form == "json":
        emit(arguments, to_json(history_document(history)))
    elif form == "markdown":
        emit(arguments, history_markdown(history))
    elif form == "html":
        emit(arguments, to_html(history_data(history)))
    else:
        emit(arguments, "\n".join(history_lines(history, terminal_for(arguments), verbose=arguments.verbose)))
    return 0


def _read(arguments: argparse.Namespace) -> History:
    if arguments.last is not None and arguments.last < 1:
        raise PmuError("--last takes a number of sessions, from 1.")
    named = [name for name, _ in map(parse_tolerance, arguments.tolerance) if name]
    history = read_history(
        arguments.folder, arguments.tolerance, arguments.last, uncommitted=arguments.uncommitted
    )
    for problem in history.problems:
        note(f"passed over: {problem}")
    if not history.series:
        raise PmuError(
            f"{arguments.folder} holds no session with a counted figure. "
            "Record some with `pytest --pmu-record`, or name the folder that has them."
        )
    known = {series.name.lower() for series in history.series}
    for name in named:
        if name.lower() not in known:
            raise PmuError(
                f"a tolerance is given for {name!r}, which no test measured.{did_you_mean(name, known)}"
            )
    if arguments.pattern is None:
        return history
    pattern = redacted(arguments.pattern)
    tests = select(pattern, {series.test for series in history.series})
    if not tests:
        renamed = {old: series.test for series in history.series for old in earlier_ids(series)}
        tests = {renamed[old] for old in select(pattern, renamed)}
    if not tests:
        raise PmuError(
            f"-k {arguments.pattern!r} matches no test in {arguments.folder}. Try a part of its id."
        )
    return replace(history, series=[series for series in history.series if series.test in tests])
