"""From samples to profiles."""

from collections import Counter
from collections.abc import Callable, Iterable
from itertools import takewhile

from pytest_pmu.abi.records.types import Sample
from pytest_pmu.perfdata.event import CapturedEvent
from pytest_pmu.perfdata.reader import Reader
from pytest_pmu.perfdata.samples import Hit
from pytest_pmu.profiles.frames import is_interpreter
from pytest_pmu.profiles.naming import Namer
from pytest_pmu.stacks import Profile, Stack

_EVALUATOR = "_PyEval_EvalFrameDefault"


def profiles_of(
    reader: Reader, hits: Iterable[Hit], namer: Namer, python_stack: Callable[[Sample], Stack] | None = None
) -> list[Profile]:
    """One for each event's name, in the file's order."""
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
    sums: dict[str, tuple[Counter[Stack], Counter[Stack]]] = {
        name: (Counter(), Counter()) for name in names.values()
    }
    for event, stack, (period, samples) in totals.values():
        costs, counts = sums[names[event]]
        costs[stack] += period
        counts[stack] += samples
    return [Profile(name, dict(costs), dict(counts)) for name, (costs, counts) in sums.items()]


def _called_from_python(native: Stack) -> Stack:
    """The frames within the innermost Python function. A chain skips the caller of a frameless leaf, so
    the evaluator may be missing from it."""
    evaluators = [index for index, frame in enumerate(native) if frame.function == _EVALUATOR]
    bounds = evaluators or [index for index, frame in enumerate(native) if is_interpreter(frame.object)]
    return (native[bounds[-1] + 1 :] or native[-1:]) if bounds else native


def merged(profiles: Iterable[Profile]) -> list[Profile]:
    """Sampled profiles, added up by event."""
    by_event: dict[str, list[Profile]] = {}
    for profile in profiles:
        by_event.setdefault(profile.event, []).append(profile)
    return [parts[0] if len(parts) == 1 else _sum(parts) for parts in by_event.values()]


def _sum(parts: list[Profile]) -> Profile:
    costs: Counter[Stack] = Counter()
    samples: Counter[Stack] = Counter()
    for part in parts:
        costs.update(part.costs)
        samples.update(part.samples or {})
    return Profile(parts[0].event, dict(costs), dict(samples))
