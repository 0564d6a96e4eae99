"""A test that is to be measured, and what comes of its passes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from pytest_pmu.errors import did_you_mean
from pytest_pmu.events.extras import NATIVE
from pytest_pmu.events.generic import EVERY
from pytest_pmu.gate.ruling import Policy, Ruling, judge_bounds, rule, rule_on_stop
from pytest_pmu.measure.aggregate import aggregate
from pytest_pmu.measure.job import Fixtures, PassResult
from pytest_pmu.measure.routing import Route
from pytest_pmu.model import Measurement, Status

Figures = Mapping[str, Sequence[Measurement]]
"""One side's measurements, by test."""

_BOUND_OF_THE_FIRST_RUN = (
    "A bound is checked on the test's first run, which may cost more than the later ones in the table. "
    "To check it on a later one, give the marker warmup=8."
)


class Result(NamedTuple):
    """What measuring a test gave. It does not depend on any baseline."""

    measurements: tuple[Measurement, ...] = ()
    ruling: Ruling | None = None
    """None leaves the test's outcome as pytest found it."""
    reports: Any = None
    status: Status | None = None
    """Like `reports`, that of the first pass."""
    runs_plainly: bool = False
    """pytest is to run the test once more, unmeasured, and report that run instead."""

    @property
    def fails(self) -> bool:
        if self.ruling:
            return self.ruling.action == "fail"
        return self.status is not None and self.status.kind == "failed"


@dataclass(frozen=True, slots=True, eq=False)
class PlannedTest:
    id: str
    route: Route
    policy: Policy
    file: Path
    fixtures: Fixtures | None = None
    parameters: str = ""
    """As in `Measurement`."""
    reruns: int = 0
    """How often another plugin would run it again if it failed."""
    group: str = ""
    """Tests of one group must not run at the same time, as xdist's --dist says."""

    def conclude(self, passes: Sequence[PassResult]) -> Result:
        plan, first = self.route.plan, passes[0]
        result = Result(reports=first.reports, status=first.status)
        if error := next((each.error for each in passes if each.error), None):
            return Result(ruling=Ruling("fail", (error,)), status=first.status)
        if first.not_counted:
            # What ended before that may already have broken a bound. The body as a whole is partial.
            ended = first._replace(regions=tuple(each for each in first.regions if each.region))
            bounds = judge_bounds(plan.request.bounds, aggregate(self.id, self.route, [ended]).for_bounds)
            return result._replace(ruling=rule_on_stop(first.not_counted, bounds, self.policy), status=None)
        if first.failure:
            return result
        if unrecorded := sorted(plan.to_record - first.recorded.keys()):
            advice = did_you_mean(unrecorded[0], [*first.recorded, *(event.name for event in EVERY)])
            cause = (
                f"the marker names {unrecorded[0]!r}, which is no event or metric, and which the test "
                f"did not give to pmu.record.{advice}"
            )
            return result._replace(ruling=Ruling("fail", (cause,)))
        measurements, for_bounds = aggregate(self.id, self.route, passes)
        if self.parameters or plan.evidence:
            measurements = tuple(
                replace(m, parameters=self.parameters, evidence=plan.evidence) for m in measurements
            )
        bounds = judge_bounds(plan.request.bounds, for_bounds)
        counted = (each for each in first.regions if each.backend != NATIVE)
        if bounds.broken and any(r.per_run and r.warmup and not r.warmup_given for r in counted):
            bounds = bounds._replace(broken=(*bounds.broken, _BOUND_OF_THE_FIRST_RUN))
        ruling = rule(measurements, bounds, self.policy, marked=plan.marked)
        return result._replace(measurements=measurements, ruling=ruling)


def figures_in(results: Mapping[str, Result]) -> dict[str, Sequence[Measurement]]:
    return {test: result.measurements for test, result in results.items() if result.measurements}
