"""The further runs that find each Python function's share of a measurement, where its rounds could not.

They disturb the interpreter's specialisation for a long time, so none ever precedes a counted run in a
process: they come after the last test, or in a worker of their own.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_pmu.backends.choice import assign, backend_named
from pytest_pmu.errors import PmuError
from pytest_pmu.measure.aggregate import RECORDED, deciding_round
from pytest_pmu.measure.job import Executor, Region, RunStopped, readings_by_region
from pytest_pmu.measure.routing import Route
from pytest_pmu.model import Measurement, Note, Row, Tally

if TYPE_CHECKING:
    from pytest_pmu.profiles.digests import Digests

_Measurements = tuple[Measurement, ...]

# Counting bytecodes gets through about this many of the untraced run's instructions in a second.
_TRACED_INSTRUCTIONS_PER_SECOND = 2e8
_INSTRUCTIONS_PER_BYTECODE = 50
_COST_OF_LINES = 5  # times that of counting bytecodes
_TRACEABLE = ("peak-memory", "allocated-bytes", "syscalls", "io-bytes", "blocked-time")


def helps_failure(route: Route, measurements: _Measurements, baseline: Sequence[Measurement]) -> bool:
    """Whether to profile a failing test at once, so that its message can name the function."""
    return route.isolated and any(map(_has_python_costs, baseline)) and bool(lacking(route, measurements))


def with_digests(measurements: _Measurements, root: Path) -> _Measurements:
    """Give the project's own functions a checksum of their source, which shows later that one was edited."""
    return tuple(replace(m, profiles=tuple(map(_digests(root).added_to, m.profiles))) for m in measurements)


def lacking(route: Route, measurements: _Measurements) -> list[Measurement]:
    """Those that a further run is to give costs by Python function."""
    counted = [each for each in measurements if each.values and each.backend != RECORDED]
    # A region that ran only once must not run again, or cannot.
    if route.plan.uses_counters or not all(each.warmup or each.rounds > 1 for each in counted):
        return []
    return [
        each
        for each in counted
        if not backend_named(each.backend).profiles_in_rounds(each)
        and any(r.kind == "exact" and r.value is not None and not r.incidental for r in each.readings)
        and not _has_python_costs(each)
        and not any(note.code == "not-profiled" for note in each.notes)
    ]


def profiled(executor: Executor, route: Route, measurements: _Measurements, layout: int = 0) -> _Measurements:
    """The measurements with costs by Python function, or with a note that says why they have none."""
    if not (wanting := lacking(route, measurements)):
        return measurements
    tallies: dict[Region, Tally] = {}
    notes: tuple[Note, ...] = ()
    try:
        tallies = _traced(executor, route, measurements, layout, "bytecodes")
    except (PmuError, RunStopped) as error:
        cause = str(error.args[0]).strip().partition("\n")[0][:200]
        notes = (Note("not-profiled", f"there are no costs by Python function: {cause}"),)

    def amended(measurement: Measurement) -> Measurement:
        found = [tally.profile] if (tally := tallies.get(measurement.region)) and tally.profile else []
        return replace(measurement, profiles=(*found, *measurement.profiles), notes=measurement.notes + notes)

    return tuple(amended(each) if each in wanting else each for each in measurements)


def extras_without_lines(route: Route, measurements: _Measurements, rows: Sequence[Row]) -> list[str]:
    """The failing figures whose lines a further run can find, where the back end has not found them."""
    if not (route.isolated and all(each.warmup for each in measurements if each.backend != RECORDED)):
        return []
    known = {(each.region, profile.event) for each in measurements for profile in each.profiles}
    failing = (row.name for row in rows if row.fails and row.new and (row.region, row.name) not in known)
    return [name for name in dict.fromkeys(failing) if name in _TRACEABLE]


def with_lines_of(
    name: str, executor: Executor, route: Route, measurements: _Measurements, layout: int
) -> _Measurements:
    try:
        tallies = _traced(executor, route, measurements, layout, name)
    except (PmuError, RunStopped):  # the failure then names what the count of work points to
        return measurements
    found = {region: tally.extra_profiles for region, tally in tallies.items()}
    return tuple(
        each
        if each.backend == RECORDED
        else replace(each, profiles=(*each.profiles, *found.get(each.region, ())))
        for each in measurements
    )


def _has_python_costs(measurement: Measurement) -> bool:
    return any(p.event in ("instructions", "bytecodes") and p.samples is None for p in measurement.profiles)


def _traced(
    executor: Executor, route: Route, measurements: _Measurements, layout: int, event: str
) -> dict[Region, Tally]:
    instructions = sum(
        each.values.get("instructions") or each.values.get("bytecodes", 0) * _INSTRUCTIONS_PER_BYTECODE
        for each in measurements
    )
    if (
        instructions * (1 if event == "bytecodes" else _COST_OF_LINES)
        > route.plan.repeats.budget * _TRACED_INSTRUCTIONS_PER_SECOND
    ):
        raise PmuError("counting bytecodes would take too long. Raise --pmu-max-time.")
    ((backend, _),) = assign(route.plan.catalog.events.parse("bytecodes")).passes
    groups = route.plan.catalog.events.parse(event)
    scope = replace(route.plan.scope, children=False)
    earlier = {m.region: (min(m.warmup, backend_named(backend).warmup), 1) for m in measurements}
    counted = route.jobs[0]
    repeats = counted.repeats._replace(warmup=None, rounds=None, earlier=earlier, mean="no", collector="no")
    job = counted._replace(
        test=measurements[0].test,
        backend=backend,
        groups=groups,
        derived=(),
        launcher=backend_named(backend).launcher(groups, scope),
        sample=False,
        scope=scope,
        layout=layout,
        repeats=repeats,
        profiling="instead of counts",
        known=readings_by_region(measurements),
    )
    result = executor.run(job)
    if result.failure:
        raise PmuError(f"the run that takes them failed ({result.not_counted or result.failure}).")
    return {each.region: deciding_round(each) for each in result.regions}


@cache
def _digests(root: Path) -> "Digests":
    from pytest_pmu.profiles.digests import Digests

    return Digests(root)
