"""Counts the records and samples of a capture."""

from collections import Counter
from typing import Any

from pytest_pmu.abi.records import kinds
from pytest_pmu.perfdata import features
from pytest_pmu.perfdata.event import CapturedEvent
from pytest_pmu.perfdata.reader import Reader
from pytest_pmu.perfdata.samples import Samples


def statistics(reader: Reader) -> dict[str, Any]:
    """What `capture stats` prints. As in perf, a compressed record counts as well as its contents."""
    walk = Samples(reader)
    samples: Counter[CapturedEvent] = Counter()
    periods: Counter[CapturedEvent] = Counter()
    for hit in walk.by_address(lambda place: 2**64):
        samples[hit.event] += hit.samples
        periods[hit.event] += hit.period
    return {
        "header": {"mode": "pipe" if reader.piped else "file", **reader.header.facts},
        "records": {kinds.name_of(kind): count for kind, count in sorted(reader.counts.items())},
        "total": reader.counts.total(),
        "events": [
            {"name": event.name, "samples": samples[event], "period": periods[event]}
            for event in reader.header.events
        ],
        "lost": walk.lost,
        "throttled": reader.counts[kinds.THROTTLE],
        "unattributed": walk.unattributed,
        "compression": _compression(reader),
    }


def _compression(reader: Reader) -> dict[str, Any] | None:
    stated, seen, wrapping = reader.header.compression, reader.expander, reader.file.expander
    if stated and stated.type != features.ZSTD:
        stated = None
    if stated or seen:
        # A pipe states its ratio before there is one.
        ratio = stated.ratio if stated and (stated.ratio or not seen) else seen and seen.ratio
        return {"type": "zstd", "level": stated.level if stated else None, "ratio": ratio}
    return {"type": wrapping.method, "level": None, "ratio": wrapping.ratio} if wrapping else None
