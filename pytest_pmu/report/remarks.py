"""What a reader must know to trust a figure, said once however many tests it concerns."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

from pytest_pmu.errors import NotCounted
from pytest_pmu.model import Comparison, Measurement, Reading, Row, Session
from pytest_pmu.report.figures import format_share, format_value

_NO_ANSWER = ("not counted", "not comparable", "no longer measurable")
_CACHED = "cached: warm-up erased most of the work, so the figure is of the cheap repeat"
_CACHED_REMEDY = "Clear the cache in a fixture, or give `warmup` if the repeat is what you mean."


@dataclass(frozen=True, slots=True)
class Remark:
    text: str
    labels: tuple[str, ...]
    """The tests and regions that it concerns."""

    def concerning(self, limit: int | None) -> str:
        named = self.labels[:limit]
        rest = len(self.labels) - len(named)
        return ", ".join(named) + (f" and {rest:,} more" if rest else "")


class Labelled(Protocol):
    @property
    def test(self) -> str: ...
    @property
    def region(self) -> str | None: ...


def label(item: Labelled) -> str:
    return f"{item.test} ({item.region})" if item.region else item.test


def marks(measurement: Measurement, reading: Reading) -> list[str]:
    """The few words that go beside a figure wherever it is shown."""
    found = []
    if reading.estimated:
        found.append(f"estimate (ran {format_share(min(reading.ratio, 0.99))})")
    if reading.system_wide:
        found.append("system-wide")
    if measurement.cached and reading.value is not None:
        found.append(
            "cached"
            if reading.first is None
            else f"cached (first {format_value(reading.first, reading.unit)})"
        )
    return found


def remarks_on(measurement: Measurement) -> Iterator[str]:
    uncounted = defaultdict(list)
    # A metric's reason is often one of its events', and a group of metrics would crowd out other notes.
    causes = {str(NotCounted(r.name, r.reason)): r.reason for r in measurement.readings if r.reason}
    for reading in measurement.readings:
        if reading.value is None:
            reason = reading.reason or "no reason was recorded"
            uncounted[causes.get(reason, reason)].append(reading.name)
        elif reading.estimated:
            yield f"{reading.name} is an estimate: it shared a counter, so its count was scaled up"
        if reading.system_wide:
            yield f"{reading.name} is system-wide: it includes other processes' work"
    for reason, names in uncounted.items():
        yield f"not counted: {', '.join(names)}: {reason}"
    if measurement.cached:
        yield f"{_CACHED}. {_CACHED_REMEDY}"
    if measurement.unpinned:
        yield f"unpinned, so counts may move on unchanged code: {', '.join(measurement.unpinned)}"
    yield from (note.text for note in measurement.notes)
    if measurement.capture:
        yield from (note.text for note in measurement.capture.warnings)


def session_remarks(session: Session) -> list[Remark]:
    return _grouped(_of_session(session))


def comparison_remarks(comparison: Comparison) -> list[Remark]:
    now = dict.fromkeys(_of_session(comparison.new))
    compared = {label(row) for row in comparison.rows if row.base is not None and row.new is not None}
    earlier = [
        (f"in the baseline, {text}", where)
        for text, where in _of_session(comparison.base)
        if where in compared and (text, where) not in now
    ]
    return _grouped([*(pair for row in comparison.rows for pair in _of_row(row)), *now, *earlier])


def _of_row(row: Row) -> Iterator[tuple[str, str]]:
    if row.reason:
        prefix = "" if row.new is None else "not comparable: "
        yield f"{prefix}{row.reason}", label(row)
    for note in row.notes:
        yield note.text, label(row)


def _of_session(session: Session) -> Iterator[tuple[str, str]]:
    for measurement in session.measurements:
        for text in remarks_on(measurement):
            yield text, label(measurement)


def _grouped(pairs: Iterable[tuple[str, str]]) -> list[Remark]:
    """A short report cuts off the last, so reasons for a missing answer lead, then the most widespread."""
    labels: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for text, where in pairs:
        labels[text][where] = None
    remarks = [Remark(text, tuple(where)) for text, where in labels.items()]
    return sorted(remarks, key=lambda remark: (not remark.text.startswith(_NO_ANSWER), -len(remark.labels)))
