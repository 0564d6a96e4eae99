"""Which functions a change in cost belongs to."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pytest_pmu.model import Culprit, Frame, Profile
from pytest_pmu.profiles.frames import answering_frame, is_interpreter, working_frame
from pytest_pmu.profiles.functions import Blame, beyond_sampling_noise, identity, paired

NATIVE_INSTRUCTIONS = "native instructions"
"""The event of a profile by native function, beside which "instructions" has the same by Python function."""
EVALUATOR = "_PyEval_EvalFrameDefault"
NO_SYMBOL = "(no symbol)"
STUBS = "(stubs and generated code)"
"""In place of an object, for native code that callgrind places in none."""

_PYTHON_EVENTS = ("bytecodes", "python-calls")
# Shares of the whole change: own code leads from the first, and nothing under the second is listed.
_LEADING_SHARE = 0.1
_LISTED_SHARE = 0.01
_EXPLAINING_SHARE = 0.5

_Function = tuple[str, str, str]


@dataclass(frozen=True, slots=True)
class _Suspect:
    culprit: Culprit
    share: float
    edited: bool = False


def culprits(
    base: Sequence[Profile], new: Sequence[Profile], limit: int = 5, *, rising: bool = True
) -> tuple[Culprit, ...]:
    """The functions whose cost rose most (or fell most), the project's own first.

    An own function answers for the library code that it calls, since that call is what its author can
    change, and an edited one for the unedited ones too. These follow, so the deltas may overlap.
    """
    earlier = {profile.event: profile for profile in base}
    pairs = [(earlier[profile.event], profile) for profile in new if profile.event in earlier]
    if not pairs:
        return ()
    pairs.sort(key=lambda pair: _precedence(pair[1]))
    suspects = _suspects(*pairs[0], rising)
    by_python = (
        (*_PYTHON_EVENTS, "instructions") if pairs[0][1].event == NATIVE_INSTRUCTIONS else _PYTHON_EVENTS
    )
    in_python = next((pair for pair in pairs[1:] if pair[1].event in by_python), None)
    if in_python and not any(not suspect.culprit.frame.object for suspect in suspects):
        suspects = _combined(suspects, _suspects(*in_python, rising), in_python[1].event == "instructions")
    suspects.sort(key=_rank)
    return tuple(suspect.culprit for suspect in suspects if suspect.share >= _LISTED_SHARE)[:limit]


def _precedence(profile: Profile) -> tuple[bool, ...]:
    return profile.event != NATIVE_INSTRUCTIONS, profile.event in _PYTHON_EVENTS, profile.samples is not None


def _combined(native: list[_Suspect], python: list[_Suspect], same_cost: bool) -> list[_Suspect]:
    """Python functions share out what own native code leaves.

    With `same_cost` their costs include the native code's, so an edited one answers for that as well.
    """
    rest = 1 - sum(suspect.share for suspect in native if suspect.culprit.frame.own)
    if same_cost and python:
        greatest = max(abs(suspect.culprit.delta) for suspect in python)
        native = [suspect for suspect in native if _adds_to_python(suspect.culprit, greatest)]
    return native + [s if s.edited and same_cost else replace(s, share=s.share * rest) for s in python]


def _adds_to_python(native: Culprit, greatest: int) -> bool:
    """The interpreter is worth naming only for a particular job that is much of the change."""
    frame = native.frame
    if frame.own or not (is_interpreter(frame.object) or frame.object == STUBS):
        return abs(native.delta) >= _LISTED_SHARE * greatest
    general = frame.function.startswith((EVALUATOR, NO_SYMBOL))
    return abs(native.delta) >= _LEADING_SHARE * greatest and not general


def _rank(suspect: _Suspect) -> tuple[object, ...]:
    frame = suspect.culprit.frame
    leads = frame.own and suspect.share >= _LEADING_SHARE
    # Native code has no digest, so it may have been edited too. It yields to an edit that explains most.
    may_be_edited = leads and (suspect.edited or bool(frame.object))
    explains = suspect.edited and suspect.share >= _EXPLAINING_SHARE
    return not leads, not explains, not may_be_edited, -suspect.share, not frame.own, identity(frame)


def _suspects(base: Profile, new: Profile, rising: bool) -> list[_Suspect]:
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
    return [_Suspect(c, min(1.0, abs(c.delta) / whole), identity(c.frame) in edited) for c in own + others]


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
        if not sampled or beyond_sampling_noise(
            unseen or smaller.cost, greater.cost, before.samples + after.samples
        ):
            found.append(Culprit(after.frame, change if rising else -change, event, sampled, bool(unseen)))
    return found


def _edited(base: Profile, new: Profile) -> dict[_Function, Frame]:
    before, after = (
        {identity(frame): frame for stack in side.costs for frame in stack if frame.digest}
        for side in (base, new)
    )
    return {key: frame for key, frame in after.items() if before.get(key, frame).digest != frame.digest}


def _changes_of_edited(
    base: Profile, new: Profile, edited: dict[_Function, Frame], answering: list[Culprit], rising: bool
) -> list[Culprit]:
    """Each with the change in all that it calls, down to the next edited function."""

    def editor(stack: Sequence[Frame]) -> Frame | None:
        return next((frame for frame in reversed(stack) if frame.digest and identity(frame) in edited), None)

    if not (base.abridged or new.abridged):
        return _changes(base, new, editor, rising)
    # One side has lost its callers: a function's change goes to the edited ones above it on the other.
    above: defaultdict[_Function, Counter[_Function]] = defaultdict(Counter)
    for stack, cost in (new if base.abridged else base).costs.items():
        if (caller := editor(stack)) and (callee := answering_frame(stack)):
            above[identity(callee)][identity(caller)] += cost
    deltas: Counter[_Function] = Counter()
    at_least = set()
    for culprit in (*answering, *_changes(base, new, answering_frame, not rising)):
        callers = above[identity(culprit.frame)]
        grew_on_that_side = (culprit.delta > 0) == base.abridged
        delta = (
            max(-callers.total(), min(culprit.delta, callers.total())) if grew_on_that_side else culprit.delta
        )
        for key, cost in (+callers).items():
            deltas[key] += delta * cost // callers.total()
            if culprit.at_least:
                at_least.add(key)
    return [
        Culprit(edited[key], delta, new.event, at_least=key in at_least)
        for key, delta in deltas.items()
        if (delta > 0 if rising else delta < 0)
    ]
