"""What pytest is told of one test: its bounds, what could not be counted, and the gate's verdict."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from pytest_pmu.gate.judge import strict_objections
from pytest_pmu.model import Measurement, Reading

if TYPE_CHECKING:
    from pytest_pmu.metrics.bound import Bound

_NO_REGION = (
    "the test asks for a pmu fixture but measured nothing with it. "
    "Measure a region, or leave the fixture out to measure the whole body."
)


class Policy(NamedTuple):
    """The settings that bear on a ruling."""

    strict: bool = False
    unavailable: str = "skip"
    """What becomes of a test that needs a figure which cannot be counted: "skip", "warn" or "fail"."""


class Ruling(NamedTuple):
    action: Literal["fail", "skip", "warn"]
    own_causes: tuple[str, ...] = ()
    """Those that hold whatever the baseline, such as a broken bound."""
    gate_causes: tuple[str, ...] = ()
    only_bounds: bool = False
    """It fails for its bounds alone, which an xfail mark may expect."""


class Bounds(NamedTuple):
    """The messages of the bounds that did not hold."""

    broken: tuple[str, ...]
    not_counted: tuple[str, ...]


def judge_bounds(bounds: "Sequence[Bound]", regions: Mapping[str | None, Mapping[str, Reading]]) -> Bounds:
    messages: dict[str, list[str]] = {"held": [], "broken": [], "not-counted": []}
    for region, readings in regions.items():
        for bound in bounds:
            judgement = bound.judge(readings)
            messages[judgement.status].append(
                f"in {region!r}: {judgement.message}" if region else judgement.message
            )
    return Bounds(tuple(messages["broken"]), tuple(messages["not-counted"]))


def rule(
    measurements: Sequence[Measurement], bounds: Bounds, policy: Policy, *, marked: bool
) -> Ruling | None:
    """For a test that ran to its end, whatever the baseline. None lets it pass."""
    gaps = bounds.not_counted
    if not gaps and (marked or policy.strict):
        gaps = _unmeasured(measurements)
    causes = tuple(note.text for note in strict_objections(measurements, ()) if policy.strict)
    if bounds.broken or causes:
        return Ruling("fail", bounds.broken + gaps, causes, only_bounds=not causes)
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
