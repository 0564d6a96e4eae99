"""What `list`, `encode` and `eval` share: the options that look at another machine's events."""

import argparse
from pathlib import Path
from typing import Any

from pytest_pmu.cli.configuration import find_configuration
from pytest_pmu.cli.output import note
from pytest_pmu.errors import PmuError
from pytest_pmu.events.catalog import EventCatalog
from pytest_pmu.metrics.catalog import MetricCatalog


def add_machine_arguments(parser: argparse.ArgumentParser) -> None:
    tables = "a copy of Linux's tools/perf/pmu-events (default: pmu_tables)"
    parser.add_argument("--tables", type=Path, metavar="DIR", help=tables)
    parser.add_argument(
        "--cpuid", metavar="ID", help="another CPU, such as GenuineIntel-6-5E-3 or 0x410fd0c0"
    )
    parser.add_argument("--sysfs", type=Path, metavar="DIR", help="a copy of /sys/bus/event_source/devices")


def accept_words_after_options(parser: argparse.ArgumentParser, destination: str) -> None:
    """Allow positionals after an option, as in `eval IPC --tables DIR a=1`, which argparse refuses."""
    parse = parser.parse_known_args

    def parse_all(*args: Any, **kwargs: Any) -> tuple[argparse.Namespace, list[str]]:
        arguments, rest = parse(*args, **kwargs)
        words = [word for word in rest if not word.startswith("-")]
        setattr(arguments, destination, [*getattr(arguments, destination), *words])
        return arguments, [word for word in rest if word.startswith("-")]

    parser.parse_known_args = parse_all  # type: ignore[assignment]


def catalog_for(arguments: argparse.Namespace) -> MetricCatalog:
    """The events and metrics that the options choose. A wrong folder or CPU is reported at once."""
    configuration = find_configuration()
    tables = arguments.tables or configuration.path("pmu_tables")
    if tables and not arguments.tables and not tables.is_dir():
        raise PmuError(
            f"pmu_tables in {configuration.file} names {tables}, which is no folder. "
            "Correct it, or give --tables."
        )
    catalog = EventCatalog(tables, arguments.cpuid, arguments.sysfs)
    _ = catalog.devices.pmus  # raises for a wrong --sysfs
    if tables and (gap := catalog.vendor.gap):
        compats = {alias.compat for alias in catalog.vendor.events if alias.compat}
        if arguments.cpuid and not any(map(catalog.devices.has_compatible, compats)):
            raise PmuError(gap)
        note(f"{gap} --cpuid chooses another CPU.")
    return MetricCatalog(catalog, configuration.formulas())
