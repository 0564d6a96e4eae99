"""The `pytest-pmu` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import atexit
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from pytest_pmu.errors import PmuError
from pytest_pmu.version import __version__

NO_ANSWER = 2

_COMMANDS = {
    "doctor": "say what this machine can count, and the remedy for the rest",
    "list": "list events and metrics",
    "encode": "show the perf_event_attr that a spec becomes",
    "eval": "evaluate a formula or a named metric on given counts",
    "show": "print a session",
    "diff": "gate one session against another",
    "merge": "join shards, or recover the journal of a killed run",
    "accept": "move chosen results into a baseline",
    "history": "follow each test over the stored sessions",
    "ci": "gate a CI job's change against its base, and publish the result",
    "install": "install the project into the active environment, following its lock file",
    "backfill": "record today's tests on earlier revisions, for history",
    "capture": "read, compare and export sampled profiles",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """The message repeats a mistyped option, with its value."""
        self.print_usage(sys.stderr)
        _complain(f"{self.prog}: error: {message}")
        self.exit(NO_ANSWER)


def _parser(chosen: str) -> argparse.ArgumentParser:
    parser = _Parser(
        prog="pytest-pmu",
        description="Regression testing with hardware counters.",
        epilog="Exit status: 0 fine, 1 a regression, 2 anything that prevented an answer.",
    )
    parser.add_argument("--version", action="version", version=f"pytest-pmu {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in [chosen] if chosen in _COMMANDS else _COMMANDS:  # the others would only slow the start
        summary = _COMMANDS[name]
        subparser = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if name == chosen:
            module = import_module(f"{__name__}.{name}")
            module.add_arguments(subparser)
            subparser.set_defaults(run=module.run)
    return parser


def _complain(text: str) -> None:
    from pytest_pmu.redaction import redacted

    print(redacted(text), file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:  # the process is ours, and need not search its heap for cycles as it ends
        atexit.register(gc.freeze)
    words = [*(sys.argv[1:] if argv is None else argv)]  # importing `cli.list` rebinds `list` here
    end = words.index("--") if words[:1] == ["backfill"] and "--" in words else len(words)
    arguments = _parser(words[0] if words else "").parse_args(words[:end])
    if words[end:]:  # argparse cannot tell what follows "--" from further revisions
        arguments.pytest_arguments = words[end + 1 :]
    try:
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has gone, as `head` does; keep the interpreter from complaining at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return NO_ANSWER
    except (PmuError, OSError) as error:
        _complain(f"pytest-pmu: {error}")
        return NO_ANSWER
    except KeyboardInterrupt:
        return NO_ANSWER
    except Exception:
        # Python's own status for a crash is 1, which would read as a regression.
        import traceback

        _complain(traceback.format_exc().rstrip())
        return NO_ANSWER
    return status
