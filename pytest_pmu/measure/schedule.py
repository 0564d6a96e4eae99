"""How often a region runs, and which of its runs are rounds.

The numbers follow from the work that was counted, so an idle machine and a loaded one take the same.
The functions are coroutines only so that a run may await. Where none does, `without_loop` runs them.
"""

from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from pytest_pmu.backends.protocol import Backend
from pytest_pmu.gate.noise import NOISY_SPREAD, is_noisy
from pytest_pmu.measure.job import Region, Repeats
from pytest_pmu.model import Note, Tally
from pytest_pmu.unpatched import os, time

WARMUP, COUNTED, COLLECTING = 0, -1, -2
"""What a run is, where it has no round's number. The last is counted with the garbage collector on."""
ROUNDS = 3
_RUNS_OF_A_MEAN = 10
# The part of the budget, in seconds, that runs may take which serve only a mean that nobody named.
_BUDGET_OF_A_MEAN = 0.5
_ROUNDS_WHEN_NOISY = 10
_SPARE_RUNS = 3
_AGREEING_SPREAD = 0.0005
# Following the baseline matters more than the budget, up to this multiple of it.
_OVERRUN = 5
# Up to this run, one that imports a module is a warm-up. A test that always imports must get its rounds.
_LAST_RUN_OF_SET_UP = 3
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


class Run(NamedTuple):
    """One run of a callable or of a whole test."""

    tallies: Mapping[Region, Tally]
    """Empty for a `WARMUP`."""
    cost: float = 0.0
    """How much of the budget it takes, in seconds."""
    warms_itself: bool = False
    """As in `Backend.warms_itself`."""
    failure: str | None = None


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


async def repeat(
    first: Run, run: Callable[[int], Awaitable[Run]], repeats: Repeats, usual: tuple[int, int]
) -> Schedule:
    """Make the runs that follow the first. `run` gets the number of the round, or else what it is.

    `usual` is the warm-up and the rounds to take where neither the user nor the baseline gives them.
    """
    # Under valgrind, a process that is started is counted only at a great cost.
    alone = not any(tally.started_processes for tally in first.tallies.values())
    spare = 0 if repeats.rounds else _SPARE_RUNS  # the test may allow no more runs than it names
    runs = _Runs(first, run, COUNTED if alone and repeats.mean == "if free" else WARMUP, spare)
    try:
        warmup, notes = await _make_runs(runs, repeats, usual)
    except _RepeatFailed as failure:
        return Schedule(0, (first,), (repeat_failed(str(failure)),))
    rounds, collecting = tuple(runs[warmup:]), None
    free = alone and warmup > 0 and (repeats.warmup, repeats.rounds) == (None, None)
    with suppress(_RepeatFailed):  # the rounds stand
        if repeats.mean == "named" and not repeats.rounds:
            total = min(warmup + _RUNS_OF_A_MEAN, runs.affordable(repeats.budget) + 1)
            await runs.make_up_to(total, warmup=total, kind=COUNTED)
        elif repeats.mean == "if free" and free:
            total = 1 + _RUNS_OF_A_MEAN
            if (total - len(runs)) * runs[-1].cost <= min(_BUDGET_OF_A_MEAN, repeats.budget):
                await runs.make_up_to(total, warmup=total)
        affordable = free and runs.affordable(repeats.budget) > ROUNDS
        if len(runs) > 1 and (
            repeats.collector == "named" or (repeats.collector == "if free" and affordable)
        ):
            collecting = await run(COLLECTING)
    steady = runs[max(warmup, 1) :] if repeats.mean == "named" else runs[1:][-_RUNS_OF_A_MEAN:]
    later = tuple(each for each in steady if each.tallies and not _imported(each)) or tuple(steady[-1:])
    return Schedule(warmup, rounds, notes, later if repeats.mean != "no" else (), collecting)


class _RepeatFailed(Exception):
    pass


class _Runs(list[Run]):
    def __init__(
        self, first: Run, run: Callable[[int], Awaitable[Run]], kind_of_warmup: int, spare: int
    ) -> None:
        """`spare` is how many runs may be made again because an event lost its counter."""
        super().__init__([first])
        self._run, self._kind_of_warmup, self._spare = run, kind_of_warmup, spare

    async def make_up_to(self, total: int, *, warmup: int, kind: int | None = None) -> None:
        """Those after the first `warmup` are rounds."""
        while len(self) < total:
            run = await self._run(max(len(self) + 1 - warmup, 0) or kind or self._kind_of_warmup)
            if run.failure:
                raise _RepeatFailed(run.failure)
            if self._spare and _lost_a_counter(run):
                self._spare -= 1
            else:
                self.append(run)

    def affordable(self, budget: float) -> int:
        """How many runs the budget buys after the first, if each costs as much as the latest."""
        return max(int(budget / max(self[-1].cost, 1e-9)), 1)


async def _make_runs(runs: _Runs, repeats: Repeats, usual: tuple[int, int]) -> tuple[int, tuple[Note, ...]]:
    """Returns how many of the runs are warm-up, and what to say of that."""
    earlier = next((repeats.earlier[region] for region in runs[0].tallies if region in repeats.earlier), None)
    if earlier in (None, (1, 2)) and runs[0].warms_itself:
        if warmup := await _warmup_of_long_work(runs, repeats.budget):
            return warmup, ()
        earlier = None
    warmup, rounds = earlier or usual
    warmup, rounds = warmup if repeats.warmup is None else repeats.warmup, repeats.rounds or rounds
    budget = repeats.budget * (_OVERRUN if earlier else 1)
    if warmup + rounds - 1 > runs.affordable(budget):
        warmup, rounds = await _cut_to_budget(runs, warmup, rounds, repeats, budget)
    await runs.make_up_to(warmup + rounds, warmup=warmup)
    if repeats.steady and not repeats.rounds and _differ(runs[warmup:], NOISY_SPREAD):
        await runs.make_up_to(min(warmup + _ROUNDS_WHEN_NOISY, runs.affordable(budget) + 1), warmup=warmup)
    if repeats.steady and repeats.warmup is None and warmup < (2 if runs[-1].warms_itself else usual[0]):
        return warmup, (_SHORT_WARMUP if warmup else _COLD_BASELINE,)
    return warmup, ()


async def _warmup_of_long_work(runs: _Runs, budget: float) -> int | None:
    """Long work needs only two rounds that agree. None if they do not.

    A second warm-up is for the interpreter's free lists, which the first run's result may have emptied.
    """
    await runs.make_up_to(2, warmup=1)
    for warmup in (1, 2):
        if not runs[-1].warms_itself or _imported(runs[-1]) or runs.affordable(budget) <= warmup:
            break
        await runs.make_up_to(warmup + 2, warmup=1)
        if not _differ(runs[warmup:], _AGREEING_SPREAD):
            return warmup
    return None


async def _cut_to_budget(
    runs: _Runs, warmup: int, rounds: int, repeats: Repeats, budget: float
) -> tuple[int, int]:
    """Rounds come before warm-up. The first run may have paid for lazy set-up, so a later one decides."""
    await runs.make_up_to(2, warmup=1)
    free_warmup = warmup > 0 and repeats.warmup is None
    while free_warmup and _imported(runs[-1]) and len(runs) <= _LAST_RUN_OF_SET_UP:
        await runs.make_up_to(len(runs) + 1, warmup=1)
    affordable = runs.affordable(budget)
    rounds = repeats.rounds or max(min(rounds, affordable - max((repeats.warmup or 0) - 1, 0)), 1)
    if free_warmup:
        least = max((number for number, run in enumerate(runs[:-1], 1) if _imported(run)), default=1)
        warmup = max(min(warmup, affordable + 1 - rounds), least)
    return warmup, rounds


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


def _differ(rounds: list[Run], spread: float) -> bool:
    for region in rounds[0].tallies:
        tallies = (run.tallies[region] for run in rounds if region in run.tallies)
        if any(is_noisy(column, spread) for column in zip(*(t.readings for t in tallies), strict=False)):
            return True
    return False
