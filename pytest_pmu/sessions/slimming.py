"""Making a measurement small enough for a committed baseline: no capture, and abridged profiles."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

from pytest_pmu.model import Frame, Measurement, Profile, Stack
from pytest_pmu.profiles.frames import answering_frame, working_frame
from pytest_pmu.profiles.functions import Identity, identity

# This many of the project's own functions are kept, and this many others.
_FUNCTIONS_KEPT = 24
# A cheap function may be the one that loops over the costly ones.
_CALLERS_KEPT = 16
_NATIVE_CALLERS = Frame("...", "...")


def slim(measurement: Measurement) -> Measurement:
    return replace(without_capture(measurement), profiles=tuple(map(abridged, measurement.profiles)))


def without_capture(measurement: Measurement) -> Measurement:
    """Drop the capture. Its warnings become notes, since they also apply to the profile."""
    if measurement.capture is None:
        return measurement
    return replace(measurement, capture=None, notes=(*measurement.notes, *measurement.capture.warnings))


def abridged(profile: Profile, like: Profile | None = None) -> Profile:
    """Keep only the frames needed to name culprits. Each function that stays keeps its exact total.

    With `like`, an abridged profile, the same functions stay as there, and any above its floor.
    """
    blamed = [(stack, answering_frame(stack), working_frame(stack)) for stack in profile.costs]
    own, own_floor = _costliest(
        ((frame, profile.costs[stack]) for stack, frame, _ in blamed if frame and frame.own),
        like,
        _main_callers(profile),
    )
    others, other_floor = _costliest(
        ((frame, profile.costs[stack]) for stack, _, frame in blamed if frame and not frame.own), like
    )
    costs: Counter[Stack] = Counter()
    samples: Counter[Stack] = Counter()
    for stack, answering, working in blamed:
        short = tuple(frame for frame in (own.get(answering), others.get(working)) if frame)
        if len(short) == 2 and working_frame(short) != short[1]:
            short = (short[0], _NATIVE_CALLERS, short[1])  # a library called into the interpreter
        if short:
            costs[short] += profile.costs[stack]
            samples[short] += profile.samples.get(stack, 0) if profile.samples else 0
    kept = {(frame.function, frame.file) for frame in own.values()}
    lines = {
        function: tuple(line._replace(text="") for line in lines)
        for function, lines in (profile.lines or {}).items()
        if function in kept
    }
    return Profile(
        profile.event,
        dict(costs.most_common()),
        None if profile.samples is None else dict(samples),
        abridged=True,
        floor=max(profile.floor, own_floor, other_floor),
        lines=lines or None,
    )


def _main_callers(profile: Profile) -> list[Identity]:
    """The project's functions with the highest inclusive cost; all of them if it is already abridged."""
    totals: Counter[Identity] = Counter()
    for stack, cost in profile.costs.items():
        totals.update(dict.fromkeys((identity(frame) for frame in stack if frame.own), cost))
    return [function for function, _ in totals.most_common(None if profile.abridged else _CALLERS_KEPT)]


def _costliest(
    costs: Iterable[tuple[Frame, int]], like: Profile | None, callers: Iterable[Identity] = ()
) -> tuple[dict[Frame | None, Frame], int]:
    """Each kept frame's function, at its costliest line, and the highest cost among those left out."""
    lines: defaultdict[tuple[str, ...], Counter[Frame]] = defaultdict(Counter)
    for frame, cost in costs:
        lines[identity(frame)][frame] += cost
    totals = Counter({function: counter.total() for function, counter in lines.items()})
    if like is None:
        chosen = {function for function, _ in totals.most_common(_FUNCTIONS_KEPT)}
        chosen |= totals.keys() & callers
    else:
        named = {identity(frame) for stack in like.costs for frame in stack}
        chosen = {function for function, total in totals.items() if function in named or total > like.floor}
    kept: dict[Frame | None, Frame] = {}
    for function in chosen:
        kept |= dict.fromkeys(lines[function], lines[function].most_common(1)[0][0])
    return kept, max((totals[function] for function in totals.keys() - chosen), default=0)
