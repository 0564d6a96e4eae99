"""`pytest-pmu doctor`: what this machine can count, checked against work of known size."""

import argparse
import textwrap
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from pytest_pmu.backends.checks import Check, Work
from pytest_pmu.backends.choice import CHOICES, assign, backend_named
from pytest_pmu.backends.protocol import Backend, ProcessContext
from pytest_pmu.cli.output import add_output_arguments, chosen_form, emit, emit_json
from pytest_pmu.counters.known_work import spin
from pytest_pmu.errors import NotCounted, PmuError
from pytest_pmu.events.catalog import EventCatalog
from pytest_pmu.events.event import Pass
from pytest_pmu.machine import describe_machine
from pytest_pmu.measure.estimates import without_estimates
from pytest_pmu.model import Number, Scope

_WARM_UPS = 10  # until the interpreter has specialised the code around the work
_ROUNDS = 5
_WIDTH = 100
_WRONG_COUNT = 2


class CheckResult(NamedTuple):
    """The names of its fields are keys in the JSON output."""

    backend: str
    event: str
    status: Literal["ok", "opens", "noisy", "wrong", "unavailable"]
    """"opens" is for an event that is counted, but for which no work has a known count."""
    detail: str
    expected: Number | None = None
    counted: Number | None = None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_output_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    machine = describe_machine()
    backends = [backend_named(name) for name in CHOICES if name != "auto"]
    results = [_run_check(backend, check) for backend in backends for check in backend.checks()]
    default = _default_backend(results)
    if chosen_form(arguments) == "json":
        checks = [result._asdict() for result in results]
        emit_json(arguments, {"machine": machine, "default_backend": default, "checks": checks})
    else:
        emit(arguments, "\n".join(_lines(machine, results, default)))
    return _WRONG_COUNT if any(result.status == "wrong" for result in results) else 0


def _default_backend(results: list[CheckResult]) -> str | None:
    """The one that `auto` takes for instructions, if it could count them."""
    taken = dict(assign(EventCatalog().parse("instructions")).passes)
    counting = (r.backend for r in results if r.event == "instructions" and r.status != "unavailable")
    return next((name for name in counting if name in taken), None)


def _run_check(backend: Backend, check: Check) -> CheckResult:
    result = partial(CheckResult, backend.name, check.name or check.event)
    groups = EventCatalog().parse(check.event)
    event = groups[0].events[0]
    try:
        if reason := backend.why_not(event):
            is_wrong = backend.fault(event) == "wrong" and check.measure and not check.name
            return result("wrong" if is_wrong else "unavailable", reason)
        if check.measure is None:
            _count(backend, groups, partial(spin, 100_000))
            return result("opens", "it gets a counter; no work has a known count to check it by")
        counted = check.measure(partial(_count, backend, groups))
    except PmuError as error:
        return result("unavailable", error.reason if isinstance(error, NotCounted) else str(error))
    detail = f"{check.what}: expected {check.expected:,}, counted {counted:,}"
    if check.expected * (1 - check.below) <= counted <= check.expected * (1 + check.above):
        return result("ok", detail, check.expected, counted)
    if check.advice:
        return result("noisy", f"{detail}. {check.advice}", check.expected, counted)
    return result("wrong", f"{detail}. Do not gate on it here", check.expected, counted)


def _count(backend: Backend, groups: Pass, work: Work) -> Number:
    """The least count of the one event in `groups` over a few runs of the work."""
    counts = []
    with closing(
        backend.open(groups, Scope(threads=False, children=False), ProcessContext(Path.cwd()))
    ) as meter:
        for _ in range(_WARM_UPS + _ROUNDS):
            meter.prepare()
            meter.begin()
            work()
            meter.end()
            (reading,) = without_estimates(meter.collect()).readings
            if reading.value is None:
                raise NotCounted(reading.name, reading.reason or "")
            counts.append(reading.value)
    return min(counts[_WARM_UPS:])


def _lines(machine: dict[str, object], results: list[CheckResult], default: str | None) -> list[str]:
    lines = ["machine", *(f"  {name:22}{value}" for name, value in machine.items())]
    for backend in dict.fromkeys(result.backend for result in results):
        lines += ["", f"{backend} back end"]
        own = [result for result in results if result.backend == backend]
        lines += [f"  {r.event:22}{r.status:7}{r.detail}" for r in own if r.status != "unavailable"]
        by_reason: dict[str, list[str]] = {}
        for result in own:
            if result.status == "unavailable":
                by_reason.setdefault(result.detail, []).append(result.event)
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
