"""Which functions a change in cost belongs to."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pytest_pmu.model import Culprit, Frame, Profile, Stack

_Function = tuple[str, str, str]
_Blame = Callable[[Stack], Frame | None]

_PYTHON_EVENTS = ("bytecodes", "python-calls")
# Shares of the whole change: own code leads from the first, and nothing under the second is listed.
_LEADING_SHARE = 0.1
_LISTED_SHARE = 0.01
# A sampled change is believed from this many standard deviations of the sample counts.
_DEVIATIONS = 3


@dataclass(frozen=True, slots=True)
class _Suspect:
    culprit: Culprit
    share: float


def culprits(
    base: Sequence[Profile], new: Sequence[Profile], limit: int = 5, *, rising: bool = True
) -> tuple[Culprit, ...]:
    """The functions whose cost rose most (or fell most), the project's own first.

    An own function answers for the library code that it calls, since that call is what its author can
    change. Library functions follow with their self cost, so the deltas may overlap.
    """
    earlier = {profile.event: profile for profile in base}
    pairs = [(earlier[profile.event], profile) for profile in new if profile.event in earlier]
    if not pairs:
        return ()
    pairs.sort(key=lambda pair: (pair[1].event in _PYTHON_EVENTS, pair[1].samples is not None))
    suspects = _suspects(*pairs[0], rising)
    in_python = next((pair for pair in pairs[1:] if pair[1].event in _PYTHON_EVENTS), None)
    if in_python and not any(not suspect.culprit.frame.object for suspect in suspects):
        # The main profile names no Python function, so bytecodes share out what own native code leaves.
        rest = 1 - sum(suspect.share for suspect in suspects if suspect.culprit.frame.own)
        suspects += [_Suspect(s.culprit, s.share * rest) for s in _suspects(*in_python, rising)]
    suspects.sort(key=_rank)
    return tuple(suspect.culprit for suspect in suspects if suspect.share >= _LISTED_SHARE)[:limit]


def _rank(suspect: _Suspect) -> tuple[bool, float, bool, _Function]:
    frame = suspect.culprit.frame
    leads = frame.own and suspect.share >= _LEADING_SHARE
    return not leads, -suspect.share, not frame.own, _function(frame)


def _suspects(base: Profile, new: Profile, rising: bool) -> list[_Suspect]:
    answering = _changes(base, new, _answering_frame, rising)
    whole = sum(abs(culprit.delta) for culprit in answering)
    if not whole:
        return []
    own = [culprit for culprit in answering if culprit.frame.own]
    others = [culprit for culprit in _changes(base, new, _working_frame, rising) if not culprit.frame.own]
    return [_Suspect(culprit, min(1.0, abs(culprit.delta) / whole)) for culprit in own + others]


def _answering_frame(stack: Stack) -> Frame | None:
    return next((frame for frame in reversed(stack) if frame.own), None) or _working_frame(stack)


def _working_frame(stack: Stack) -> Frame | None:
    """The last frame, except that the interpreter's work is that of the Python function which it runs."""
    for frame in reversed(stack):
        if frame.own or not frame.object.startswith(("python", "libpython")):
            return frame if frame is stack[-1] or not frame.object else stack[-1]
    return stack[-1] if stack else None


def _function(frame: Frame) -> _Function:
    return frame.function, frame.object, frame.file


def _changes(base: Profile, new: Profile, blame: _Blame, rising: bool) -> list[Culprit]:
    (before, samples_before), (after, samples_after) = _totals(base, blame), _totals(new, blame)
    sampled = base.samples is not None or new.samples is not None
    found = []
    for function in before.keys() | after.keys():
        was, now = before[function].total(), after[function].total()
        if now == was or (now > was) != rising:
            continue
        samples = samples_before[function] + samples_after[function]
        if sampled and abs(now - was) < _DEVIATIONS * (now + was) / math.sqrt(samples or 1):
            continue
        ((costliest_line, _),) = (after[function] or before[function]).most_common(1)
        found.append(Culprit(costliest_line, now - was, new.event, sampled))
    return found


def _totals(
    profile: Profile, blame: _Blame
) -> tuple[defaultdict[_Function, Counter[Frame]], Counter[_Function]]:
    costs: defaultdict[_Function, Counter[Frame]] = defaultdict(Counter)
    samples: Counter[_Function] = Counter()
    for stack, cost in profile.costs.items():
        if (frame := blame(stack)) is not None:
            costs[_function(frame)][frame] += cost
            samples[_function(frame)] += profile.samples.get(stack, 0) if profile.samples else 0
    return costs, samples
