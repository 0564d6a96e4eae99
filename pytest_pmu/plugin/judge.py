"""What a test's figures mean for its outcome: its bounds, the gate, and what could not be counted."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from pytest_pmu.model import Measurement, Row
from pytest_pmu.plugin.plan import Plan
from pytest_pmu.plugin.results import Results
from pytest_pmu.plugin.settings import Settings

_NO_REGION = (
    "the test asks for a pmu fixture but measured nothing with it. "
    "Measure a region, or leave the fixture out to measure the whole body."
)
_CACHED = (
    "{} is cached: its steady count is far below its first run's, so the gate would watch a cache hit. "
    "Clear the cache in a fixture or in pmu.run's setup, or give warmup= if the hit is what you mean."
)


@dataclass(frozen=True, slots=True)
class Ruling:
    action: Literal["fail", "skip", "warn"]
    message: str


def rule(
    plan: Plan, results: Results, rows: Sequence[Row], settings: Settings, how_to_accept: Callable[[], str]
) -> Ruling | None:
    """None lets the test pass."""
    judged = _judge_bounds(plan, results)
    failures, gaps = judged["broken"], judged["not-counted"]
    if failing := [row for row in rows if row.fails or (settings.strict and row.verdict == "inconclusive")]:
        from pytest_pmu.report.failure import failure_message

        failures.append(failure_message(failing))
        if any(row.new is not None for row in failing):
            failures.append(how_to_accept())
    if settings.strict:
        failures += (_CACHED.format(m.region or "the body") for m in results.measurements if m.cached)
    if not gaps and (plan.marked or settings.strict):
        gaps = list(_unmeasured(results.measurements, every=settings.strict))
    if failures:
        return Ruling("fail", "\n".join(dict.fromkeys(failures + gaps)))
    return unavailable("\n".join(dict.fromkeys(gaps)), settings) if gaps else None


def broken_bounds(plan: Plan, results: Results) -> list[str]:
    return _judge_bounds(plan, results)["broken"]


def _judge_bounds(plan: Plan, results: Results) -> dict[str, list[str]]:
    messages: dict[str, list[str]] = {"held": [], "broken": [], "not-counted": []}
    for region, readings in results.for_bounds.items():
        for bound in plan.request.bounds:
            judgement = bound.judge(readings)
            messages[judgement.status].append(
                f"in {region!r}: {judgement.message}" if region else judgement.message
            )
    return messages


def unavailable(message: str, settings: Settings, *, cut_short: bool = False) -> Ruling:
    """The ruling on something that the test needs and that was not counted."""
    if settings.disabled:
        return Ruling("skip", message)
    if settings.strict or settings.compare or settings.unavailable == "fail":
        return Ruling("fail", message)
    return Ruling("warn" if settings.unavailable == "warn" and not cut_short else "skip", message)


def _unmeasured(measurements: Sequence[Measurement], *, every: bool) -> Iterator[str]:
    """A test without bounds may lack some of its events, but a region that has none measured nothing."""
    if not measurements:
        yield _NO_REGION
    counted = {each.region for each in measurements if each.capture or _counted_by_name(each)}
    for measurement in measurements:
        if every or measurement.region not in counted:
            for reading in measurement.readings:
                if reading.value is None and not reading.incidental:
                    yield f"{reading.name} was not counted: {reading.reason}"


def _counted_by_name(measurement: Measurement) -> bool:
    return any(reading.value is not None and not reading.incidental for reading in measurement.readings)
