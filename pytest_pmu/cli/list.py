"""`pytest-pmu list`: the events and metrics that can be named."""

import argparse
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from pytest_pmu.cli.other_machine import add_machine_arguments, catalog_for
from pytest_pmu.cli.output import add_output_arguments, emit_as_chosen, note
from pytest_pmu.errors import SpecError, did_you_mean
from pytest_pmu.events import generic
from pytest_pmu.events.catalog import EventCatalog
from pytest_pmu.events.devices import belongs_to
from pytest_pmu.events.event import ONLY_BACKEND, Definition
from pytest_pmu.events.names import split_modifiers
from pytest_pmu.metrics.binder import Binder
from pytest_pmu.report.text import clipped

_NAME_WIDTH = 44
_DESCRIPTION_WIDTH = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "pattern",
        nargs="?",
        default="",
        metavar="PATTERN",
        help="part of a name, PMU or metric group, or a wildcard pattern such as 'l2_*miss'",
    )
    add_machine_arguments(parser)
    add_output_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    catalog = catalog_for(arguments)
    pattern = arguments.pattern.strip().lower()
    wildcard = pattern if set(pattern) & set("*?[") else f"*{pattern}*"

    def wanted(*names: str) -> bool:
        return any(fnmatchcase(name.lower(), wildcard) for name in names)

    binder = Binder(catalog.definitions, _as_reported)
    events = [row for row in _events(catalog.events) if wanted(row["name"], row["pmu"])]
    definitions = [each for each in catalog.definitions.every() if wanted(each.name, *each.groups)]
    metrics = [_metric(definition, binder) for definition in definitions]
    if not events and not metrics:
        nearest = did_you_mean(pattern, [*catalog.events.named.names(), *catalog.definitions.names()])
        note(f"no event or metric matches {arguments.pattern!r}.{nearest}")
    lines = (line.rstrip(" ") for line in _lines(events, metrics))
    emit_as_chosen(arguments, {"events": events, "metrics": metrics}, lines)
    return 0


def _events(catalog: EventCatalog) -> list[dict[str, str]]:
    places = {event.name: ONLY_BACKEND.get(event.source, event.source) for event in generic.EVERY}
    rows = dict.fromkeys(places.items(), "")
    rows |= {(alias, places[name]): f"The same as {name}" for alias, name in generic.ALIASES.items()}
    rows["calls(SYMBOL)", "calls"] = (
        "Calls of a native function, as in calls(malloc) or calls(libfoo.so:parse)"
    )
    rows["first(EVENT)", "derived"] = "The count of the first run"
    rows["mean(EVENT)", "derived"] = "The mean count of the later runs"
    pmus = catalog.devices.pmus
    rows |= {(name, pmu.name): "" for pmu in pmus for name in pmu.alias_names}
    core = catalog.devices.cores[0].name if catalog.devices.cores else "cpu"
    for each in catalog.vendor.events:
        # Tables hold the devices of every system-on-chip; only this machine's are of interest.
        if each.compat and catalog.devices.are_known and not any(belongs_to(each, p) for p in pmus):
            continue
        rows[each.name, each.pmu or core] = each.description
    rows.update({(name, "tracepoint"): "" for name in catalog.tracepoints.names()})
    return [{"name": name, "pmu": pmu, "description": text} for (name, pmu), text in rows.items()]


def _metric(definition: Definition, binder: Binder) -> dict[str, Any]:
    try:
        events, problem = binder.metric(definition).events, None
    except SpecError as error:
        events, problem = (), error.problem
    return {
        "name": definition.name,
        "formula": definition.formula,
        "events": list(events),
        "groups": list(definition.groups),
        "threshold": definition.threshold or None,
        "constraint": definition.constraint or None,
        "scale": definition.scale,
        "unit": definition.unit,
        "description": definition.description,
        "problem": problem,
    }


def _as_reported(spec: str) -> str:
    base, modifiers = split_modifiers(spec)
    return base.lower() + spec[len(base) :] if modifiers else spec.lower()


def _lines(events: list[dict[str, str]], metrics: list[dict[str, Any]]) -> Iterator[str]:
    for pmu in dict.fromkeys(row["pmu"] for row in events):
        yield f"{pmu} events"
        yield from (_titled(row) for row in events if row["pmu"] == pmu)
        yield ""
    if metrics:
        yield "metrics"
    for metric in metrics:
        yield _titled(metric)
        yield f"      = {' '.join(metric['formula'].split())}"
        if metric["groups"]:
            yield f"      groups: {', '.join(metric['groups'])}"
        yield from (f"      {key}: {metric[key]}" for key in ("threshold", "problem") if metric[key])


def _titled(row: dict[str, str]) -> str:
    text = clipped(" ".join(row["description"].split()), _DESCRIPTION_WIDTH)
    return f"  {row['name']:<{_NAME_WIDTH}} {text}"
