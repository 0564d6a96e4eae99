"""From a plan to the jobs that carry it out on this machine, and the process that they run in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from pytest_pmu.backends.choice import Assignment, assign, backend_named
from pytest_pmu.events.event import Pass, not_counted
from pytest_pmu.model import Measurement, Reading
from pytest_pmu.plugin.plan import Plan
from pytest_pmu.plugin.runner.job import Job

_FREE = {"perf": "cycles,page-faults,task-clock", "valgrind": "allocations", "python": "python-calls"}
_ONE_RUN = (
    "it does not fit in the one run that rounds=1, warmup=0 allows. Name fewer events, or allow repeats."
)
_OTHER_PASS = (
    "it is counted in a later run of the test, as the events need several. "
    "Put the check in the marker, as a bound: the body can read only the first pass's events."
)
_UNSEEN = (
    "coverage, or whichever tracer is active, did not see the measured lines: they ran once, untraced, as "
    "rounds=1, warmup=0 demands. Trace them in a run with --pmu-disable."
)
_NO_RUN_TO_SAMPLE = "no capture was taken: it needs a run of its own, and rounds=1, warmup=0 allows none."
_DISABLED = "--pmu-disable is given"


@dataclass(frozen=True, slots=True)
class Circumstances:
    """What holds for the whole run."""

    disabled: bool
    debugging: bool
    """The debugger needs pytest's own terminal."""
    traced: bool


@dataclass(frozen=True, slots=True)
class Route:
    plan: Plan
    jobs: tuple[Job, ...]
    uncounted: tuple[Reading, ...]
    incidental: frozenset[str]
    isolated: bool
    notes: tuple[str, ...] = ()
    traced_run: bool = False
    """A tracer sees nothing of the measured runs, so the test runs once more for it."""

    @property
    def single_run(self) -> bool:
        """pytest's own run of the test is all that it takes."""
        return not self.isolated and len(self.jobs) == 1 and self.jobs[0].repeats.body_runs_once

    def jobs_for(self, test: str, baseline: Sequence[Measurement]) -> list[Job]:
        return [
            replace(job, test=test, repeats=replace(job.repeats, earlier=_repeats_of(baseline, job)))
            for job in self.jobs
        ]


def _repeats_of(baseline: Sequence[Measurement], job: Job) -> dict[str | None, tuple[int, int]]:
    return {
        measurement.region: (measurement.warmup, rounds)
        for measurement in baseline
        if measurement.backend == job.backend
        and (rounds := max((len(reading.rounds) for reading in measurement.readings), default=0))
    }


def route(plan: Plan, circumstances: Circumstances, baseline: Sequence[Measurement]) -> Route:
    counted = ((name, measurement.backend) for measurement in baseline for name in measurement.values)
    return _route(plan, circumstances, frozenset(counted))


@lru_cache(maxsize=1024)
def _route(plan: Plan, circumstances: Circumstances, preferred: frozenset[tuple[str, str]]) -> Route:
    template = Job("", scope=plan.scope, repeats=plan.repeats, body=plan.body, formulas=plan.formulas)
    if circumstances.disabled:
        once = replace(plan.repeats, rounds=1, warmup=0, steady=False)
        job = replace(template, repeats=once, body=False, counter_specs=None, idle_because=_DISABLED)
        return Route(plan, (job,), (), frozenset(), isolated=False)
    assignment = _assign(plan, circumstances, dict(preferred))
    passes, uncounted, incidental = list(assignment.passes), list(assignment.uncounted), frozenset[str]()
    if plan.names_nothing and len(passes) == 1:
        passes[0], incidental = _with_free_events(plan, *passes[0])
    notes: tuple[str, ...] = ()
    sample = plan.sample
    if plan.repeats.exactly_once:
        uncounted += [
            reading for name, groups in passes[1:] for reading in not_counted(name, groups, _ONE_RUN)
        ]
        del passes[1:]
        if sample and passes:
            sample, notes = False, (_NO_RUN_TO_SAMPLE,)
    later = [reading for name, groups in passes for reading in not_counted(name, groups, _OTHER_PASS)]
    specs = () if plan.names_nothing else tuple(group.spec for group in plan.request.groups)
    template = replace(template, affinity=plan.affinity, absent=(*later, *uncounted), counter_specs=specs)
    exact = (e.name for group in plan.request.groups for e in group.events if e.kind == "exact")
    template = replace(template, growth_event=next(exact, None))
    jobs = [replace(template, backend=name, groups=groups) for name, groups in passes]
    if sample:
        jobs.append(
            replace(template, backend="perf", sample=sample, repeats=replace(plan.repeats, steady=False))
        )
    # With nothing to count, a child process would only cost time.
    needs_child = any(job.backend == "valgrind" for job in jobs) or (
        (bool(jobs) or plan.uses_counters) and (plan.repeats.steady or circumstances.traced)
    )
    isolated = needs_child and plan.isolate and not circumstances.debugging
    if not jobs:
        repeats = plan.repeats if plan.uses_counters else replace(plan.repeats, rounds=1, warmup=0)
        jobs.append(replace(template, repeats=repeats))
    unseen = circumstances.traced and (isolated or jobs[0].backend is not None)
    if unseen and plan.repeats.exactly_once:
        notes += (_UNSEEN,)
    traced_run = unseen and not plan.repeats.exactly_once
    return Route(plan, tuple(jobs), tuple(uncounted), incidental, isolated, notes, traced_run)


def _assign(plan: Plan, circumstances: Circumstances, preferred: Mapping[str, str]) -> Assignment:
    obstacle = None
    if plan.uses_counters:
        obstacle = "a test that uses pmu_counters never runs under valgrind. Use the pmu fixture instead."
    elif not plan.isolate:
        obstacle = "valgrind needs a process of its own, which isolate=False forbids."
    elif circumstances.debugging:
        obstacle = "valgrind needs a process of its own, which the debugger cannot follow. Leave out --pdb."
    request = plan.request
    return assign(
        request.groups, request.together, choice=plan.backend, preferred=preferred, why_no_valgrind=obstacle
    )


def _with_free_events(plan: Plan, name: str, groups: Pass) -> tuple[tuple[str, Pass], frozenset[str]]:
    """Add what the same run can count at no cost."""
    backend = backend_named(name)
    named = {event.generic for group in groups for event in group.events}
    free = [
        group
        for group in plan.catalog.events.parse(_FREE[name])
        if group.events[0].generic not in named and backend.why_not(group.events[0]) is None
    ]
    passes = backend.passes([*groups, *free], ())
    if len(passes) != 1:
        return (name, groups), frozenset()
    return (name, passes[0]), frozenset(group.events[0].name for group in free)
