"""`pytest-pmu doctor`: what this machine can count, each claim checked against known work."""

import argparse
import textwrap
from dataclasses import asdict

from pytest_pmu.cli.checkup import Finding, examine
from pytest_pmu.cli.output import (
    add_output_arguments,
    chosen_form,
    emit,
    emit_json,
)
from pytest_pmu.machine import describe_machine

_WIDTH = 100
_WRONG_COUNT = 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_output_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    machine, findings = describe_machine(), examine()
    counting = (f.backend for f in findings if f.event == "instructions" and f.status == "ok")
    default = next(counting, None)
    if chosen_form(arguments) == "json":
        emit_json(
            arguments, {"machine": machine, "default_backend": default, "checks": list(map(asdict, findings))}
        )
    else:
        emit(arguments, "\n".join(_lines(machine, findings, default)))
    return _WRONG_COUNT if any(finding.status == "wrong" for finding in findings) else 0


def _lines(machine: dict[str, object], findings: list[Finding], default: str | None) -> list[str]:
    lines = ["machine", *(f"  {name:22}{value}" for name, value in machine.items())]
    for backend in dict.fromkeys(finding.backend for finding in findings):
        lines += ["", f"{backend} back end"]
        own = [finding for finding in findings if finding.backend == backend]
        lines += [f"  {f.event:22}{f.status:7}{f.detail}" for f in own if f.status != "unavailable"]
        by_reason: dict[str, list[str]] = {}
        for finding in own:
            if finding.status == "unavailable":
                by_reason.setdefault(finding.detail, []).append(finding.event)
        for reason, events in by_reason.items():
            lines += _wrapped(f"{', '.join(events)}: not counted", "  ")
            lines += _wrapped(f"{reason.rstrip('.')}.", "      ")
    if default:
        return [*lines, "", f"Tests that count instructions will use the {default} back end."]
    return [*lines, "", "Instructions cannot be counted here. Take a remedy above, or bound `bytecodes`."]


def _wrapped(text: str, indent: str) -> list[str]:
    return textwrap.wrap(
        text, _WIDTH, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )
