"""From samples to profiles."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile

from pytest_pmu.abi.records.types import Sample
from pytest_pmu.perfdata.event import CapturedEvent
from pytest_pmu.perfdata.reader import Reader
from pytest_pmu.perfdata.samples import Hit
from pytest_pmu.profiles.frames import EVALUATORS, is_interpreter
from pytest_pmu.profiles.naming import Namer
from pytest_pmu.stacks import Profile, Stack


def profiles_of(
    reader: Reader, hits: Iterable[Hit], namer: Namer, python_stack: Callable[[Sample], Stack] | None = None
) -> list[Profile]:
    """Add samples up into one profile for each event name, in the file's order."""
    # The namer hands out one object for each frame, whose id is much quicker to hash than it is.
    totals: dict[object, tuple[CapturedEvent, Stack, list[int]]] = {}
    for event, places, samples, period, sample in hits:
        stack: Stack = (namer.frame(places[0], reader.header),)
        key: object = (event, id(stack[0]))
        if sample:
            # Code without frame pointers leaves a chain that runs off into data.
            callers = takewhile(lambda place: place.mapping is not None, places[1:])
            stack = (*[namer.frame(place, reader.header) for place in callers][::-1], *stack)
            if python_stack and (in_python := python_stack(sample)):
                stack = in_python + _called_from_python(stack)
            key = (event, *map(id, stack))
        if (entry := totals.get(key)) is None:
            entry = totals[key] = event, stack, [0, 0]
        entry[2][0] += period
        entry[2][1] += samples
    names = {event: event.name for event in reader.header.events}
    rows = ((names[event], stack, cost, samples) for event, stack, (cost, samples) in totals.values())
    return _added_up(names.values(), rows)


def _called_from_python(native: Stack) -> Stack:
    """The native frames that the innermost Python function called.

    A call chain skips the caller of a leaf without a frame pointer, so the evaluator may be missing.
    """
    evaluators = [index for index, frame in enumerate(native) if frame.function.startswith(EVALUATORS)]
    bounds = evaluators or [index for index, frame in enumerate(native) if is_interpreter(frame.object)]
    return (native[bounds[-1] + 1 :] or native[-1:]) if bounds else native


def merged(profiles: Sequence[Profile]) -> list[Profile]:
    """Sampled profiles, added up by event."""
    events = dict.fromkeys(profile.event for profile in profiles)
    rows = ((p.event, s, cost, (p.samples or {}).get(s, 0)) for p in profiles for s, cost in p.costs.items())
    return list(profiles) if len(events) == len(profiles) else _added_up(events, rows)


def _added_up(events: Iterable[str], rows: Iterable[tuple[str, Stack, int, int]]) -> list[Profile]:
    sums = {event: (Counter[Stack](), Counter[Stack]()) for event in events}
    for event, stack, cost, samples in rows:
        sums[event][0][stack] += cost
        sums[event][1][stack] += samples
    return [Profile(event, dict(costs), dict(samples)) for event, (costs, samples) in sums.items()]
