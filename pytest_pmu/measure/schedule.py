"""How often a region runs, and which of its runs are rounds.

The numbers follow from the work that was counted, so an idle machine and a loaded one take the same.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from pytest_pmu.backends.protocol import Backend
from pytest_pmu.gate.noise import NOISY_SPREAD, is_noisy
from pytest_pmu.measure.job import Region, Repeats
from pytest_pmu.model import Note, Tally
from pytest_pmu.unpatched import os, time

ROUNDS = 3
_ROUNDS_WHEN_NOISY = 10
_FOR_LONG_WORK = (1, 2)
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
    """Empty for a warm-up."""
    cost: float = 0.0
    """How much of the budget it takes, in seconds."""
    failure: str | None = None


class Schedule(NamedTuple):
    """The runs that were made."""

    warmup: int
    rounds: tuple[Run, ...]
    notes: tuple[Note, ...] = ()


def clocks() -> tuple[float, float]:
    """Wall-clock time, and CPU time with that of ended children."""
    return time.monotonic(), time.process_time() + sum(os.times()[2:4])


def cost_of(tallies: Iterable[Tally], backend: Backend, wall: float, cpu: float) -> float:
    """The counted work as seconds. A clock has a say only where a run takes far longer than that."""
    work = [done for tally in tallies if (done := backend.work_in(tally)) is not None]
    counted = sum(work) / backend.work_per_second if work else cpu
    return max(counted, cpu / _WORST_LOAD, wall - cpu * _WORST_LOAD)


def repeat(first: Run, run: Callable[[int], Run], repeats: Repeats, usual: tuple[int, int]) -> Schedule:
    """Make the runs that follow the first. `run` gets 0 for a warm-up, and else the number of the round.

    `usual` is the warm-up and the rounds to take where neither the user nor the baseline gives them.
    """
    earlier = next((repeats.earlier[region] for region in first.tallies if region in repeats.earlier), None)
    chosen_here = (repeats.warmup, repeats.rounds) == (None, None) and earlier in (None, _FOR_LONG_WORK)
    # Long work is often steady after one run, which the two that follow must show by agreeing.
    hopeful = chosen_here and usual[0] > 0 and _warms_itself(first)
    earlier = None if hopeful else earlier
    warmup, rounds = earlier or usual
    warmup, rounds = warmup if repeats.warmup is None else repeats.warmup, repeats.rounds or rounds
    budget = repeats.budget * (_OVERRUN if earlier else 1)
    runs, counted = 1, [first]
    # The first run may have paid for lazy set-up, so only a later one can show that the rest is too dear.
    in_doubt = first.cost * (warmup + rounds - 1) > budget
    while runs < warmup + rounds:
        number = max(runs - warmup + 1, runs if hopeful else int(in_doubt))
        latest = run(number)
        if latest.failure:
            return Schedule(0, (first,), (repeat_failed(latest.failure),))
        runs += 1
        if not number:
            continue
        counted.append(latest)
        hopeful = hopeful and _warms_itself(latest) and not _imported(latest)
        if hopeful and runs == sum(_FOR_LONG_WORK):
            if not _differ(counted[1:], _AGREEING_SPREAD):
                return Schedule(1, tuple(counted[1:]))
            hopeful = False
        if warmup and repeats.warmup is None and runs <= _LAST_RUN_OF_SET_UP and _imported(latest):
            warmup = max(warmup, runs)
            continue
        affordable = max(int(budget / max(latest.cost, 1e-9)), 1)
        if in_doubt:
            in_doubt = False
            rounds = repeats.rounds or max(min(rounds, affordable - max((repeats.warmup or 0) - 1, 0)), 1)
            if repeats.warmup is None:
                warmup = min(warmup, max(affordable - rounds + 1, runs - 1))
        if (
            runs == warmup + rounds
            and repeats.steady
            and not repeats.rounds
            and _differ(counted[-rounds:], NOISY_SPREAD)
        ):
            rounds = max(rounds, min(_ROUNDS_WHEN_NOISY, affordable + 1 - warmup))
    short = repeats.steady and repeats.warmup is None and warmup < usual[0]
    return Schedule(warmup, tuple(counted[-rounds:]), (_SHORT_WARMUP if warmup else _COLD_BASELINE,) * short)


def repeat_failed(cause: str) -> Note:
    return Note(
        "repeat-failed",
        f"a repeat failed ({cause[:200]}), so the first run's count stands, without warm-up or gauged noise. "
        "If it cannot run twice, say rounds=1, warmup=0.",
    )


def _imported(run: Run) -> bool:
    return any(tally.imports for tally in run.tallies.values())


def _warms_itself(run: Run) -> bool:
    return bool(run.tallies) and all(tally.warms_itself for tally in run.tallies.values())


def _differ(rounds: list[Run], spread: float) -> bool:
    for region in rounds[0].tallies:
        tallies = (run.tallies[region] for run in rounds if region in run.tallies)
        if any(is_noisy(column, spread) for column in zip(*(t.readings for t in tallies), strict=False)):
            return True
    return False
