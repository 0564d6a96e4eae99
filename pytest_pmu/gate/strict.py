"""What a strict gate refuses beside regressions."""

from collections.abc import Iterable, Iterator

from pytest_pmu.model import Measurement, Row


def strict_objections(measurements: Iterable[Measurement], rows: Iterable[Row]) -> Iterator[str]:
    for row in rows:
        if row.verdict == "inconclusive":
            yield f"{row.name} is inconclusive in {_label(row)}"
    for measurement in measurements:
        if measurement.cached:
            yield f"{_label(measurement)} is cached"
        for reading in measurement.readings:
            if reading.value is None and not reading.incidental:
                yield f"{reading.name} was not counted in {_label(measurement)}"


def _label(subject: Measurement | Row) -> str:
    return f"{subject.test} ({subject.region})" if subject.region else subject.test
