"""One machine's events, by name."""

import re
from pathlib import Path

from pytest_pmu.errors import SpecError
from pytest_pmu.events.devices import Devices
from pytest_pmu.events.event import EventGroup
from pytest_pmu.events.named import NamedEvents
from pytest_pmu.events.resolver import Resolver
from pytest_pmu.events.syntax import parse_specs
from pytest_pmu.events.sysfs import Pmu
from pytest_pmu.events.tracepoints import Tracepoints
from pytest_pmu.events.vendor.sources import Sources


class EventCatalog:
    """Reads nothing until a name needs it. Generic names never load vendor tables."""

    def __init__(
        self, tables: Path | None = None, cpuid: str | None = None, sysfs: Path | None = None
    ) -> None:
        self._cpuid = cpuid
        self.has_tables = tables is not None
        self.devices = Devices(sysfs, cpuid)
        self.vendor = Sources(self.devices, tables, cpuid)
        self.tracepoints = Tracepoints()
        self.named = NamedEvents(self.devices, self.vendor)
        self._resolver = Resolver(self.devices, self.named, self.tracepoints)
        self._parsed: dict[str, tuple[EventGroup, ...]] = {}

    def parse(self, text: str) -> tuple[EventGroup, ...]:
        """The groups in a list such as "cycles,{branches,branch-misses}:u"."""
        if not isinstance(text, str):
            raise SpecError(f"an event is named by a string, such as 'instructions', not by {text!r:.80}.")
        if text not in self._parsed:
            self._parsed[text] = tuple(
                EventGroup(
                    tuple(
                        self._resolver.resolve(member, group.modifiers, leader=index == 0)
                        for index, member in enumerate(group.members)
                    )
                )
                for group in parse_specs(text)
            )
        return self._parsed[text]

    def pmus(self) -> tuple[Pmu, ...]:
        """Each has `name`, `type`, `cpus`, `cpumask` and `is_core`."""
        return self.devices.pmus

    def is_cpu(self, pattern: str) -> bool:
        """perf's strcmp_cpuid_str()."""
        from pytest_pmu.events.vendor.cpuid import matches, read_cpuid

        try:
            return matches(pattern, self._cpuid or read_cpuid())
        except re.error:
            return False
