"""How often a region is repeated, within its time budget."""

import sys
import time
from collections.abc import Iterator, Sequence

from pytest_pmu.gate.noise import is_noisy
from pytest_pmu.plugin.runner.job import Repeats, Series

# Python 3.11 specialises a function on its eighth call, later versions on about the second.
_WARMUP = 8 if sys.version_info < (3, 12) else 4
_CHEAP_WARMUP = 2
_ROUNDS = 3
_ROUNDS_WHEN_NOISY = 10
# Following the baseline matters more than the budget, up to this multiple of it.
_OVERRUN = 5


def repeat(
    series: Sequence[Series], repeats: Repeats, first_took: float, *, cheap_warmup: bool
) -> Iterator[bool]:
    """After the first run, whether each further one is a round (True) or a warm-up.

    The caller adds each round's tally to its series. `cheap_warmup` is for counts that the interpreter's
    specialisation does not move, where warm-up has only caches to fill.
    """
    warmup, rounds, budget = _targets(series, repeats, cheap_warmup)
    # Under valgrind much of a first run goes into translating code, which no repeat does again.
    deadline = time.monotonic() + budget - (0 if series[0].backend == "valgrind" else first_took)
    runs, counted, round_takes = 1, 0, first_took
    if warmup == 0:
        counted = 1
        _first_is_a_round(series)
    while True:
        if (
            counted == rounds < _ROUNDS_WHEN_NOISY
            and repeats.steady
            and not repeats.rounds
            and _noisy(series)
        ):
            rounds = _ROUNDS_WHEN_NOISY
        if counted >= rounds:
            break
        started = time.monotonic()
        affordable = (deadline - started) / max(round_takes, 1e-9)
        if runs < warmup and (repeats.warmup or affordable >= rounds + 1):
            # Rounds taken while time looked short were warm-ups after all.
            counted = 0
            for each in series:
                each.rounds.clear()
            yield False
        elif affordable >= 1 or repeats.rounds or (repeats.warmup and not counted):
            yield True
            counted, round_takes = counted + 1, time.monotonic() - started
        else:
            break
        runs += 1
    if not counted:
        _first_is_a_round(series)
    for each in series:
        each.warmup, each.warmup_given = (runs - counted if counted else 0), repeats.warmup is not None
        usual_warmup = _CHEAP_WARMUP if cheap_warmup else _WARMUP
        each.hurried = repeats.steady and repeats.warmup is None and each.warmup < usual_warmup


def _targets(series: Sequence[Series], repeats: Repeats, cheap_warmup: bool) -> tuple[int, int, float]:
    warmup, rounds, budget = _CHEAP_WARMUP if cheap_warmup else _WARMUP, _ROUNDS, repeats.budget
    if not repeats.steady and series[0].per_run:
        warmup, rounds = 0, 1
    elif earlier := next((repeats.earlier[s.region] for s in series if s.region in repeats.earlier), None):
        warmup, rounds, budget = earlier[0], max(earlier[1], 1), budget * _OVERRUN
    return warmup if repeats.warmup is None else repeats.warmup, repeats.rounds or rounds, budget


def _first_is_a_round(series: Sequence[Series]) -> None:
    for each in series:
        each.rounds[:] = [each.first]


def _noisy(series: Sequence[Series]) -> bool:
    for each in series:
        for readings in zip(*(tally.readings for tally in each.rounds), strict=False):
            if is_noisy(readings):
                return True
    return False
