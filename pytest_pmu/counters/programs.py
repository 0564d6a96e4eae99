"""Noticing the programs that measured code executes, into which a breakpoint cannot follow."""

from collections.abc import Iterable
from contextlib import suppress

from pytest_pmu.counters.group import PLACEHOLDER, KernelGroup, Place, difference, pack_group


class ProgramWatch:
    """Measures how long executed programs have run: the time enabled of an event that an exec enables."""

    def __init__(self, places: Iterable[Place], inheritance: Iterable[str]) -> None:
        watch = pack_group([PLACEHOLDER], enable_on_exec=1, **dict.fromkeys(inheritance, 1))
        self._uninherited: list[KernelGroup] = []
        self._watches: list[KernelGroup] = []
        for place in places:
            with suppress(ProcessLookupError):  # a thread that has ended executes nothing
                self._uninherited.append(uninherited_event(place))
                self._watches.append(KernelGroup(watch, *place))

    def time_run(self) -> int:
        return sum(difference(bytes(len(read)), read)[0] for each in self._watches if (read := each.read()))

    def close(self) -> None:
        for group in (*self._watches, *self._uninherited):
            group.close()


def uninherited_event(place: Place) -> KernelGroup:
    """Opens an event that children do not inherit, so that their set of events differs from the parent's.

    The kernel may swap the events of a parent and a child whose sets are equal, and the child's exec would
    then act on the parent's.
    """
    return KernelGroup(pack_group([PLACEHOLDER]), *place)
