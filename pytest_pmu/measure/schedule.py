"""How often a region runs, and which of its runs are rounds.

The numbers follow from the work that was counted, so an idle machine and a loaded one take the same.
The functions are coroutines only so that a run may await. Where none does, `without_loop` runs them.
"""

from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from enum import Enum, auto
from typing import Any, NamedTuple

from pytest_pmu.backends.protocol import Backend
from pytest_pmu.gate.noise import NOISY_SPREAD, is_noisy, is_uneven
from pytest_pmu.measure.job import Region, Repeats
from pytest_pmu.model import Note, Reading, Tally
from pytest_pmu.unpatched import os, time

ROUNDS = 3
_ROUNDS_OF_LONG_WORK = 2
_AGREEING_SPREAD = 0.0005
_RUNS_OF_A_SAMPLE = 10  # for a mean, or for rounds that differ
_ROUNDS_WHEN_UNEVEN = 30
# The part of the budget, in seconds, that runs may take which serve only a mean that nobody named.
_BUDGET_OF_A_MEAN = 0.5
_SPARE_RUNS = 3
# Following the baseline matters more than the budget, up to this multiple of it.
_OVERRUN = 5
# A test that always imports must still get its rounds.
_MOST_COLD_RUNS = 3
# No load makes a run this many times slower, so beyond it the time is waiting or work that is not counted.
_WORST_LOAD = 10
_SHORT_WARMUP = Note(
    "short-warmup",
    "the time budget cut the warm-up short, so the count is less steady than its noise says. "
    "Measure less work, or record with a larger --pmu-max-time.",
)
_COLD_BASELINE = Note(
    "cold-baseline",
    "the baseline has no warm-up, so this run took none. Its count includes imports and lazy set-up, which "
    "can hide a regression. If the test can run twice, record the baseline again.",
)


class Kind(Enum):
    UNCOUNTED = auto()
    COUNTED = auto()
    COLLECTING = auto()
    """Counted, with the garbage collector on."""


class Run(NamedTuple):
    """One run of a callable or of a whole test."""

    tallies: Mapping[Region, Tally]
    """Empty if it was not counted."""
    cost: float = 0.0
    """How much of the budget it takes, in seconds."""
    warms_itself: bool = False
    """It was long, and its code will be specialised in the next run."""


class RepeatFailed(Exception):
    """A run after the first did not pass. The message says why."""


MakeRun = Callable[[Kind, int], Awaitable[Run]]
"""It is given the number of the round, or 0 for a run that is none."""


class Schedule(NamedTuple):
    """The runs that were made."""

    warmup: int
    rounds: tuple[Run, ...]
    notes: tuple[Note, ...] = ()
    later: tuple[Run, ...] = ()
    """The latest counted runs, but not the first, nor any that imported a module."""
    collecting: Run | None = None


def clocks() -> tuple[float, float]:
    """Wall-clock time, and CPU time with that of ended children."""
    return time.monotonic(), time.process_time() + sum(os.times()[2:4])


def cost_of(tallies: Iterable[Tally], backend: Backend, wall: float, cpu: float) -> float:
    """The counted work as seconds. A clock has a say only where a run takes far longer than that."""
    work = [done for tally in tallies if (done := backend.work_in(tally)) is not None]
    counted = sum(work) / backend.work_per_second if work else cpu
    return max(counted, cpu / _WORST_LOAD, wall - cpu * _WORST_LOAD)


def without_loop(steps: Coroutine[Any, Any, object]) -> None:
    """Run a coroutine that never suspends."""
    for _ in steps.__await__():
        raise AssertionError("it needs an event loop")


async def repeat(first: Run, make_run: MakeRun, repeats: Repeats, usual: tuple[int, int]) -> Schedule:
    """Make the runs that follow the first. They form one list, of which each figure takes a slice.

    `usual` is the warm-up and the rounds to take where neither the user nor the baseline gives them.
    """
    runs = _Runs(first, make_run, repeats)
    try:
        warmup, count = await _decide(runs, repeats, usual)
        await runs.make_up_to(warmup + count, warmup)
        if not repeats.rounds:
            affordable = runs.affordable(repeats.budget)
            if repeats.mean == "named" or (repeats.steady and _differ(runs[warmup:], NOISY_SPREAD)):
                await runs.make_up_to(min(warmup + _RUNS_OF_A_SAMPLE, affordable), warmup)
            if repeats.steady and _uneven(runs[warmup:]):
                await runs.make_up_to(min(warmup + _ROUNDS_WHEN_UNEVEN, affordable), warmup)
    except RepeatFailed as failure:
        return Schedule(0, (first,), (repeat_failed(str(failure)),))
    rounds = tuple(runs[warmup:])

    notes: tuple[Note, ...] = ()
    long_enough = first.warms_itself and len(rounds) >= _ROUNDS_OF_LONG_WORK
    if repeats.steady and repeats.warmup is None and warmup < usual[0] and not long_enough:
        notes = (_SHORT_WARMUP if warmup else _COLD_BASELINE,)

    # Figures that nobody named get further runs only if those are cheap, and no numbers were given.
    free = runs.alone and warmup > 0 and repeats.warmup is None and repeats.rounds is None
    collecting = None
    with suppress(RepeatFailed):  # the rounds stand
        total = 1 + _RUNS_OF_A_SAMPLE
        cost = (total - len(runs)) * runs[-1].cost
        if repeats.mean == "if free" and free and cost <= min(_BUDGET_OF_A_MEAN, repeats.budget):
            await runs.make_up_to(total, warmup=total)
        cheap = free and runs.affordable(repeats.budget) > 1 + ROUNDS
        if len(runs) > 1 and (repeats.collector == "named" or (repeats.collector == "if free" and cheap)):
            collecting = await make_run(Kind.COLLECTING, 0)

    latest = runs[max(warmup, 1) :] if repeats.mean == "named" else runs[1:][-_RUNS_OF_A_SAMPLE:]
    later = [run for run in latest if run.tallies and not _imported(run)] or latest[-1:]
    return Schedule(warmup, rounds, notes, () if repeats.mean == "no" else tuple(later), collecting)


class _Runs(list[Run]):
    def __init__(self, first: Run, make_run: MakeRun, repeats: Repeats) -> None:
        super().__init__([first])
        self._make_run = make_run
        # Under valgrind, a process that is started is counted only at a great cost.
        self.alone = not any(tally.started_processes for tally in first.tallies.values())
        self._kind_of_warmup = Kind.COUNTED if self.alone and repeats.mean == "if free" else Kind.UNCOUNTED
        self._spare = 0 if repeats.rounds else _SPARE_RUNS  # the test may allow no more runs than it names

    async def make_up_to(self, total: int, warmup: int) -> None:
        """Those after the first `warmup` are rounds."""
        while len(self) < total:
            if len(self) < warmup:
                run = await self._make_run(self._kind_of_warmup, 0)
            else:
                run = await self._make_run(Kind.COUNTED, len(self) + 1 - warmup)
            if self._spare and _lost_a_counter(run):
                self._spare -= 1
            else:
                self.append(run)

    def affordable(self, budget: float) -> int:
        """How many runs there can be, if each but the first costs as much as the latest. At least two."""
        return 1 + max(int(budget / max(self[-1].cost, 1e-9)), 1)


async def _decide(runs: _Runs, repeats: Repeats, usual: tuple[int, int]) -> tuple[int, int]:
    """The warm-up and the rounds. Where work is long or dear, the runs that tell so become part of them."""
    earlier = next((repeats.earlier[region] for region in runs[0].tallies if region in repeats.earlier), None)
    warmup, rounds = earlier or usual
    rounds = repeats.rounds or rounds
    if repeats.warmup is not None:
        warmup = repeats.warmup
    budget = repeats.budget * _OVERRUN if earlier else repeats.budget
    may_be_long = runs[0].warms_itself and not earlier
    if warmup + rounds <= runs.affordable(budget) and not may_be_long:
        return warmup, rounds

    # The first run may have paid for imports, so the first one that imports nothing decides.
    await runs.make_up_to(2, warmup=1)
    least = warmup
    if repeats.warmup is None and warmup > 0:
        while _imported(runs[-1]) and len(runs) <= _MOST_COLD_RUNS:
            await runs.make_up_to(len(runs) + 1, warmup=len(runs))
        least = len(runs) - 1
    affordable = runs.affordable(budget)

    # A second warm-up is for the interpreter's free lists, which the first run's result may have emptied.
    for short in range(least, 3):
        if may_be_long and runs[-1].warms_itself and short + _ROUNDS_OF_LONG_WORK <= affordable:
            await runs.make_up_to(short + _ROUNDS_OF_LONG_WORK, short)
            if not _differ(runs[short:], _AGREEING_SPREAD):
                return short, _ROUNDS_OF_LONG_WORK

    # The budget takes warm-up first, and then rounds.
    if not repeats.rounds:
        rounds = max(min(rounds, affordable - max(least, 1)), 1)
    return max(min(warmup, affordable - rounds), least), rounds


def repeat_failed(cause: str) -> Note:
    return Note(
        "repeat-failed",
        f"a repeat failed ({cause[:200]}), so the first run's count stands, without warm-up or gauged noise. "
        "If it cannot run twice, say rounds=1, warmup=0.",
    )


def _imported(run: Run) -> bool:
    return any(tally.imports for tally in run.tallies.values())


def _lost_a_counter(run: Run) -> bool:
    return any(reading.ratio < 1 for tally in run.tallies.values() for reading in tally.readings)


def _differ(rounds: Sequence[Run], spread: float) -> bool:
    return any(is_noisy(column, spread) for column in _columns(rounds))


def _uneven(rounds: Sequence[Run]) -> bool:
    exact = (column for column in _columns(rounds) if column[0].kind == "exact")
    return any(is_uneven([each.value or 0 for each in column]) for column in exact)


def _columns(rounds: Sequence[Run]) -> Iterator[Sequence[Reading]]:
    """The readings of each region and event."""
    for region in rounds[0].tallies:
        readings = (run.tallies[region].readings for run in rounds if region in run.tallies)
        yield from zip(*readings, strict=False)
