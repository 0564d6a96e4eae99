"""What pytest is told of one test: its bounds, what could not be counted, and the judge's rules for it."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from pytest_pmu.gate.judge import strict_objections, why_uncompared
from pytest_pmu.metrics.bound import Bound
from pytest_pmu.model import Measurement, Reading, Row, Status

_NO_REGION = (
    "the test asks for a pmu fixture but measured nothing with it. "
    "Measure a region, or leave the fixture out to measure the whole body."
)


class Policy(NamedTuple):
    """The settings that bear on a ruling."""

    tolerances: tuple[str, ...] = ()
    strict: bool = False
    unavailable: str = "skip"
    """What becomes of a test that needs a figure which cannot be counted: "skip", "warn" or "fail"."""


class Ruling(NamedTuple):
    action: Literal["fail", "skip", "warn"]
    own_causes: tuple[str, ...] = ()
    """Those that hold whatever the baseline, such as a broken bound."""
    gate_causes: tuple[str, ...] = ()
    rows: tuple[Row, ...] = ()
    """The rows that fail it, and then any that improved. The judge finds them again in the saved session."""
    only_bounds: bool = False
    """It fails for its bounds alone, which an xfail mark may expect."""


class Bounds(NamedTuple):
    """The messages of the bounds that did not hold."""

    broken: tuple[str, ...]
    not_counted: tuple[str, ...]


def judge_bounds(bounds: Sequence[Bound], regions: Mapping[str | None, Mapping[str, Reading]]) -> Bounds:
    messages: dict[str, list[str]] = {"held": [], "broken": [], "not-counted": []}
    for region, readings in regions.items():
        for bound in bounds:
            judgement = bound.judge(readings)
            messages[judgement.status].append(
                f"in {region!r}: {judgement.message}" if region else judgement.message
            )
    return Bounds(tuple(messages["broken"]), tuple(messages["not-counted"]))


def rule(
    measurements: Sequence[Measurement],
    rows: Sequence[Row],
    bounds: Bounds,
    in_baseline: Status | None,
    policy: Policy,
    *,
    marked: bool,
) -> Ruling | None:
    """For a test that ran to its end. None lets it pass."""
    gaps = bounds.not_counted or (_unmeasured(measurements) if marked or policy.strict else ())
    failing = tuple(row for row in rows if row.fails or (policy.strict and row.verdict == "inconclusive"))
    causes = [note.text for note in strict_objections(measurements, ())] if policy.strict else []
    uncompared = why_uncompared("", [row for row in rows if not row.fails], None, in_baseline, policy.strict)
    if uncompared and uncompared.fails:
        causes.append(f"not compared: {uncompared.cause}")
    if bounds.broken or failing or causes:
        better = tuple(row for row in rows if failing and row.verdict == "improved")
        return Ruling(
            "fail", bounds.broken + gaps, tuple(causes), failing + better, only_bounds=not (failing or causes)
        )
    return Ruling(_if_unavailable(policy), gaps) if gaps else None


def rule_on_stop(reason: str, bounds: Bounds, policy: Policy) -> Ruling:
    """For a test that stopped because it asked for a figure that was not counted. It cannot pass."""
    fails = bounds.broken or _if_unavailable(policy) == "fail"
    return Ruling("fail" if fails else "skip", (*bounds.broken, reason), only_bounds=bool(bounds.broken))


def _if_unavailable(policy: Policy) -> Literal["fail", "skip", "warn"]:
    if policy.strict or policy.unavailable == "fail":
        return "fail"
    return "warn" if policy.unavailable == "warn" else "skip"


def _unmeasured(measurements: Sequence[Measurement]) -> tuple[str, ...]:
    """A test without bounds may lack some of its events, but a region that has none measured nothing."""
    if not measurements:
        return (_NO_REGION,)
    named = [(m.region, reading) for m in measurements for reading in m.readings if not reading.incidental]
    counted = {region for region, reading in named if reading.value is not None}
    counted.update(each.region for each in measurements if each.capture)
    return tuple(f"{r.name} was not counted: {r.reason}" for region, r in named if region not in counted)
