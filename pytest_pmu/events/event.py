"""The types that describe an event once its name has been looked up, and a metric."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pytest_pmu.model import Kind, Reading

EventSource = Literal[
    "hardware",  # a core PMU: generic, cache, raw, sysfs and vendor events
    "software",
    "tracepoint",
    "breakpoint",
    "uncore",  # a PMU with a cpumask, which counts for the whole system
    "device",  # any other PMU that can follow a task, such as msr
    "tool",  # duration_time, user_time, system_time
    "calls",  # calls(symbol)
    "allocator",  # allocations
    "interpreter",  # bytecodes, python-calls
    "heap",  # peak-memory, allocated-bytes
    "process",  # io-bytes, blocked-time
    "simulator",  # estimated-cycles
    "native",  # cpu-time, wall-time, peak-rss, retained-bytes
    "derived",  # first(event), mean(event), gc-instructions: from several runs' counts of another event
]
ONLY_BACKEND: Mapping[str, str] = {"allocator": "valgrind", "simulator": "valgrind", "interpreter": "python"}
"""For the sources that the kernel cannot count: the back end that users are told to look to."""
ONLY_IN_TESTS = ("heap", "process", "native", "derived")
"""The other such sources. They are counted in a measured test, whichever back end is chosen."""


@dataclass(frozen=True, slots=True)
class Encoding:
    """How one PMU is told to count an event."""

    attr: Mapping[str, int] = field(hash=False)
    """perf_event_attr fields by the kernel's names. An absent field is 0."""
    pmu: str = ""
    cpus: tuple[int, ...] = ()
    """An uncore PMU's cpumask, or the CPUs that one kind of core covers."""


@dataclass(frozen=True, slots=True)
class Event:
    source: EventSource
    kind: Kind = "varying"
    generic: str = ""
    """perf's main name for a generic event, without modifiers: "page-faults" for `faults:u`."""
    encodings: tuple[Encoding, ...] = ()
    """Summed into one figure: one for each kind of core, uncore device or matching tracepoint."""
    name: str = ""
    """What it is reported as. Known names are in lower case; modifiers and symbols keep theirs."""
    spec: str = ""
    """Text that parses back to this event, outside its group."""
    modifiers: str = ""
    """As written, the group's included. Without `u`, `k` or `h` the back end picks the privilege levels."""
    unit: str = ""
    scale: float = 1.0
    symbol: str = ""
    """What `calls(…)` holds. Of a derived figure, the event that it comes from."""
    unavailable: str | None = None
    """Why a known name has no encoding on this machine, and the remedy."""


@dataclass(frozen=True, slots=True)
class EventGroup:
    """Events that are scheduled together. An ungrouped event is a group of one."""

    events: tuple[Event, ...]

    @property
    def spec(self) -> str:
        specs = ",".join(event.spec for event in self.events)
        return f"{{{specs}}}" if len(self.events) > 1 else specs


Pass = tuple[EventGroup, ...]
"""Events that can be counted in one run, without multiplexing."""


class Definition(NamedTuple):
    """A metric's name, formula and description, before the names in the formula are looked up."""

    name: str
    formula: str
    description: str = ""
    groups: tuple[str, ...] = ()
    threshold: str = ""
    """A formula that is true when the value deserves attention."""
    scale: float = 1.0
    unit: str = ""
    """`scale` times the value is in this unit."""
    constraint: str = ""
    pmu: str = ""
    """The kind of core or the family of devices that it is about."""
    compat: str = ""
    vendor: bool = False


def not_counted(backend: str, groups: Pass, reason: str) -> tuple[Reading, ...]:
    events = (event for group in groups for event in group.events)
    return tuple(Reading(e.name, reason=reason, kind=e.kind, unit=e.unit, backend=backend) for e in events)
