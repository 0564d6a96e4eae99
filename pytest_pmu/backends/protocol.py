"""What every back end offers. A back end only counts; processes, repeats and passes belong to the runner."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from pytest_pmu.backends.checks import Check
from pytest_pmu.events.event import Event, EventGroup, Pass
from pytest_pmu.model import Scope, Tally

SLOWDOWN = {"valgrind": 100.0, "python": 50.0}
"""How many times slower than natively code may run on a back end."""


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

    def checks(self) -> list[Check]:
        """Work of known size, by which `pytest-pmu doctor` tells whether this back end counts correctly."""

    def open(self, groups: Pass, scope: Scope) -> Meter:
        """An event that cannot be counted raises nothing: its readings carry the reason."""
