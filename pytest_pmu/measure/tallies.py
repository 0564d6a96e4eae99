"""Adding up the pieces of a span."""

from collections import Counter
from collections.abc import Sequence

from pytest_pmu.events.extras import PEAK, RSS
from pytest_pmu.model import Profile, Reading, Stack, Tally

_NESTED = "this back end cannot follow memory through a region that holds another. Measure them apart."


def joined(pieces: Sequence[Tally]) -> Tally:
    if len(pieces) == 1:
        return pieces[0]
    readings = tuple(_sum(column) for column in zip(*(piece.readings for piece in pieces), strict=True))
    readings = tuple(_peak(pieces, at) if r.name in (PEAK, RSS) else r for at, r in enumerate(readings))
    profiles = [piece.profile for piece in pieces if piece.profile]
    costs: Counter[Stack] = sum((Counter(profile.costs) for profile in profiles), Counter())
    return Tally(
        readings,
        notes=tuple(dict.fromkeys(note for piece in pieces for note in piece.notes)),
        profile=Profile(profiles[0].event, costs) if profiles else None,
        raw_profile=tuple(part for piece in pieces for part in piece.raw_profile),
        work=sum(piece.work or 0 for piece in pieces) or None,
        imports=sum(piece.imports for piece in pieces),
        started_processes=any(piece.started_processes for piece in pieces),
        collections=sum(piece.collections for piece in pieces),
    )


def _peak(pieces: Sequence[Tally], at: int) -> Reading:
    peak = held = 0
    for piece in pieces:
        reading = piece.readings[at]
        if reading.value is None or piece.retained is None:
            return reading._replace(value=None, reason=reading.reason or _NESTED)
        peak, held = max(peak, held + int(reading.value)), held + piece.retained
    return reading._replace(value=peak, raw=peak)


def not_counted(tally: Tally, reason: str) -> Tally:
    readings = (each._replace(value=None, raw=None, reason=each.reason or reason) for each in tally.readings)
    return tally._replace(readings=tuple(readings), profile=None)


def _sum(readings: Sequence[Reading]) -> Reading:
    if uncounted := next((reading for reading in readings if reading.value is None), None):
        return uncounted
    return readings[0]._replace(
        value=sum(reading.value or 0 for reading in readings),
        raw=None if readings[0].raw is None else sum(reading.raw or 0 for reading in readings),
        noise=sum(reading.noise or 0 for reading in readings) or None,
        enabled=sum(reading.enabled for reading in readings),
        running=sum(reading.running for reading in readings),
    )
