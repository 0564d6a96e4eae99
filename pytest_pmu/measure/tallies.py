"""Adding up the pieces of a span."""

from collections import Counter
from collections.abc import Sequence

from pytest_pmu.model import Profile, Reading, Stack, Tally


def joined(pieces: Sequence[Tally]) -> Tally:
    if len(pieces) == 1:
        return pieces[0]
    readings = tuple(_sum(column) for column in zip(*(piece.readings for piece in pieces), strict=True))
    profiles = [piece.profile for piece in pieces if piece.profile]
    costs: Counter[Stack] = sum((Counter(profile.costs) for profile in profiles), Counter())
    return Tally(
        readings,
        notes=tuple(dict.fromkeys(note for piece in pieces for note in piece.notes)),
        profile=Profile(profiles[0].event, costs) if profiles else None,
        raw_profile=tuple(part for piece in pieces for part in piece.raw_profile),
        work=sum(piece.work or 0 for piece in pieces) or None,
        imports=sum(piece.imports for piece in pieces),
    )


def not_counted(tally: Tally, reason: str) -> Tally:
    readings = (each._replace(value=None, raw=None, reason=each.reason or reason) for each in tally.readings)
    return tally._replace(readings=tuple(readings), profile=None)


def _sum(readings: Sequence[Reading]) -> Reading:
    if uncounted := next((reading for reading in readings if reading.value is None), None):
        return uncounted
    return readings[0]._replace(
        value=sum(reading.value or 0 for reading in readings),
        raw=sum(reading.raw or 0 for reading in readings),
        noise=sum(reading.noise or 0 for reading in readings) or None,
        enabled=sum(reading.enabled for reading in readings),
        running=sum(reading.running for reading in readings),
    )
