"""What a strict gate refuses beside regressions."""

from collections.abc import Iterable, Iterator

from pytest_pmu.model import Measurement, Row

LAZY_RESULT = " returned an iterator, whose later work is not counted. Consume it, as in `lambda: list(…)`."
"""The note on a callable, after its name."""


def lazy_results(measurement: Measurement) -> list[str]:
    return [note.text for note in measurement.notes if note.code == "lazy-result"]


def strict_objections(measurements: Iterable[Measurement], rows: Iterable[Row]) -> Iterator[str]:
    for row in rows:
        if row.verdict == "inconclusive":
            yield f"{row.name} is inconclusive in {_label(row)}"
    for measurement in measurements:
        if measurement.cached:
            yield f"{_label(measurement)} is cached"
        if lazy_results(measurement):
            yield f"an iterator's work was not counted in {_label(measurement)}"
        for reading in measurement.readings:
            if reading.value is None and not reading.incidental:
                yield f"{reading.name} was not counted in {_label(measurement)}"


def _label(subject: Measurement | Row) -> str:
    return f"{subject.test} ({subject.region})" if subject.region else subject.test
