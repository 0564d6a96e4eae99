"""What every back end offers. A back end only counts; processes, repeats and passes belong to the runner."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

from pytest_pmu.events.event import Event, EventGroup
from pytest_pmu.model import Profile, Reading, ThreadRow

if TYPE_CHECKING:
    from pytest_pmu.backends.valgrind.trampolines import CallTable

Pass = tuple[EventGroup, ...]
"""Events that can be counted in one run, without multiplexing."""

SLOWDOWN = {"valgrind": 100.0, "python": 50.0}
"""How many times slower than natively code may run on a back end."""


@dataclass(frozen=True, slots=True)
class Scope:
    """Whose work is counted."""

    threads: bool = True
    children: bool = True
    pid: int | None = None
    cpus: tuple[int, ...] | None = None
    per_thread: bool = False


class Tally(NamedTuple):
    """What a meter saw between one `begin` and the next `end`, its own cost included."""

    readings: tuple[Reading, ...]
    """One for each event, in the order in which they were named."""
    notes: tuple[str, ...] = ()
    threads: tuple[ThreadRow, ...] = ()
    profile: Profile | None = None
    dumps: tuple[int, ...] = ()
    """Callgrind dumps from which a profile can be made, by the process that read them."""
    call_table: "CallTable | None" = None
    """Which Python calls the dumps' stubs stand for. A later piece's covers the earlier ones."""


def not_counted(backend: str, groups: Pass, reason: str) -> tuple[Reading, ...]:
    events = (event for group in groups for event in group.events)
    return tuple(Reading(e.name, reason=reason, kind=e.kind, unit=e.unit, backend=backend) for e in events)


class Meter(Protocol):
    """Open counters for one pass. Each stretch of work is `prepare`, `begin`, `end`, `collect`.

    The tail of `begin` and the head of `end` are counted with the work, so they must be short and cost
    the same every time: callers measure an empty stretch once and subtract it. Stretches never nest.
    """

    def prepare(self) -> None: ...

    @property
    def begin(self) -> Callable[[], object]: ...

    @property
    def end(self) -> Callable[[], object]: ...

    def collect(self) -> Tally: ...

    def close(self) -> None: ...


class Backend(Protocol):
    @property
    def name(self) -> str: ...

    def why_not(self, event: Event) -> str | None:
        """Why this back end cannot count the event here, with the remedy; None if it can."""

    def passes(self, groups: Sequence[EventGroup], together: Sequence[frozenset[str]]) -> list[Pass]:
        """Split groups into as few passes as fit, keeping each set of names in one pass where it can."""

    def conditions(self) -> Mapping[str, str]:
        """What changes the counts, as the measuring process sees it."""

    def open(self, groups: Pass, scope: Scope) -> Meter:
        """An event that cannot be counted raises nothing: its readings carry the reason."""
