"""`pytest-pmu merge`: join shards, or recover the journal of a killed run."""

import argparse
import sys
from pathlib import Path

from pytest_pmu.cli.output import file_to_write
from pytest_pmu.files import locked
from pytest_pmu.model import Session
from pytest_pmu.report.figures import counted
from pytest_pmu.report.summary import caveat
from pytest_pmu.report.text import printable
from pytest_pmu.sessions.merging import merge
from pytest_pmu.sessions.reader import recover
from pytest_pmu.sessions.writer import write_holding_lock


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sessions", type=Path, nargs="+", metavar="SESSION", help="a shard or a journal")
    parser.add_argument(
        "-o", "--output", type=file_to_write, required=True, metavar="OUT", help="plain if it ends in .jsonl"
    )


def run(arguments: argparse.Namespace) -> int:
    with locked(arguments.output):  # it may be one of the inputs
        merged = merge({str(path): _read(path) for path in arguments.sessions})
        write_holding_lock(arguments.output, merged)
    doubt = caveat(merged) and f"; {caveat(merged)}, so it never becomes the default baseline"
    _say(f"wrote {counted(len(merged.measurements), 'measurement')} to {arguments.output}{doubt}")
    return 0


def _read(path: Path) -> Session:
    session, was_journal, damage = recover(path)
    if was_journal:
        _say(f"{path} is a journal: recovered {counted(len(session.measurements), 'measurement')}")
    if damage:
        _say(f"the rest of {path} is lost: {damage}")
    return session


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr)  # standard output may be where the session goes
