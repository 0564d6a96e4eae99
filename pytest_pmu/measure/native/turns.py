"""The native check against a revision: both sides run in turns until no figure is in doubt."""

import secrets
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import filterfalse, groupby
from typing import Protocol

from pytest_pmu.events.extras import IN_TURNS, is_native_time
from pytest_pmu.gate.compare import compare_test, renamed_regions
from pytest_pmu.gate.real_costs import fails_within_noise
from pytest_pmu.measure.job import Executor, PassResult, Region
from pytest_pmu.measure.native import culprits
from pytest_pmu.measure.native.figures import (
    Key,
    failure_of,
    job_for,
    note_of_failure,
    readings_in,
    running_once,
    with_readings,
)
from pytest_pmu.measure.native.pairs import Pairs, PreparationPairs
from pytest_pmu.measure.planned import Figures, PlannedTest
from pytest_pmu.model import Measurement, Note, Reading, Row

_ROUNDS = 12  # each has new workers
_PAIRS_IN_A_ROUND = 3
_TESTS_IN_A_TURN = 50  # of those that share fixtures, which are set up for each turn
# A test that fails has whole processes take turns, then runs only once in each, and is then given up.
_FAILURES_TO_RUN_ONCE, _FAILURES_TO_GIVE_UP = 2, 4


class Side(Executor, Protocol):
    def end_workers(self) -> None: ...


def in_turns(
    tests: Sequence[PlannedTest],
    sides: tuple[Side, Side],
    figures: tuple[Figures, Figures],
    tolerances: tuple[str, ...],
) -> tuple[Figures, Figures]:
    """The figures of the baseline and of today's side, with the native ones."""
    preparations: defaultdict[object, PreparationPairs] = defaultdict(PreparationPairs)
    checks = [
        _Check(test, (figures[0][test.id], figures[1][test.id]), tolerances, preparations[_group_of(test)])
        for test in tests
    ]
    turns = _Turns(sides)
    for _ in range(_ROUNDS):
        if not turns.take_round(checks):
            break
    completed = dict(figures[0]), dict(figures[1])
    encoding = IN_TURNS + secrets.token_hex(4)
    for check in checks:
        completed[0][check.test.id], completed[1][check.test.id] = check.measurements(encoding)
    failing = {check.test: check.failing_rows() for check in checks}
    for side, its_figures in zip(sides, completed, strict=True):
        its_figures |= culprits.with_sampled_lines(side, failing, its_figures)
        side.end_workers()
    return completed


def _group_of(test: PlannedTest) -> object:
    assert test.route.native
    return test.file, test.fixtures, test.route.native.groups


class _Check:
    """One test's pairs so far."""

    def __init__(
        self,
        test: PlannedTest,
        counted: tuple[Sequence[Measurement], Sequence[Measurement]],
        tolerances: tuple[str, ...],
        preparation: PreparationPairs,
    ) -> None:
        self.test, self.counted, self.preparation = test, counted, preparation
        self._layers = (test.route.plan.tolerances, tolerances)
        self._rows_of_counts = list(filterfalse(fails_within_noise, compare_test(*counted, (tolerances,))))
        self._renamed = renamed_regions(*counted)
        self._pairs = Pairs()
        self.later_runs: dict[Region, int] = {}
        """By today's names."""
        self.failures = 0
        self._causes: list[str | None] = [None, None]

    @property
    def is_given_up(self) -> bool:
        return self.failures >= _FAILURES_TO_GIVE_UP

    def is_in_doubt(self, *, of_preparation: bool = False) -> bool:
        pairs = self.preparation if of_preparation else self._pairs
        return not self.is_given_up and pairs.is_in_doubt(self._layers, self._rows_of_counts)

    def later_runs_on(self, side: int) -> Mapping[Region, int]:
        if self.failures >= _FAILURES_TO_RUN_ONCE:
            return running_once(self.counted[side])
        earlier = {old: self.later_runs[new] for old, new in self._renamed.items() if new in self.later_runs}
        return self.later_runs | earlier

    def follow(self, result: PassResult) -> None:
        for each in result.regions:
            self.later_runs.setdefault(self._renamed.get(each.region, each.region), each.warmup)

    def add(self, base: PassResult, new: PassResult) -> bool:
        """False if the test failed on a side."""
        causes = [failure_of(base), failure_of(new)]
        if any(causes):
            self.failures, self._causes = self.failures + 1, causes
            return False
        before = {(self._renamed.get(key[0], key[0]), key[1]): r for key, r in readings_in(base).items()}
        self._pairs.add(before, readings_in(new))
        return True

    def _figures(self) -> dict[Key, tuple[Reading, Reading]]:
        region = self.counted[1][0].region
        before = {(region, name): each for (_, name), each in self.preparation.figures(self._layers).items()}
        return self._pairs.figures(self._layers) | before

    def failing_rows(self) -> list[Row]:
        rows = self._pairs.rows(self._layers, self._rows_of_counts) + self.preparation.rows(self._layers, ())
        return [row for row in rows if row.fails]

    def measurements(self, encoding: str) -> tuple[Sequence[Measurement], Sequence[Measurement]]:
        old_names = {new: old for old, new in self._renamed.items()}
        completed, figures = [], self._figures()
        for side, names in enumerate((old_names, {})):
            readings = {}
            for (region, name), pair in figures.items():
                reading = pair[side]._replace(encoding=encoding) if is_native_time(name) else pair[side]
                readings[names.get(region, region), name] = reading
            region = self.counted[side][0].region
            profiles = {(region, each.event): each for each in self.preparation.profiles(side, self._layers)}
            completed.append(with_readings(self.counted[side], readings, self._notes(side), profiles))
        return completed[0], completed[1]

    def _notes(self, side: int) -> list[Note]:
        assert self.test.route.native
        if not (self.is_given_up and side):
            return []
        on_revision, today = self._causes
        if on_revision:
            return [note_of_failure(self.test.route.native, today or f"on the revision, {on_revision}")]
        return [
            Note("not-timed", f"it fails when it runs natively, and on the revision it does not: {today}")
        ]


class _Turns:
    def __init__(self, sides: tuple[Side, Side]) -> None:
        self._sides, self._order = sides, [0, 1]

    def take_round(self, checks: Sequence[_Check]) -> bool:
        """False if nothing was in doubt."""
        groups: defaultdict[object, list[_Check]] = defaultdict(list)
        for check in checks:
            groups[_group_of(check.test)].append(check)
        ran = [self._take_group(group) for group in groups.values()]
        self._end_workers()
        return any(ran)

    def _take_group(self, group: Sequence[_Check]) -> bool:
        doubted = [check for check in group if check.is_in_doubt()]
        # Any one test gives a further pair for the steps that they all share.
        doubted = doubted or [check for check in group if check.is_in_doubt(of_preparation=True)][:1]
        ran, has_preparation = bool(doubted), False
        for _ in range(_PAIRS_IN_A_ROUND):
            for batch in _batches(doubted):
                for check, (base, new) in self._take_pair(batch).items():
                    if check.add(base, new) and not has_preparation:
                        check.preparation.add_pass(check.test, base.preparation, new.preparation)
                        has_preparation = True
            doubted = [check for check in doubted if check.is_in_doubt()]
        return ran

    def _take_pair(self, batch: Sequence[_Check]) -> dict[_Check, tuple[PassResult, PassResult]]:
        """The side that went second goes first in the next pair, so that a drift favours neither."""
        results: tuple[dict[str, PassResult], ...] = ({}, {})
        is_alone = batch[0].failures > 0
        if is_alone:
            self._end_workers()
        for side in self._order:
            jobs = [job_for(c.test, c.counted[side], later_runs=c.later_runs_on(side)) for c in batch]
            found = results[side]
            self._sides[side].run(jobs, "timing", lambda job, result: found.update({job.test: result}))  # noqa: B023
            for check in batch:
                check.follow(found[check.test.id])
            if is_alone:
                self._sides[side].end_workers()
        self._order.reverse()
        return {check: (results[0][check.test.id], results[1][check.test.id]) for check in batch}

    def _end_workers(self) -> None:
        for side in self._sides:
            side.end_workers()


def _batches(checks: Sequence[_Check]) -> list[list[_Check]]:
    """The tests of each turn. All are of one group."""
    size = _TESTS_IN_A_TURN if checks and checks[0].test.fixtures else 1
    batches = []
    for has_failed, alike in groupby(sorted(checks, key=_has_failed), key=_has_failed):
        waiting, step = list(alike), _TESTS_IN_A_TURN if has_failed else size
        batches += [waiting[at : at + step] for at in range(0, len(waiting), step)]
    return batches


def _has_failed(check: _Check) -> bool:
    return check.failures > 0
