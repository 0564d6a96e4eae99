"""`--format` and `-o`, for every command that prints."""

import argparse
import sys
from collections.abc import Iterable
from pathlib import Path

from pytest_pmu.errors import PmuError
from pytest_pmu.files import replacing
from pytest_pmu.report import FORMS
from pytest_pmu.report.text import printable

_SESSION_SUFFIXES = (".pmu", ".jsonl")


def add_output_arguments(parser: argparse.ArgumentParser, *more_formats: str) -> None:
    forms = ["text", "json", *more_formats]
    parser.add_argument("--format", choices=forms, help="default: what the name after -o implies, or text")
    parser.add_argument("-o", "--output", type=_file_or_none, metavar="FILE", help="write to FILE instead")
    parser.set_defaults(forms=forms)


def _file_or_none(text: str) -> Path | None:
    return None if text == "-" else Path(text)


def file_to_write(text: str) -> Path:
    """The argument type of `-o` in commands that write a binary file. It refuses "-"."""
    if text == "-":
        raise argparse.ArgumentTypeError("name a file, or /dev/stdout")
    return Path(text)


def chosen_form(arguments: argparse.Namespace) -> str:
    """The output format: `--format`, or else what the name after `-o` implies."""
    implied = FORMS.get(arguments.output.suffix.lower() if arguments.output else "", "text")
    return arguments.format or (implied if implied in arguments.forms else "text")


def check_output(output: Path | None, inputs: Iterable[Path]) -> None:
    """Refuse an `-o` that would overwrite one of the inputs, or that has a session's suffix."""
    if output is None:
        return
    if output.is_file() and any(path.exists() and output.samefile(path) for path in inputs):
        raise PmuError(f"the output would replace {output}, which is being read. Give -o another name.")
    if output.suffix.lower() in _SESSION_SUFFIXES:
        raise PmuError(
            f"{output} is a session's name, and this command writes no session. Give -o another name. "
            "To copy or convert a session, use `pytest-pmu merge -o`."
        )


def emit(arguments: argparse.Namespace, text: str) -> None:
    text = text if text.endswith("\n") else text + "\n"
    if arguments.output is None:
        encoding = sys.stdout.encoding or "utf-8"
        sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
        return
    with replacing(arguments.output) as file:
        file.write(text.encode("utf-8", "backslashreplace"))


def emit_json(arguments: argparse.Namespace, document: object) -> None:
    import json

    emit(arguments, json.dumps(document, indent=2, allow_nan=False))


def emit_as_chosen(arguments: argparse.Namespace, document: object, lines: Iterable[str]) -> None:
    """Write `document` if JSON was asked for, and otherwise `lines`, with control characters escaped."""
    if chosen_form(arguments) == "json":
        emit_json(arguments, document)
    else:
        emit(arguments, "\n".join(map(printable, lines)))


def note(text: str) -> None:
    print(f"pytest-pmu: {printable(text)}", file=sys.stderr)
