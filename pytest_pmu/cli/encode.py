"""`pytest-pmu encode`: the perf_event_attr that a spec becomes."""

import argparse
from collections.abc import Sequence
from typing import Any

from pytest_pmu.cli.other_machine import accept_words_after_options, add_machine_arguments, catalog_for
from pytest_pmu.cli.output import add_output_arguments, emit_as_chosen
from pytest_pmu.errors import PmuError, SpecError
from pytest_pmu.events.event import ONLY_BACKEND, ONLY_IN_TESTS, Event, EventGroup
from pytest_pmu.metrics.catalog import MetricCatalog

_OTHER_MACHINE = " For another machine, give --sysfs DIR or --cpuid ID."
_WORDS = ("config", "config1", "config2")
_FLAGS = (
    *("exclude_user", "exclude_kernel", "exclude_hv", "exclude_idle", "exclude_host", "exclude_guest"),
    *("pinned", "exclusive", "precise_ip"),
)
_WITHOUT_ATTR = {
    "tool": "measured without a kernel counter",
    "calls": "an execute breakpoint, placed once the symbol is found",
    **dict.fromkeys(ONLY_IN_TESTS, "measured in a test, without a kernel counter"),
    **{name: f"counted by the {name} back end" for name in ONLY_BACKEND.values()},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("specs", nargs="+", metavar="SPEC", help="events, as for perf stat -e")
    accept_words_after_options(parser, "specs")
    add_machine_arguments(parser)
    add_output_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    catalog = catalog_for(arguments)
    rows: list[dict[str, Any]] = []
    groups = 0
    for group in (group for text in arguments.specs for group in _parse(catalog, text)):
        is_group = len(group.events) > 1
        rows += [row for event in group.events for row in _rows(event, groups if is_group else None)]
        groups += is_group
    emit_as_chosen(arguments, {"events": rows}, map(_line, rows))
    return 0


def _parse(catalog: MetricCatalog, text: str) -> Sequence[EventGroup]:
    try:
        return catalog.events.parse(text)
    except SpecError:
        if catalog.definitions.expand(name := text.strip()):
            raise PmuError(
                f"{name!r} names metrics, not an event. `pytest-pmu list {name}` shows the events in them."
            ) from None
        raise


def _rows(event: Event, group: int | None) -> list[dict[str, Any]]:
    """An event's encodings: one row for each PMU or tracepoint that it sums."""
    if event.unavailable:
        remedy = "" if event.source == "tracepoint" else _OTHER_MACHINE
        raise PmuError(f"{event.name} cannot be encoded: {event.unavailable}.{remedy}")
    source = ONLY_BACKEND.get(event.source, event.source)
    about = {"group": group, "source": source, "scale": event.scale, "unit": event.unit}
    if not event.encodings:
        return [{"name": event.name, "type": None, **dict.fromkeys(_WORDS), **about, "pmu": "", "cpus": []}]
    blank = dict.fromkeys(("type", *_WORDS, *_FLAGS), 0)
    return [
        {"name": event.name, **blank, **each.attr, **about, "pmu": each.pmu, "cpus": list(each.cpus)}
        for each in event.encodings
    ]


def _line(row: dict[str, Any]) -> str:
    if row["type"] is None:
        return f"{row['name']}: {_WITHOUT_ATTR[row['source']]}"
    words = [f"type={row['type']}", f"config={row['config']:#x}"]
    for key, value in row.items():
        if key in ("name", "type", "config", "source") or (key, value) == ("scale", 1.0):
            continue
        if key == "cpus":
            value = ",".join(map(str, value))
        if value or (key == "group" and value is not None):
            words.append(f"{key}={value:#x}" if key.startswith("config") else f"{key}={value}")
    return f"{row['name']}: {' '.join(words)}"
