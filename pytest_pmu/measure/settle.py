"""Settling doubts by measuring again: on both sides, at other addresses, for a fall as for a rise."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from pytest_pmu.gate.acceptance import acceptances_by_test, accepted
from pytest_pmu.gate.compare import compare_test, figures_of
from pytest_pmu.gate.noise import is_uneven, over_processes
from pytest_pmu.measure.planned import Figures, PlannedTest
from pytest_pmu.model import Acceptance, Measurement, Reading, Row

Measure = Callable[[Sequence[PlannedTest], Figures, int], Figures]
"""Measures one side. Its arguments are those of `record`: the tests, the figures to follow, the layout."""

# By the number of processes: how many times their drift a change must be to need no further one. A few
# can agree by chance. These keep that to about one case in 200, and far fewer with two sides.
_MARGINS = {2: 25, 3: 6, 4: 2.5, 5: 1.5}
_MOST_PROCESSES = 6
_OF_THE_MOMENT = ("varying", "metric")
# Two addresses may collide in several processes. So a change must also beat the noise of the rounds, and in
# two processes by this much.
_MARGIN_OF_ROUNDS = 20


class _Side:
    """One side's figures from each process that has measured them."""

    def __init__(self, figures: Figures, other: Figures, measure: Measure | None) -> None:
        self.figures, self._original, self._other, self._measure = dict(figures), figures, other, measure
        self._readings: defaultdict[tuple[str, str | None, str], list[Reading]] = defaultdict(list)

    def measure_again(self, tests: Sequence[PlannedTest], layout: int) -> None:
        if self._measure is None:
            return
        for test, measurements in self._measure(tests, self._original, layout).items():
            firsts = [figures_of(side[test]) for side in (self._original, self._other)]
            for key, (_, reading) in figures_of(measurements).items():
                if not _found_work_done(reading, [first[key][1] for first in firsts if key in first]):
                    self._readings[(test, *key)].append(reading)
            self.figures[test] = tuple(map(self._merged, self._original[test]))

    def _merged(self, original: Measurement) -> Measurement:
        readings = (
            over_processes([each, *self._readings[original.test, original.region, each.name]])
            for each in original.readings
        )
        return replace(original, readings=tuple(readings))


def _found_work_done(later: Reading, firsts: Sequence[Reading]) -> bool:
    """Luck does not halve the count of both sides. Such a process has found what an earlier one left."""
    if later.value is None or later.unit == "ns" or any(is_uneven(each.rounds) for each in (later, *firsts)):
        return False
    return all(later.value < (first.value or 0) / 2 for first in firsts)


def settle(
    tests: Sequence[PlannedTest],
    base: Figures,
    new: Figures,
    measure_base: Measure | None,
    measure_new: Measure,
    tolerances: tuple[str, ...],
    acceptances: Sequence[Acceptance],
) -> tuple[Figures, Figures]:
    """The figures of both sides, once none is in doubt. A stored baseline has no `measure_base`."""
    sides = _Side(base, new, measure_base), _Side(new, base, measure_new)
    accepting = acceptances_by_test(acceptances, base)

    def is_in_doubt(test: str, processes: int) -> bool:
        then, now = (side.figures[test] for side in sides)
        rows = [accepted(row, accepting[test]) for row in compare_test(then, now, (tolerances,))]
        return _is_in_doubt(rows, [*then, *now], processes)

    # In pytest's own process, a further run would have the same addresses and a warm start.
    suspects = [test for test in tests if test.route.isolated and test.id in base and test.id in new]
    for processes in range(1, _MOST_PROCESSES):
        suspects = [test for test in suspects if is_in_doubt(test.id, processes)]
        if not suspects:
            break
        for side in sides:
            side.measure_again(suspects, layout=processes)
    return sides[0].figures, sides[1].figures


def _is_in_doubt(rows: Sequence[Row], measurements: Sequence[Measurement], processes: int) -> bool:
    changed = [row for row in rows if _is_beyond_tolerance(row)]
    if processes == 1:
        return any(row.moved for row in changed)
    doubted = [row for row in changed if not _is_clear(row, measurements, processes)]
    # Once the test is known to fail, its other figures are not worth a process.
    return bool(doubted) and not any(row.fails and row not in doubted for row in changed)


def _is_beyond_tolerance(row: Row) -> bool:
    if row.verdict in (None, "accepted") or row.reason or row.base is None or row.new is None:
        return False
    if row.change is None or row.allowed is None:
        return row.moved
    return abs(row.change) > abs(row.allowed)


def _is_clear(row: Row, measurements: Sequence[Measurement], processes: int) -> bool:
    change = abs((row.new or 0) - (row.base or 0))
    of_region = (each for each in measurements if each.region == row.region)
    for reading in (each for m in of_region for each in m.readings if each.name == row.name):
        if change <= _MARGINS[processes] * (reading.drift or 0):
            return False
        margin_of_rounds = _MARGIN_OF_ROUNDS if processes == 2 else 1
        if reading.kind == "exact" and change <= margin_of_rounds * (reading.noise or 0):
            return False
    return True


def unconfirmed(
    tests: Sequence[PlannedTest], cached: Figures, new: Figures, tolerances: tuple[str, ...]
) -> list[PlannedTest]:
    """A cached figure can only confirm that a test is unchanged. For these tests it does not."""

    def is_confirmed(test: str) -> bool:
        then, now = cached.get(test, ()), new.get(test, ())
        readings = figures_of(now)
        for row in compare_test(then, now, (tolerances,)):
            if row.verdict not in ("unchanged", None) or row.notes or row.reason or row.base is None:
                return False
            # A gated time or count of cycles depends on the moment, so both sides must be measured together.
            if row.verdict and not row.extra and readings[row.region, row.name][1].kind in _OF_THE_MOMENT:
                return False
        return True

    return [test for test in tests if not is_confirmed(test.id)]


def out_of_step(
    tests: Sequence[PlannedTest], base: Figures, cached: Figures, new: Figures
) -> list[PlannedTest]:
    """Those that today's side ran as often as the cache said, and not as often as the revision now has."""

    def runs(figures: Figures, test: str) -> set[tuple[str | None, int, int]]:
        return {(each.region, each.warmup, each.rounds) for each in figures.get(test, ())}

    both = (test for test in tests if test.id in base and test.id in new)
    return [test for test in both if runs(base, test.id) not in (runs(cached, test.id), runs(new, test.id))]
