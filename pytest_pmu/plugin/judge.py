"""What a test's figures mean for its outcome: its bounds, the gate, and what could not be counted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from pytest_pmu.gate.strict import lazy_results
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
    failures, gaps = _judge_bounds(plan, results)
    if failing := [row for row in rows if row.fails or (settings.strict and row.verdict == "inconclusive")]:
        from pytest_pmu.report.failure import failure_message

        failures.append(failure_message(failing))
        if any(row.new is not None for row in failing):
            failures.append(how_to_accept())
    for each in results.measurements if settings.strict else ():
        if each.cached:
            failures.append(_CACHED.format(each.region or "the body"))
        failures += lazy_results(each)
    if not gaps and (plan.marked or settings.strict):
        gaps = _unmeasured(results.measurements, every=settings.strict)
    if failures:
        return Ruling("fail", "\n".join(dict.fromkeys(failures + gaps)))
    return unavailable("\n".join(dict.fromkeys(gaps)), settings) if gaps else None


def broken_bounds(plan: Plan, results: Results) -> list[str]:
    return _judge_bounds(plan, results)[0]


def _judge_bounds(plan: Plan, results: Results) -> tuple[list[str], list[str]]:
    """The messages of those that are broken, and of those that cannot be judged."""
    messages: dict[str, list[str]] = {"held": [], "broken": [], "not-counted": []}
    for region, readings in results.for_bounds.items():
        for bound in plan.request.bounds:
            judgement = bound.judge(readings)
            messages[judgement.status].append(
                f"in {region!r}: {judgement.message}" if region else judgement.message
            )
    return messages["broken"], messages["not-counted"]


def unavailable(message: str, settings: Settings, *, cut_short: bool = False) -> Ruling:
    """The ruling on something that the test needs and that was not counted."""
    if settings.disabled:
        return Ruling("skip", message)
    if settings.strict or settings.compare or settings.unavailable == "fail":
        return Ruling("fail", message)
    return Ruling("warn" if settings.unavailable == "warn" and not cut_short else "skip", message)


def _unmeasured(measurements: Sequence[Measurement], *, every: bool) -> list[str]:
    """A test without bounds may lack some of its events, but a region that has none measured nothing."""
    if not measurements:
        return [_NO_REGION]
    counted, lacking = set(), []
    for measurement in measurements:
        if measurement.capture:
            counted.add(measurement.region)
        for reading in measurement.readings:
            if reading.incidental:
                continue
            if reading.value is None:
                lacking.append((measurement.region, f"{reading.name} was not counted: {reading.reason}"))
            else:
                counted.add(measurement.region)
    return [message for region, message in lacking if every or region not in counted]
