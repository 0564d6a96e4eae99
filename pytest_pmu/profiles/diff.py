"""Which functions a change in cost belongs to."""

from collections.abc import Sequence
from dataclasses import dataclass

from pytest_pmu.model import Culprit, Profile
from pytest_pmu.profiles.frames import answering_frame, working_frame
from pytest_pmu.profiles.functions import Blame, beyond_sampling_noise, identity, paired

_PYTHON_EVENTS = ("bytecodes", "python-calls")
# Shares of the whole change: own code leads from the first, and nothing under the second is listed.
_LEADING_SHARE = 0.1
_LISTED_SHARE = 0.01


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


def _rank(suspect: _Suspect) -> tuple[bool, float, bool, tuple[str, ...]]:
    frame = suspect.culprit.frame
    leads = frame.own and suspect.share >= _LEADING_SHARE
    return not leads, -suspect.share, not frame.own, identity(frame)


def _suspects(base: Profile, new: Profile, rising: bool) -> list[_Suspect]:
    answering = _changes(base, new, answering_frame, rising)
    whole = sum(abs(culprit.delta) for culprit in answering)
    if not whole:
        return []
    own = [culprit for culprit in answering if culprit.frame.own]
    others = [culprit for culprit in _changes(base, new, working_frame, rising) if not culprit.frame.own]
    return [_Suspect(culprit, min(1.0, abs(culprit.delta) / whole)) for culprit in own + others]


def _changes(base: Profile, new: Profile, blame: Blame, rising: bool) -> list[Culprit]:
    sampled = base.samples is not None or new.samples is not None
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
            found.append(
                Culprit(after.frame, change if rising else -change, new.event, sampled, bool(unseen))
            )
    return found
