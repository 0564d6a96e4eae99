"""The further runs that find each Python function's share of a measurement, where its rounds could not.

They disturb the interpreter's specialisation for a long time, so they follow all the counted runs.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from pytest_pmu.backends.choice import TRACING_BACKEND, backend_named
from pytest_pmu.measure.aggregate import RECORDED, deciding_round
from pytest_pmu.measure.job import Executor, Job, PassResult, readings_by_region
from pytest_pmu.measure.planned import Figures, PlannedTest
from pytest_pmu.model import Measurement, Note, Profile, Row

# Counting bytecodes gets through about this many of the untraced run's instructions in a second.
_TRACED_INSTRUCTIONS_PER_SECOND = 2e8
_INSTRUCTIONS_PER_BYTECODE = 50
_COST_OF_LINES = 5  # times that of counting bytecodes
_TRACEABLE = ("peak-memory", "allocated-bytes", "syscalls", "io-bytes", "blocked-time")


def profiled(executor: Executor, tests: Sequence[PlannedTest], figures: Figures) -> Figures:
    """The tests' measurements with costs by Python function, or with a note on why they have none."""
    if not tests:
        return {}
    lacking = {test.id: _lacking(test, figures[test.id]) for test in tests}
    passes = _traced(executor, [test for test in tests if lacking[test.id]], figures, "bytecodes")
    add_digests = _digests(executor)

    def completed(measurement: Measurement) -> Measurement:
        if measurement in lacking[measurement.test]:
            measurement = _with_python_costs(measurement, passes[measurement.test])
        return replace(measurement, profiles=tuple(map(add_digests, measurement.profiles)))

    return {test.id: tuple(map(completed, figures[test.id])) for test in tests}


def without_lines(
    tests: Sequence[PlannedTest], figures: Figures, rows: Sequence[Row]
) -> dict[str, list[PlannedTest]]:
    """By extra figure: the tests that fail for it, and whose lines only a further run can find."""
    planned = {test.id: test for test in tests if test.route.isolated}
    found: dict[str, list[PlannedTest]] = {}
    for row in rows:
        if not (row.fails and row.new and row.name in _TRACEABLE and row.test in planned):
            continue
        counted = [each for each in figures[row.test] if each.backend != RECORDED]
        events = {profile.event for each in counted if each.region == row.region for profile in each.profiles}
        is_listed = planned[row.test] in found.get(row.name, ())
        if row.name not in events and all(each.warmup for each in counted) and not is_listed:
            found.setdefault(row.name, []).append(planned[row.test])
    return found


def with_lines_of(name: str, executor: Executor, tests: Sequence[PlannedTest], figures: Figures) -> Figures:
    """If a run fails, the test's failure names what the count of work points to."""
    add_digests = _digests(executor)

    def completed(measurements: Sequence[Measurement], result: PassResult) -> Iterator[Measurement]:
        found = {each.region: deciding_round(each).extra_profiles for each in result.regions}
        for each in measurements:
            if result.failure or each.backend == RECORDED:
                yield each
            else:
                yield replace(each, profiles=(*each.profiles, *map(add_digests, found.get(each.region, ()))))

    passes = _traced(executor, tests, figures, name)
    return {test: tuple(completed(figures[test], result)) for test, result in passes.items()}


def _digests(executor: Executor) -> Callable[[Profile], Profile]:
    """With them, a function that was edited ranks above its neighbours among the culprits."""
    from pytest_pmu.profiles.digests import Digests

    return Digests(executor.root).added_to


def _lacking(test: PlannedTest, measurements: Sequence[Measurement]) -> list[Measurement]:
    """Those that a further run is to give costs by Python function."""
    counted = [each for each in measurements if each.values and each.backend != RECORDED]
    # A region that ran only once must not run again, or cannot.
    if test.route.plan.uses_counters or not all(each.warmup or each.rounds > 1 for each in counted):
        return []
    return [
        each
        for each in counted
        if not backend_named(each.backend).profiles_in_rounds(each)
        and any(r.kind == "exact" and r.value is not None and not r.incidental for r in each.readings)
        and not any(p.event in ("instructions", "bytecodes") and p.samples is None for p in each.profiles)
    ]


def _with_python_costs(measurement: Measurement, result: PassResult) -> Measurement:
    cause = result.error
    if result.failure:
        cause = f"the run that takes them failed ({result.not_counted or result.failure})."
    if cause:
        text = f"there are no costs by Python function: {cause.strip().splitlines()[0][:200]}"
        return replace(measurement, notes=(*measurement.notes, Note("not-profiled", text)))
    found = (deciding_round(each).profile for each in result.regions if each.region == measurement.region)
    return replace(measurement, profiles=(*filter(None, found), *measurement.profiles))


def _traced(
    executor: Executor, tests: Sequence[PlannedTest], figures: Figures, event: str
) -> Mapping[str, PassResult]:
    passes, jobs = {}, []
    for test in tests:
        if _seconds_to_trace(figures[test.id], event) > test.route.plan.repeats.budget:
            passes[test.id] = PassResult(
                error="counting bytecodes would take too long. Raise --pmu-max-time."
            )
        else:
            jobs.append(_tracing_job(test, figures[test.id], event))
    executor.run(jobs, "profiling", lambda job, result: passes.update({job.test: result}))
    return passes


def _seconds_to_trace(measurements: Sequence[Measurement], event: str) -> float:
    instructions = sum(
        each.values.get("instructions") or each.values.get("bytecodes", 0) * _INSTRUCTIONS_PER_BYTECODE
        for each in measurements
    )
    seconds = instructions / _TRACED_INSTRUCTIONS_PER_SECOND
    return seconds if event == "bytecodes" else seconds * _COST_OF_LINES


def _tracing_job(test: PlannedTest, measurements: Sequence[Measurement], event: str) -> Job:
    plan, counted, backend = test.route.plan, test.route.jobs[0], backend_named(TRACING_BACKEND)
    groups, scope = plan.catalog.events.parse(event), replace(plan.scope, children=False)
    earlier = {each.region: (min(each.warmup, backend.warmup), 1) for each in measurements}
    return counted._replace(
        test=test.id,
        backend=backend.name,
        groups=groups,
        derived=(),
        launcher=backend.launcher(groups, scope),
        sample=False,
        scope=scope,
        repeats=counted.repeats._replace(
            warmup=None, rounds=None, earlier=earlier, mean="no", collector="no"
        ),
        profiling="instead of counts",
        known=readings_by_region(measurements),
    )
