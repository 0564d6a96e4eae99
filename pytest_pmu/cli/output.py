"""`--format` and `-o`, for every command that prints."""

import argparse
import json
import sys
from pathlib import Path

from pytest_pmu.files import replacing


def add_output_arguments(parser: argparse.ArgumentParser, *more_formats: str) -> None:
    parser.add_argument(
        "--format", choices=["text", "json", *more_formats], default="text", help="default: %(default)s"
    )
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="write to FILE instead")


def emit(arguments: argparse.Namespace, text: str) -> None:
    text = text if text.endswith("\n") else text + "\n"
    if arguments.output is None:
        encoding = sys.stdout.encoding or "utf-8"
        sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
        return
    with replacing(arguments.output) as file:
        file.write(text.encode("utf-8", "backslashreplace"))


def emit_json(arguments: argparse.Namespace, document: object) -> None:
    emit(arguments, json.dumps(document, indent=2, allow_nan=False))
