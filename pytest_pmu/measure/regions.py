"""Carrying out a job where the test runs: its body, or the regions that it measures through the fixtures."""

import os
from collections.abc import Awaitable, Callable, Mapping
from functools import cache, partial
from operator import attrgetter
from random import seed as seed_random
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

from pytest_pmu import unpatched
from pytest_pmu.backends.choice import KERNEL_BACKEND, backend_named
from pytest_pmu.backends.protocol import ProcessContext
from pytest_pmu.errors import BadLookup, NotCounted, PmuError
from pytest_pmu.gate.noise import only_round
from pytest_pmu.measure import heap, schedule
from pytest_pmu.measure.aggregate import summarise, with_derived
from pytest_pmu.measure.estimates import without_estimates
from pytest_pmu.measure.job import Job, PassResult, Region, RegionResult, Repeats
from pytest_pmu.measure.meters import Meters
from pytest_pmu.measure.schedule import Kind
from pytest_pmu.measure.spans import Shape, Span
from pytest_pmu.measure.tallies import not_counted
from pytest_pmu.metrics.catalog import MetricCatalog
from pytest_pmu.metrics.counts import Counts
from pytest_pmu.model import Note, Number, Reading, Tally

if TYPE_CHECKING:
    from subprocess import CompletedProcess

_WARMUP_OF_COMMANDS = 2  # each is a new process, so there are only the system's caches to fill
_RESULTS_OF_POOLS = frozenset(
    {("concurrent.futures._base", "Future"), ("multiprocessing.pool", "ApplyResult")}
)
_ALL_NATIVE = (
    "the callable ran no bytecode, so the python back end sees none of its work. "
    "For native code, count instructions instead."
)
_full_name = attrgetter("__module__", "__name__")


class FirstCall(NamedTuple):
    name: str
    region: str
    span: Span
    started: tuple[float, float]
    nested: bool
    """It is inside another region, and so is the only call."""


class Regions:
    def __init__(
        self, job: Job, context: ProcessContext, catalog: MetricCatalog, on_run: Callable[[], object] = tuple
    ) -> None:
        """`on_run` is called before each repeat, of the test or of a callable."""
        self.job = job
        self.catalog = catalog.extended(job.formulas)
        self.meters = Meters(job, context, self.catalog)
        self.body_finished = False
        self.not_counted: str | None = None
        """Why the test stopped, if it asked for a figure that was not counted."""
        self.latest: Counts | None = None
        self.unawaited: dict[str, Callable[[], object]] = {}
        """The regions whose coroutine the test has yet to await, and how to close each."""
        self.context, self._on_run = context, on_run
        self._results: dict[Region, RegionResult] = {}
        self._notes: list[Note] = []
        self._recorded: dict[str, tuple[Number, Number]] = {}
        self._held: list[object] = []
        self._only_commands = True
        # Of the run of the test that is under way:
        self._phase: Literal["first", "warmup", "round"] = "first"
        self._round = 0
        self._names: dict[str, int] = {}
        self._tallies: dict[Region, Tally] = {}
        self._body: Span | None = None
        if job.backend:
            _conditions_of(job.backend)  # now, before a fixture can patch what they are read from

    @property
    def in_first_run(self) -> bool:
        return self._phase == "first"

    def calibrate(self) -> None:
        """Do now what the first region of any job like this one would, so that forks need not each do it."""
        for shape in get_args(Shape) if self.job.backend and not self.job.sample else ():
            with self.meters.span(None, shape, count=True):
                pass
        self.body_finished = True
        self.finish()

    def body(self, shape: Shape) -> Span | None:
        """The span for the test's body, unless the test is known to measure regions instead."""
        if not self.job.body or self._names or self._results.keys() - {None}:
            return None
        self._before_body()
        self._body = self._span(None, shape)
        return self._body

    def block(self, name: str) -> Span:
        region = self._claim(name)
        self.latest = counts = Counts(
            lambda: self._readings(region, span.tally, ended=span.ended), self.catalog
        )
        span = self._span(region, "block", counts)
        return span

    def add_counters(self, tally: Tally) -> None:
        """Keep what a `Counters` of the test's own has read."""
        self._only_commands = False
        self._add(self._claim("counters"), without_estimates(tally), own_events=True)

    def record(self, name: str, value: Number) -> None:
        self.meters.check_open()
        first = value if self.in_first_run else self._recorded.get(name, (value,))[0]
        self._recorded[name] = first, value

    def command(
        self, name: str, argv: Any, options: Mapping[str, Any], run: Callable[..., Any] | None = None
    ) -> "CompletedProcess[Any]":
        """`run` takes the place of `Meters.run_command`."""
        region, run = self._claim(name), run or self.meters.run_command
        completed: CompletedProcess[Any]
        if options.get("env") is None:
            if self._round > 0 and self.job.repeats.steady:
                # The size of its environment moves a program's stack and heap, as shifting does for ours.
                padding = "x" * ((self._round - 1) * 1336 % 4096)
                options = {**options, "env": {**os.environ, "PYTEST_PMU_ROUND": padding}}
            elif os.environ is not unpatched.os.environ:  # the test has replaced it
                options = {**options, "env": os.environ}
        completed, tally = run(region, argv, options, count=self._phase != "warmup")
        if tally:
            self._add(region, tally)
        self.latest = Counts(partial(self._readings, region, tally), self.catalog)
        return completed

    def first_call(self, name: str) -> FirstCall:
        """Begin a region that repeats a callable. The caller enters the span, then awaits `repeat_call`."""
        region, nested, started = self._claim(name), self.meters.inside_span, schedule.clocks()
        if nested:  # repeats would be charged to the outer region
            return FirstCall(name, region, self._span(region, "call"), started, nested)
        span = self.meters.span(region, "call", count=self._phase == "first")

        def keep() -> None:  # a test may expect an exception, and its bounds still apply
            if span.tally:
                self._results[region] = RegionResult(region, self.job.backend, span.tally, per_run=False)

        span.on_end = keep
        return FirstCall(name, region, span, started, nested)

    async def repeat_call(
        self,
        first: FirstCall,
        result: object,
        shape: Shape,
        call: Callable[[Span], Awaitable[str | None]],
        repeats: Repeats,
    ) -> None:
        """Warm up and take rounds. `call` makes one call in the span, and says why if that failed."""
        __tracebackhide__ = True
        region, tally = first.region, first.span.tally
        self._check_result(first.name, region, result)

        async def call_again(kind: Kind, round_number: int) -> Mapping[Region, Tally] | str:
            span = self.meters.span(region, shape, count=kind is not Kind.UNCOUNTED)
            return await call(span) or ({region: span.tally} if span.tally else {})

        if tally and self.job.backend and not first.nested:
            usual = backend_named(self.job.backend).warmup, schedule.ROUNDS
            await self._repeat({region: tally}, first.started, call_again, repeats, usual)
        self.latest = Counts(partial(self._readings, region, tally if first.nested else None), self.catalog)

    def discard(self, region: str) -> None:
        """Drop a count that is not that of the region's whole work."""
        self._results.pop(region, None)

    def run_test(
        self, first_run: Callable[[], str | None], run_again: Callable[[], str | None]
    ) -> str | None:
        """Run the whole test as often as its regions need. A run gives None, or why it did not pass."""

        async def repeat_test(kind: Kind, round_number: int) -> Mapping[Region, Tally] | str:
            self._begin_test_run(kind, round_number)
            return run_again() or self._tallies

        started = schedule.clocks()
        self._before_run(0)
        if (failure := first_run()) or not self.body_finished:
            return failure or "it did not finish"
        if first := self._first_tallies_of_test():
            backend = backend_named(self.job.backend or KERNEL_BACKEND)
            usual = _WARMUP_OF_COMMANDS if self._only_commands else backend.warmup, schedule.ROUNDS
            repeats = self.job.repeats
            usual = usual if repeats.warms_up else (0, 1)
            schedule.without_loop(self._repeat(first, started, repeat_test, repeats, usual))
            self.body_finished, self.not_counted = True, None  # a repeat's failure is only a note
        return None

    def finish(self, failure: str | None = None) -> PassResult:
        """Close the meters, and give all that was counted."""
        if self.body_finished and self.meters.inside_span and not self.job.idle_because:
            self.not_counted = "a region was not counted: it was still open when the test ended. Close it."
        try:
            for region, sampler in self.meters.samplers.items():
                if region in self._results and self.body_finished:
                    self._results[region] = self._results[region]._replace(rounds=(sampler.finish(),))
        finally:
            self.meters.close()
            self._held.clear()
        results = tuple(map(_unless_all_native, self._results.values()))
        conditions = {
            name: {**_conditions_of(name), **backend_named(name).method(self.job.groups, self.context)}
            for name in {each.backend for each in results if each.backend}
        }
        failure = failure or (None if self.body_finished else "it did not finish")
        unpinned = self.context.unpinned
        notes = tuple(self._notes)
        return PassResult(
            results, failure, self.not_counted, notes, conditions, unpinned, recorded=self._recorded
        )

    async def _repeat(
        self,
        first: Mapping[Region, Tally],
        started: tuple[float, float],
        run_again: Callable[[Kind, int], Awaitable[Mapping[Region, Tally] | str]],
        repeats: Repeats,
        usual: tuple[int, int],
    ) -> None:
        backend = backend_named(self.job.backend or KERNEL_BACKEND)

        def ended(tallies: Mapping[Region, Tally], started: tuple[float, float]) -> schedule.Run:
            wall, cpu = map(float.__sub__, schedule.clocks(), started)
            cost = schedule.cost_of(tallies.values(), backend, wall, cpu)
            may_shorten = repeats.steady and (repeats.warmup, repeats.rounds, len(tallies)) == (None, None, 1)
            if may_shorten and backend.warms_itself(*tallies.values()):
                return schedule.Run(tallies, cost, warms_itself=backend.end_warmup())
            return schedule.Run(tallies, cost)

        latest = first

        async def run(kind: Kind, round_number: int) -> schedule.Run:
            nonlocal latest
            self._before_run(round_number)
            started = schedule.clocks()
            if kind is Kind.COLLECTING:
                explicit = any(tally.collections for tally in latest.values())
                self.meters.collector = "on, for the whole heap" if explicit else "on"
            try:
                tallies = await run_again(kind, round_number)
            finally:
                self.meters.collector = "off"
            if isinstance(tallies, str):
                raise schedule.RepeatFailed(tallies)
            latest = tallies or latest
            return ended(tallies, started)

        made = await schedule.repeat(ended(first, started), run, repeats, usual)
        for region in first:
            self._results[region] = self._results[region]._replace(
                rounds=tuple(run.tallies[region] for run in made.rounds if region in run.tallies),
                warmup=made.warmup,
                warmup_given=repeats.warmup is not None and not repeats.from_suite,
                notes=made.notes,
                later=tuple(run.tallies[region] for run in made.later if region in run.tallies),
                collecting=made.collecting and made.collecting.tallies.get(region),
            )

    def _first_tallies_of_test(self) -> dict[Region, Tally]:
        """Of the regions that run once in each run of the test."""
        return {region: each.first for region, each in self._results.items() if each.per_run and each.backend}

    def _begin_test_run(self, kind: Kind, round_number: int) -> None:
        self._phase = "warmup" if kind is Kind.UNCOUNTED else "round"
        self._round = round_number
        self._names, self._tallies = {}, {}

    def _before_body(self) -> None:
        """For a subclass."""

    def _before_run(self, round_number: int) -> None:
        self._on_run()
        if self.job.repeats.steady:
            if self.context.folder:  # a worker exists only to measure, so its state is ours to pin
                seed_random(0)
            if round_number > 1:
                self._held.append(heap.shifted(round_number))

    def _claim(self, name: str) -> str:
        """A name that no other region of this run has. From here on the body as a whole is not measured."""
        if self._body:
            body, self._body = self._body, None
            body.abandon()
        self._names[name] = self._names.get(name, 0) + 1
        return name if self._names[name] == 1 else self._claim(f"{name}#{self._names[name]}")

    def _add(self, region: Region, tally: Tally, *, own_events: bool = False) -> None:
        """Keep the tally of a region that runs once in each run of the test."""
        if self._phase == "first":
            backend = KERNEL_BACKEND if own_events else self.job.backend
            self._results[region] = RegionResult(region, backend, tally, own_events=own_events)
        elif self._phase == "round":
            self._tallies[region] = tally

    def _check_result(self, name: str, region: str, result: Any) -> None:
        """An outer region may be counting, so the usual case calls no code from outside this package."""
        kind = type(result)
        if remedy := _how_to_wait(result[0] if kind in (list, tuple) and result else result):
            self.discard(region)
            raise PmuError(f"{name} returned before its work was done, so that cannot be counted. {remedy}")
        if hasattr(kind, "__next__") or hasattr(kind, "__anext__"):
            text = (
                "returned an iterator, whose later work is not counted. Consume it, as in `lambda: list(…)`."
            )
            self._notes.append(Note("lazy-result", f"{name} {text}"))

    def _span(self, region: Region, shape: Shape, value: object = None) -> Span:
        self._only_commands = False
        span = self.meters.span(region, shape, count=self._phase != "warmup", value=value)

        def keep() -> None:
            if region is None:
                self._body = None
            if span.tally:
                self._add(region, span.tally)

        span.on_end = keep
        return span

    def _readings(self, region: Region, tally: Tally | None, *, ended: bool = True) -> list[Reading]:
        """What the test sees: this run's tally, or else the figures so far, over those of other passes."""
        if self.job.idle_because:
            raise NotCounted("the region", self.job.idle_because)
        if not ended:
            raise BadLookup("the region", "it has not ended. Read its counts after the `with` block.")
        readings = {reading.name: reading for reading in (*self.job.absent, *self.job.known.get(region, ()))}
        if tally:
            readings.update((reading.name, only_round(reading)) for reading in tally.readings)
        elif result := self._results.get(region):
            result = _unless_all_native(result)
            readings.update((reading.name, reading) for reading in summarise(result, gauge=False))
        if self.job.derived and (result := self._results.get(region)):
            figures = with_derived(self.job.derived, _unless_all_native(result), gauge=False)
            readings.update((each.name, each) for each in figures if not tally or each.name not in readings)
        return list(readings.values())


def _unless_all_native(result: RegionResult) -> RegionResult:
    """A count of no work in any run would hold whatever the code did. A cache does work in the first."""
    if result.first.work != 0 or any(tally.work for tally in result.rounds):
        return result
    first, *rounds = (not_counted(tally, _ALL_NATIVE) for tally in (result.first, *result.rounds))
    return result._replace(first=first, rounds=tuple(rounds), later=(), collecting=None)


def _how_to_wait(result: Any) -> str | None:
    """The remedy, if the result stands for work that goes on after the call."""
    kind = type(result)
    if hasattr(kind, "__await__"):
        if hasattr(kind, "_asyncio_future_blocking") and result.done():
            return None
        return (
            f"Await the {kind.__name__} inside `with pmu.measure():`, or run the event loop in the callable."
        )
    # Whether a thread has finished by now is chance, so these are refused even if it has.
    if not _RESULTS_OF_POOLS.isdisjoint(map(_full_name, kind.__mro__)):
        return f"Wait for the {kind.__name__} inside the callable, and return its result instead."
    return None


def failure_in(action: Callable[[], object]) -> str | None:
    """Call it, and give the first line of what it raised, pytest's own outcomes included."""
    try:
        action()
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        return first_line_of(error)
    return None


def first_line_of(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]


@cache
def _conditions_of(backend: str) -> Mapping[str, str]:
    return backend_named(backend).conditions()
