"""Arithmetic on tallies: the pieces of a region, less the measurement's own cost."""

from collections import Counter
from collections.abc import Mapping, Sequence

from pytest_pmu.counters.own_cost_note import own_cost_notes
from pytest_pmu.model import Number, Profile, Reading, Stack, Tally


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
        dumps=tuple(dump for piece in pieces for dump in piece.dumps),
        call_table=pieces[-1].call_table,
    )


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


def less(tally: Tally, overhead: Mapping[str, Number]) -> Tally:
    if not overhead:
        return tally
    readings = []
    for reading in tally.readings:
        own = overhead.get(reading.name)
        if own and reading.value is not None:
            reading = reading._replace(value=max(reading.value - own, 0))
        readings.append(reading)
    return tally._replace(readings=tuple(readings), notes=tally.notes + own_cost_notes(readings, overhead))
