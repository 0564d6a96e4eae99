"""Adding the extra figures to the pass that counts a test's work, and keeping them apart from named ones."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from pytest_pmu.backends.choice import TRACING_BACKEND, backend_named
from pytest_pmu.errors import PmuError
from pytest_pmu.events.event import Event, EventGroup
from pytest_pmu.events.extras import BLOCKED, ESTIMATE, GC, PEAK, RETAINED, TOLERANCES, WORK, is_native
from pytest_pmu.events.names import identity
from pytest_pmu.measure.job import Job, Wanted
from pytest_pmu.measure.plan import Plan
from pytest_pmu.model import Note, Reading


class WithExtras(NamedTuple):
    jobs: list[Job]
    names: tuple[str, ...] = ()
    """Of all that are wanted of these jobs, whether this machine can count them or not."""
    native: tuple[str, ...] = ()
    """The names of those that the native check is to take."""


def with_extras(plan: Plan, jobs: Sequence[Job], *, in_turns: bool) -> WithExtras:
    """Each job also gets the derived figures that the test names. `in_turns` is as in `Circumstances`."""
    jobs = [_deriving(job, plan.request.derived, "named") for job in jobs]
    # Where it is counted twice, the figure that is kept is the later one.
    counting = [(at, e) for at, job in enumerate(jobs) for e in _events(job) if identity(e.name) in WORK]
    if not (counting and plan.repeats.steady) or plan.uses_counters:
        return WithExtras(jobs)
    at, work = max(counting, key=lambda each: (each[1].generic == WORK[0], each[0]))
    job, named = jobs[at], {identity(e.name) for each in jobs for e in (*_events(each), *each.derived)}
    native = tuple(filter(is_native, plan.also))
    also = [name for name in plan.also if name not in native]
    if in_turns and plan.also == tuple(TOLERANCES):  # the clock says it better
        also.remove(ESTIMATE)
    specs = (f"{name}({work.spec})" if name in ("first", "mean") else name for name in also)
    wanted = [plan.catalog.events.parse(spec)[0].events[0] for spec in specs]
    wanted = [event for event in dict.fromkeys(wanted) if identity(event.name) not in named]
    assert job.backend
    if job.launcher.why_no_allocator:
        jobs += (_tracing_memory(job, event) for event in wanted if event.generic == PEAK)
    able, launcher = backend_named(job.backend).with_extras(job.groups, job.launcher, wanted)
    # Not exact, so that they ask for no further rounds.
    added = (EventGroup((replace(event, kind="varying"),)) for event in able if event.source != "derived")
    job = job._replace(groups=(*job.groups, *added), launcher=launcher)
    jobs[at] = _deriving(job, [event for event in able if event.source == "derived"], "if free")
    return WithExtras(jobs, tuple(event.name for event in wanted), native)


def _tracing_memory(job: Job, peak: Event) -> Job:
    """A further pass in which tracemalloc stands in for our allocator, or any rise in memory would pass."""
    if job.repeats.exactly_once:
        raise PmuError(
            "memory cannot be gated: it needs a further run, which rounds=1, warmup=0 forbids, or else "
            f"pytest-pmu's allocator, and {job.launcher.why_no_allocator} "
            f"To do without it, leave {PEAK} out of pmu_also, or of the marker's also=."
        )
    groups = (EventGroup((replace(peak, kind="varying"),)),)
    launcher = backend_named(TRACING_BACKEND).launcher(groups, job.scope)
    repeats = job.repeats._replace(mean="no", collector="no")
    further = job._replace(backend=TRACING_BACKEND, groups=groups, launcher=launcher, repeats=repeats)
    return _deriving(further._replace(derived=(), profiling="none"), (), "if free")


def _events(job: Job) -> list[Event]:
    return [event for group in job.groups for event in group.events]


def _deriving(job: Job, derived: Sequence[Event], wanted: Wanted) -> Job:
    """The job with those of the figures whose events it counts, and with the runs that they need."""
    names = {identity(event.name): event.name for event in _events(job)}
    own = [replace(e, symbol=names[identity(e.symbol)]) for e in derived if identity(e.symbol) in names]
    kinds, repeats = {event.generic for event in own}, job.repeats
    if RETAINED in names:
        repeats = repeats._replace(mean="named")  # it takes the same later runs
    if "mean" in kinds and repeats.mean == "no":
        repeats = repeats._replace(mean=wanted)
    if (GC in kinds or PEAK in names) and repeats.collector == "no":
        # Both sides of a comparison need the run. For a bound on the peak, it is no reason to repeat a test.
        repeats = repeats._replace(collector=wanted if GC in kinds or repeats.steady else "if free")
    return job._replace(derived=(*job.derived, *own), repeats=repeats)


def as_extra(reading: Reading) -> Reading:
    """Without what no comparison reads, since a baseline holds several of these for each test."""
    raw = reading.raw if BLOCKED in reading.name or reading.name == PEAK else None
    return reading._replace(
        kind="varying",
        raw=raw,
        rounds=(),
        first=None,
        noise=reading.noise or None,
        incidental=True,
        extra=True,
    )


def note_of_absent(names: Collection[str]) -> Note:
    return Note(
        "extras-not-counted",
        f"not counted here, and so not gated: {', '.join(names)}. "
        "Name one in events= to see why, or leave it out of pmu_also",
    )
