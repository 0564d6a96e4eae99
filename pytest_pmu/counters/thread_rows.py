"""Dividing a span's counts among its threads, for `Counts.threads`."""

from collections.abc import Mapping, Sequence

from pytest_pmu.counters.decoder import CounterDecoder, GroupReads, Snapshot, ThreadSnapshot
from pytest_pmu.counters.group import CALLER
from pytest_pmu.counters.layout import Layout
from pytest_pmu.model import Number, Reading, ThreadRow


def thread_rows(
    layout: Layout, before: ThreadSnapshot, after: ThreadSnapshot, totals: Sequence[Reading]
) -> list[ThreadRow]:
    """What no thread's own counters account for gets a row with the id 0."""
    names = dict(after.names)
    values = {tid: _counted(layout, after.alive[tid], reads) for tid, reads in before.alive.items()}
    for tid in sorted(after.ended.keys() - before.ended.keys() - values.keys()):
        values[tid] = _counted(layout, after.ended[tid])
    late = sorted((after.alive.keys() | (after.started - before.started)) - values.keys())
    if len(late) == 1 and after.complete:
        values[late[0]] = _remainder(totals, list(values.values()))
    elif late or not after.complete:
        values |= {tid: _counted(layout, after.alive[tid]) for tid in late if tid in after.alive}
        names[0], values[0] = "not attributed", _remainder(totals, list(values.values()))
    return [ThreadRow(tid, names.get(tid, ""), row) for tid, row in values.items()]


def _counted(layout: Layout, after: GroupReads, before: GroupReads = ()) -> dict[str, Number]:
    """One thread's counts between two reads or, without `before`, since its counters were opened."""
    decoder = CounterDecoder(layout, [(template, CALLER) for template, _ in after])
    new = [read for _, read in after]
    old = [read for _, read in before] or [bytes(len(read)) for read in new]
    readings = decoder.tally(Snapshot(old), Snapshot(new)).readings
    return {reading.name: reading.value for reading in readings if reading.value is not None}


def _remainder(totals: Sequence[Reading], rows: Sequence[Mapping[str, Number]]) -> dict[str, Number]:
    return {
        total.name: max(0, total.value - sum(row.get(total.name, 0) for row in rows))
        for total in totals
        if total.value is not None and any(total.name in row for row in rows)
    }
