"""From a plan to the jobs that carry it out on this machine, and the process that they run in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from operator import itemgetter

from pytest_pmu.backends.choice import KERNEL_BACKEND, Assignment, assign, backend_named
from pytest_pmu.backends.protocol import Launcher, Profiling, Terms
from pytest_pmu.errors import PmuError
from pytest_pmu.events.event import Pass, not_counted
from pytest_pmu.measure.extras import with_extras
from pytest_pmu.measure.job import Job
from pytest_pmu.measure.native_job import native_job
from pytest_pmu.measure.plan import Plan
from pytest_pmu.model import Measurement, Note, Reading

_ONE_RUN = (
    "it does not fit in the one run that rounds=1, warmup=0 allows. Name fewer events, or allow repeats."
)
_OTHER_PASS = (
    "it is counted in a later run of the test, as the events need several. "
    "Put the check in the marker, as a bound: the body can read only the first pass's events."
)
_UNSEEN = Note(
    "untraced",
    "coverage, or whichever tracer is active, did not see the measured lines: they ran once, untraced, as "
    "rounds=1, warmup=0 demands. Trace them in a run with --pmu-disable.",
)
_NO_RUN_TO_SAMPLE = Note(
    "no-capture", "no capture was taken: it needs a run of its own, and rounds=1, warmup=0 allows none."
)


@dataclass(frozen=True, slots=True)
class Circumstances:
    """What bears on a test's route, beside its plan."""

    debugging: bool
    """The debugger needs pytest's own terminal."""
    traced: bool
    in_worker: bool = False
    """The test must run in a worker, whatever it counts and says of `isolate`."""
    in_turns: bool = False
    """The baseline's code is at hand, so the two sides can be timed in turns."""


@dataclass(frozen=True, slots=True)
class Route:
    """A plan, as this machine can carry it out."""

    plan: Plan
    jobs: tuple[Job, ...]
    uncounted: tuple[Reading, ...]
    incidental: frozenset[str]
    """The events that are counted only because they come free."""
    isolated: bool
    """Its jobs run in workers."""
    notes: tuple[Note, ...] = ()
    extras: tuple[str, ...] = ()
    """The names of the extra figures that are wanted."""
    traced_run: bool = False
    """A tracer sees nothing of the measured runs, so the test runs once more for it."""
    native: Job | None = None
    """The job of the native check, which follows the others."""

    @property
    def single_run(self) -> bool:
        """pytest's own run of the test is all that it takes."""
        return not self.isolated and len(self.jobs) == 1 and self.jobs[0].repeats.body_runs_once

    @property
    def in_turns(self) -> bool:
        """Its native check needs both sides."""
        return bool(self.native and self.native.native and self.native.native.in_turns)

    def jobs_for(self, test: str, baseline: Sequence[Measurement]) -> list[Job]:
        return [
            job._replace(test=test, repeats=job.repeats._replace(earlier=_repeats_of(baseline, job)))
            for job in self.jobs
        ]


def _repeats_of(baseline: Sequence[Measurement], job: Job) -> dict[str | None, tuple[int, int]]:
    return {m.region: (m.warmup, m.rounds) for m in baseline if m.backend == job.backend and m.rounds}


def route(plan: Plan, circumstances: Circumstances, baseline: Sequence[Measurement]) -> Route:
    counted = ((name, measurement.backend) for measurement in baseline for name in measurement.values)
    return _route(plan, circumstances, frozenset(counted))


@lru_cache(maxsize=1024)
def _route(plan: Plan, circumstances: Circumstances, preferred: frozenset[tuple[str, str]]) -> Route:
    template = Job("", scope=plan.scope, repeats=plan.repeats, body=plan.body, formulas=plan.formulas)
    assignment = _assign(plan, circumstances, dict(preferred))
    # A skip would pass what the test is there to check. One with `pmu_counters` may not need the default.
    if assignment.faults and not (plan.uses_counters and plan.names_nothing):
        raise PmuError(assignment.faults[0])
    passes, uncounted, incidental = list(assignment.passes), list(assignment.uncounted), frozenset[str]()
    notes = assignment.notes
    sample = plan.sample
    if plan.repeats.exactly_once:
        uncounted += [
            reading for name, groups in passes[1:] for reading in not_counted(name, groups, _ONE_RUN)
        ]
        del passes[1:]
        if sample and passes:
            sample, notes = False, (*notes, _NO_RUN_TO_SAMPLE)
    reasons = {reading.name: reading for reading in uncounted}
    uncounted += [
        reasons[event.symbol]._replace(name=event.name, kind=event.kind)
        for event in plan.request.derived
        if event.symbol in reasons
    ]
    # With nothing to count, a worker would only cost time.
    needs_worker = any(backend_named(name).needs_worker_for(groups) for name, groups in passes) or (
        bool(passes or sample or plan.uses_counters) and (plan.repeats.steady or circumstances.traced)
    )
    isolated = (circumstances.in_worker or (needs_worker and plan.isolate)) and not circumstances.debugging
    runs = _with_launchers(plan, passes, isolated)
    notes += tuple(dict.fromkeys(note for _, _, launcher in runs for note in launcher.notes))
    later = [reading for name, groups, _ in runs for reading in not_counted(name, groups, _OTHER_PASS)]
    if plan.names_nothing and len(runs) == len(assignment.passes) == 1:
        name, groups, launcher = runs[0]
        if reason := launcher.why_no_free_events():
            later[:0] = not_counted(name, plan.catalog.events.parse(backend_named(name).free_events), reason)
        else:
            groups, incidental = _with_free_events(plan, name, groups)
            runs[0] = name, groups, launcher
    specs = () if plan.names_nothing else tuple(group.spec for group in plan.request.groups)
    template = template._replace(affinity=plan.affinity, absent=(*later, *uncounted), counter_specs=specs)
    exact = (e.name for group in plan.request.groups for e in group.events if e.kind == "exact")
    template = template._replace(growth_event=next(exact, None))
    profiling: Profiling = "beside counts" if plan.repeats.steady else "none"
    jobs = [
        template._replace(backend=name, groups=groups, launcher=launcher, profiling=profiling)
        for name, groups, launcher in runs
    ]
    jobs, extras, wanted = with_extras(plan, jobs, in_turns=circumstances.in_turns)
    native = native_job(plan, template, wanted, in_turns=circumstances.in_turns) if isolated else None
    if sample:
        launcher = backend_named(KERNEL_BACKEND).launcher((), plan.scope)
        once = plan.repeats._replace(steady=False)
        jobs.append(template._replace(backend=KERNEL_BACKEND, launcher=launcher, sample=sample, repeats=once))
    if not jobs:
        repeats = plan.repeats if plan.uses_counters else plan.repeats._replace(rounds=1, warmup=0)
        jobs.append(template._replace(repeats=repeats))
    unseen = circumstances.traced and (isolated or jobs[0].backend is not None)
    if unseen and plan.repeats.exactly_once:
        notes += (_UNSEEN,)
    traced_run = unseen and not plan.repeats.exactly_once
    return Route(plan, tuple(jobs), tuple(uncounted), incidental, isolated, notes, extras, traced_run, native)


def _assign(plan: Plan, circumstances: Circumstances, preferred: Mapping[str, str]) -> Assignment:
    obstacle = ""
    if plan.uses_counters:
        obstacle = "a test that uses pmu_counters never runs under {}. Use the pmu fixture instead."
    elif not plan.isolate:
        obstacle = "{} needs a process of its own, which isolate=False forbids."
    elif circumstances.debugging:
        obstacle = "{} needs a process of its own, which the debugger cannot follow. Leave out --pdb."
    groups, together = plan.request.groups, plan.request.together
    return assign(groups, together, choice=plan.backend, preferred=preferred, why_no_worker=obstacle)


def _with_launchers(
    plan: Plan, passes: Sequence[tuple[str, Pass]], isolated: bool
) -> list[tuple[str, Pass, Launcher]]:
    """Each back end chooses its method of counting."""
    # The events of `pmu_counters` could be any.
    pinned = isolated and plan.isolate and plan.repeats.steady and not plan.uses_counters
    terms, runs = Terms(pinned, plan.repeats.exactly_once), []
    for name, own in groupby(passes, key=itemgetter(0)):
        chosen = backend_named(name).with_launchers([groups for _, groups in own], plan.scope, terms)
        runs += [(name, groups, launcher) for groups, launcher in chosen]
    return runs


def _with_free_events(plan: Plan, name: str, groups: Pass) -> tuple[Pass, frozenset[str]]:
    """Add what the same run can count at no cost."""
    backend = backend_named(name)
    named = {event.generic for group in groups for event in group.events}
    free = [
        group
        for group in plan.catalog.events.parse(backend.free_events)
        if group.events[0].generic not in named and backend.why_not(group.events[0]) is None
    ]
    passes = backend.passes([*groups, *free], ())
    if len(passes) != 1:
        return groups, frozenset()
    return passes[0], frozenset(group.events[0].name for group in free)
