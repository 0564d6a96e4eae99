"""What a reader must know to trust a figure, said once however many tests it concerns."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from pytest_pmu.errors import NotCounted
from pytest_pmu.model import Comparison, Measurement, Note, Reading, Row, Session, label
from pytest_pmu.report.figures import format_share, format_value
from pytest_pmu.sessions.ids import readable

_NO_ANSWER = ("not-counted", "not-comparable")
_PROMINENT = ("accepted", "packages-changed", "not-improved", "faster")
_LABELS_NAMED = 2
_CACHED = Note(
    "cached",
    "cached: warm-up erased most of the work, so the figure is of the cheap repeat. "
    "Clear the cache in a fixture, or give `warmup` if the repeat is what you mean.",
)


@dataclass(frozen=True, slots=True)
class Remark:
    """A note, with all that it concerns."""

    code: str
    text: str
    labels: tuple[str, ...]
    """The tests and regions that it concerns."""

    @property
    def is_prominent(self) -> bool:
        """It bears on a verdict, so no report folds it away."""
        return self.code in _PROMINENT

    def concerning(self) -> str:
        named = self.labels[:_LABELS_NAMED]
        rest = len(self.labels) - len(named)
        return ", ".join(map(readable, named)) + (f" and {rest:,} more" if rest else "")


def marks(measurement: Measurement, reading: Reading) -> list[str]:
    """The few words that go beside a figure wherever it is shown."""
    return list(marks_by_code(measurement, reading).values())


def marks_by_code(measurement: Measurement, reading: Reading) -> dict[str, str]:
    found = {}
    if reading.estimated:
        found["estimate"] = f"estimate (ran {format_share(min(reading.ratio, 0.99))})"
    if reading.system_wide:
        found["system-wide"] = "system-wide"
    if measurement.cached and reading.value is not None:
        first = "" if reading.first is None else f" (first {format_value(reading.first, reading.unit)})"
        found["cached"] = f"cached{first}"
    return found


def notes_on(measurement: Measurement) -> Iterator[Note]:
    """Those that it carries, and those that follow from its readings."""
    uncounted = defaultdict(list)
    # A metric's reason is often one of its events', and a group of metrics would crowd out other notes.
    causes = {str(NotCounted(r.name, r.reason)): r.reason for r in measurement.readings if r.reason}
    for reading in measurement.readings:
        if reading.value is None:
            reason = reading.reason or "no reason was recorded"
            uncounted[causes.get(reason, reason)].append(reading.name)
        elif reading.estimated:
            yield Note(
                "estimate", f"{reading.name} is an estimate: it shared a counter, so its count was scaled up"
            )
        if reading.system_wide:
            yield Note("system-wide", f"{reading.name} is system-wide: it includes other processes' work")
    for reason, names in uncounted.items():
        yield Note("not-counted", f"not counted: {', '.join(names)}: {reason}")
    if measurement.cached:
        yield _CACHED
    if unpinned := ", ".join(measurement.unpinned):
        yield Note("unpinned", f"unpinned, so counts may move on unchanged code: {unpinned}")
    yield from measurement.notes
    if measurement.capture:
        yield from measurement.capture.warnings


def session_remarks(session: Session) -> list[Remark]:
    return _grouped(_of_session(session))


def comparison_remarks(comparison: Comparison) -> list[Remark]:
    now = _of_session(comparison.new)
    said = {(note.text, where) for note, where in now}
    compared = {label(row) for row in comparison.rows if row.base is not None and row.new is not None}
    earlier = [
        (Note("baseline", f"in the baseline, {note.text}"), where)
        for note, where in _of_session(comparison.base)
        if where in compared and (note.text, where) not in said
    ]
    return _grouped([*(pair for row in comparison.rows for pair in _of_row(row)), *now, *earlier])


def _of_row(row: Row) -> Iterator[tuple[Note, str]]:
    if row.reason and not row.fails:  # that of a failing row is given with the tests that were not compared
        prefix = "" if row.new is None else "not comparable: "
        yield Note("not-comparable", prefix + row.reason), label(row)
    yield from ((note, label(row)) for note in row.notes if note.code != "not-compared")


def _of_session(session: Session) -> list[tuple[Note, str]]:
    return [
        (note, label(each)) for each in session.measurements if not each.evidence for note in notes_on(each)
    ]


def _grouped(pairs: Iterable[tuple[Note, str]]) -> list[Remark]:
    """A short report cuts off the last, so reasons for a missing answer lead, then the most widespread."""
    labels: defaultdict[Note, dict[str, None]] = defaultdict(dict)
    for note, where in pairs:
        labels[note][where] = None
    remarks = [Remark(*note, tuple(where)) for note, where in labels.items()]
    return sorted(remarks, key=lambda remark: (remark.code not in _NO_ANSWER, -len(remark.labels)))
