"""Compares two sets of profiles, to find the functions that a change in cost comes from."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from pytest_pmu.events.extras import default_tolerance, is_native
from pytest_pmu.model import Culprit, Frame, Line, Profile, Stack
from pytest_pmu.profiles.extras import completed
from pytest_pmu.profiles.frames import (
    EVALUATORS,
    answering_frame,
    is_interpreter,
    with_python_name,
    working_frame,
)
from pytest_pmu.profiles.functions import Blame, Identity, beyond_sampling_noise, identity, paired
from pytest_pmu.profiles.lines import changed_lines, only_unrun_lines_differ

NATIVE_INSTRUCTIONS = "native instructions"
"""The event of a profile by native function, beside which "instructions" has the same by Python function."""
NO_SYMBOL = "(no symbol)"
STUBS = "(stubs and generated code)"
"""In place of an object, for native code that lies in none."""
ALLOCATOR = "(the allocator)"
"""In place of an object, for malloc and its family."""

_PYTHON_EVENTS = ("bytecodes", "python-calls")
# Shares of the whole change: own code leads from the first, and nothing under the second is listed.
_LEADING_SHARE = 0.1
_LISTED_SHARE = 0.01
_EXPLAINING_SHARE = 0.5
_EXTRA_CULPRITS = 3
# What the compiler and linker put between functions. It grows with any work, and nobody calls it by name.
_GLUE = re.compile(
    r"_*(tls_get_addr|dl_tlsdesc|dl_runtime_resolve|dl_update_slotinfo|errno_location|pthread_getspecific"
    r"|PyThread_tss_get|aarch64_(cas|swp|ld)|x86_(indirect|return)_thunk)"
)


class _Change(NamedTuple):
    culprit: Culprit
    share: float
    edited: bool = False


def culprits(
    base: Sequence[Profile], new: Sequence[Profile], limit: int = 5, *, rising: bool = True
) -> tuple[Culprit, ...]:
    """The functions whose cost rose most (or fell most), the project's own first.

    A project function is charged with the library code that it calls, and an edited function with the
    unedited ones that it calls. Those callees are listed too, so the deltas may overlap.
    """
    earlier = {profile.event: profile for profile in base if not _is_of_extra(profile)}
    pairs = [(_renamed(earlier[each.event]), _renamed(each)) for each in new if each.event in earlier]
    if not pairs:
        return ()
    pairs.sort(key=lambda pair: _precedence(pair[1]))
    changes = _weighed_changes(*pairs[0], rising)
    by_python = (*_PYTHON_EVENTS, *(["instructions"] if pairs[0][1].event == NATIVE_INSTRUCTIONS else []))
    in_python = next((pair for pair in pairs[1:] if pair[1].event in by_python), None)
    if in_python and all(change.culprit.frame.object for change in changes):
        changes = _combined(
            changes, _weighed_changes(*in_python, rising), in_python[1].event == "instructions"
        )
    changes.sort(key=_rank)
    listed = [change for change in changes if change.share >= _least_share(change.culprit.frame)][:limit]
    with_lines = next((pair for pair in pairs if pair[0].lines and pair[1].lines), None)
    return tuple(_with_lines(each, *with_lines) if with_lines else each.culprit for each in listed)


def extra_culprits(
    event: str, base: Sequence[Profile], new: Sequence[Profile], floor: int, *, rising: bool
) -> tuple[Culprit, ...]:
    """The same for an extra figure. Where it has no profile, those of the count of work stand in.

    `floor` is the most that any function can have cost on the cheaper side, if that has no profile.
    """
    if not any(profile.event == event for profile in (new if rising else base)):
        return culprits(base, new, rising=rising)
    before, after = (completed(event, side, floor) for side in (base, new))
    changes = sorted(_weighed_changes(before, after, rising), key=_rank)
    listed = [change for change in changes if change.share >= _LEADING_SHARE][:_EXTRA_CULPRITS]
    return tuple(_with_lines(each, before, after) for each in listed)


def edited_functions(base: Sequence[Profile], new: Sequence[Profile]) -> list[Frame]:
    """Those of the project that ran on both sides, and were edited. An edit that never ran is none."""
    earlier = {profile.event: profile for profile in base}
    edited: dict[Identity, Frame] = {}
    for profile in new:
        if profile.event in earlier:
            edited |= _edited(earlier[profile.event], profile)
    return [edited[key] for key in sorted(edited)]


def _is_of_extra(profile: Profile) -> bool:
    return profile.samples is None and bool(default_tolerance(profile.event))


def _renamed(profile: Profile) -> Profile:
    """Here, so that it holds for every back end and for a baseline that has Cython's own names."""
    if not any(frame.function.startswith("__pyx_") for stack in profile.costs for frame in stack):
        return profile

    def renamed(amounts: Mapping[Stack, int]) -> Counter[Stack]:
        merged: Counter[Stack] = Counter()
        for stack, amount in amounts.items():
            merged[tuple(map(with_python_name, stack))] += amount
        return merged

    return profile._replace(
        costs=renamed(profile.costs), samples=profile.samples and renamed(profile.samples)
    )


def _least_share(frame: Frame) -> float:
    is_glue = frame.object == STUBS or (frame.object and not frame.own and _GLUE.match(frame.function))
    return _EXPLAINING_SHARE if is_glue else _LISTED_SHARE


def _with_lines(change: _Change, base: Profile, new: Profile) -> Culprit:
    culprit = change.culprit
    before, after = _lines_of(culprit.frame, base), _lines_of(culprit.frame, new)
    lines = changed_lines(
        before, after, edited=change.edited, rising=culprit.delta > 0, sampled=is_native(new.event)
    )
    return replace(culprit, lines=lines)


def _lines_of(frame: Frame, profile: Profile) -> list[Line]:
    """A line that ran only in the function's comprehensions or lambdas gets a cost of 1, since it ran."""
    known, prefix = profile.lines or {}, f"{frame.function}.<locals>.<"
    nested = (
        lines for (name, file), lines in known.items() if file == frame.file and name.startswith(prefix)
    )
    ran = {line.number for lines in nested for line in lines}
    own = known.get((frame.function, frame.file), ())
    return [line._replace(inclusive=line.inclusive or int(line.number in ran)) for line in own]


def _precedence(profile: Profile) -> tuple[bool, ...]:
    return profile.event != NATIVE_INSTRUCTIONS, profile.event in _PYTHON_EVENTS, profile.samples is not None


def _combined(native: list[_Change], python: list[_Change], same_cost: bool) -> list[_Change]:
    """Join the two lists. Python functions divide the share that the project's native code leaves.

    With `same_cost` their costs include the native code's, so an edited one keeps its whole share.
    """
    rest = 1 - sum(change.share for change in native if change.culprit.frame.own)
    if same_cost and python:
        greatest = max(abs(change.culprit.delta) for change in python)
        native = [change for change in native if _adds_to_python(change.culprit, greatest)]
    return native + [s if s.edited and same_cost else s._replace(share=s.share * rest) for s in python]


def _adds_to_python(native: Culprit, greatest: int) -> bool:
    """Whether to list a native function too. One of the interpreter's must be specific and costly."""
    frame = native.frame
    if frame.own or not (is_interpreter(frame.object) or frame.object in (STUBS, ALLOCATOR)):
        return abs(native.delta) >= _LISTED_SHARE * greatest
    general = frame.function.startswith((*EVALUATORS, NO_SYMBOL))
    return abs(native.delta) >= _LEADING_SHARE * greatest and not general


def _rank(change: _Change) -> tuple[object, ...]:
    frame = change.culprit.frame
    leads = frame.own and change.share >= _LEADING_SHARE
    # Native code has no digest, so it may have been edited too. It yields to an edit that explains most.
    may_be_edited = leads and (change.edited or bool(frame.object))
    explains = change.edited and change.share >= _EXPLAINING_SHARE
    return not leads, not explains, not may_be_edited, -change.share, not frame.own, identity(frame)


def _weighed_changes(base: Profile, new: Profile, rising: bool) -> list[_Change]:
    answering = _changes(base, new, answering_frame, rising)
    whole = sum(abs(culprit.delta) for culprit in answering)
    if not whole:
        return []
    edited = _edited(base, new)
    own = [culprit for culprit in answering if culprit.frame.own]
    if edited:
        own = [culprit for culprit in own if identity(culprit.frame) not in edited]
        own += _changes_of_edited(base, new, edited, answering, rising)
    others = [culprit for culprit in _changes(base, new, working_frame, rising) if not culprit.frame.own]
    return [_Change(c, min(1.0, abs(c.delta) / whole), identity(c.frame) in edited) for c in own + others]


def _changes(base: Profile, new: Profile, blame: Blame, rising: bool) -> list[Culprit]:
    sampled = base.samples is not None or new.samples is not None
    event = "instructions" if new.event == NATIVE_INSTRUCTIONS else new.event
    found = []
    for before, after in paired(base, new, blame):
        smaller, greater = (before, after) if rising else (after, before)
        # A function that a slimmed profile lacks may have cost as much as its floor.
        unseen = 0 if smaller.cost else (base if rising else new).floor
        change = greater.cost - smaller.cost - unseen
        if change <= 0:
            continue
        samples = before.samples + after.samples
        if not sampled or beyond_sampling_noise(unseen or smaller.cost, greater.cost, samples):
            found.append(Culprit(after.frame, change if rising else -change, event, sampled, bool(unseen)))
    return found


def _edited(base: Profile, new: Profile) -> dict[Identity, Frame]:
    before, after = (
        {identity(frame): frame for stack in side.costs for frame in stack if frame.digest}
        for side in (base, new)
    )
    return {
        key: frame
        for key, frame in after.items()
        if before.get(key, frame).digest != frame.digest
        and not only_unrun_lines_differ(_lines_of(frame, base), _lines_of(frame, new))
    }


def _changes_of_edited(
    base: Profile, new: Profile, edited: dict[Identity, Frame], answering: list[Culprit], rising: bool
) -> list[Culprit]:
    """The change in each edited function and in all that it calls, up to the next edited one."""

    def innermost_edited(stack: Sequence[Frame]) -> Frame | None:
        return next((frame for frame in reversed(stack) if frame.digest and identity(frame) in edited), None)

    if not (base.abridged or new.abridged):
        return _changes(base, new, innermost_edited, rising)
    # One side has lost its callers: a function's change goes to the edited ones above it on the other.
    above: defaultdict[Identity, Counter[Identity]] = defaultdict(Counter)
    for stack, cost in (new if base.abridged else base).costs.items():
        if (caller := innermost_edited(stack)) and (callee := answering_frame(stack)):
            above[identity(callee)][identity(caller)] += cost
    deltas: Counter[Identity] = Counter()
    at_least = set()
    for culprit in (*answering, *_changes(base, new, answering_frame, not rising)):
        callers = above[identity(culprit.frame)]
        delta, total = culprit.delta, callers.total()
        if (delta > 0) == base.abridged:  # it is greater on the side that has its callers
            delta = max(-total, min(delta, total))
        for key, cost in (+callers).items():
            deltas[key] += delta * cost // total
            if culprit.at_least:
                at_least.add(key)
    return [
        Culprit(edited[key], delta, new.event, at_least=key in at_least)
        for key, delta in deltas.items()
        if (delta > 0 if rising else delta < 0)
    ]
