"""The values that the two sides have given in turns, and what follows from them so far."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from pytest_pmu.events.extras import NATIVE
from pytest_pmu.events.names import unit_of
from pytest_pmu.gate.pairs import Change, over_pairs
from pytest_pmu.gate.real_costs import without_repeats
from pytest_pmu.gate.tolerance import wide_tolerance
from pytest_pmu.measure.job import Preparation
from pytest_pmu.measure.native.figures import Key
from pytest_pmu.measure.native.preparation import spent_on
from pytest_pmu.measure.planned import PlannedTest
from pytest_pmu.model import Frame, Profile, Reading, Row, Verdict

_Layers = tuple[tuple[str, ...], ...]
"""The tolerances that were given, as for `tolerance_for`."""

_MOST_PAIRS = 24


class Pairs:
    def __init__(self) -> None:
        self._pairs: defaultdict[Key, list[tuple[Reading, Reading]]] = defaultdict(list)
        self._count = 0

    def add(self, base: Mapping[Key, Reading], new: Mapping[Key, Reading]) -> None:
        self._count += 1
        for key in filter(base.__contains__, new):
            self._pairs[key].append((base[key], new[key]))

    def is_in_doubt(self, layers: _Layers, rows_of_counts: Sequence[Row]) -> bool:
        if not 0 < self._count < _MOST_PAIRS:
            return not self._count
        unsettled = [key for key in self._pairs if not self._change(key, layers).is_settled]
        return bool(unsettled) and any(
            row.verdict and (row.region, row.name) in unsettled for row in self.rows(layers, rows_of_counts)
        )

    def figures(self, layers: _Layers) -> dict[Key, tuple[Reading, Reading]]:
        figures = {}
        for key, ((base, new), *_) in self._pairs.items():
            change = self._change(key, layers)
            figures[key] = (
                base._replace(value=change.base),
                new._replace(value=change.new, drift=change.noise),
            )
        return figures

    def rows(self, layers: _Layers, rows_of_counts: Sequence[Row]) -> list[Row]:
        """As far as it takes to tell which of them fail, and which only repeat another."""
        rows = [self._row(key, layers) for key in self._pairs]
        return without_repeats([*rows_of_counts, *rows])[len(rows_of_counts) :]

    def _change(self, key: Key, layers: _Layers) -> Change:
        values = [(base.value or 0, new.value or 0) for base, new in self._pairs[key]]
        return over_pairs(values, wide_tolerance(key[1], layers))

    def _row(self, key: Key, layers: _Layers) -> Row:
        (region, name), (base, new, noise, _) = key, self._change(key, layers)
        allowance = wide_tolerance(name, layers).allowance(base)
        verdict: Verdict = "unchanged"
        if abs(new - base) > max(allowance, noise):
            verdict = "regressed" if new > base else "improved"
        allowed = allowance / base if base else None
        return Row("", region, NATIVE, name, base, new, verdict, unit_of(name), allowed=allowed, extra=True)


class PreparationPairs(Pairs):
    """Those of the steps that the tests of one file and the same shared fixtures have in common."""

    def __init__(self) -> None:
        super().__init__()
        self._by_module: tuple[defaultdict[str, Counter[Frame]], ...] = (
            defaultdict(Counter),
            defaultdict(Counter),
        )

    def add_pass(self, test: PlannedTest, base: Preparation, new: Preparation) -> None:
        assert test.route.native
        wanted = [event.name for group in test.route.native.groups for event in group.events]
        readings: tuple[dict[Key, Reading], ...] = ({}, {})
        for side, spent in enumerate((spent_on(base, new, wanted), spent_on(new, base, wanted))):
            for name, (total, by_module) in spent.items():
                reading = Reading(
                    name, total, unit=unit_of(name), backend=NATIVE, incidental=True, extra=True
                )
                readings[side][None, name] = reading
                self._by_module[side][name].update(by_module)
        self.add(*readings)

    def profiles(self, side: int, layers: _Layers) -> Iterator[Profile]:
        """By module, for the failing figures whose rise lies mostly in modules, and not in fixtures."""
        for row in self.rows(layers, ()):
            before, after = (each[row.name].total() / self._count for each in self._by_module)
            if row.fails and after - before > ((row.new or 0) - (row.base or 0)) / 2:
                costs = self._by_module[side][row.name]
                yield Profile(row.name, {(frame,): cost // self._count for frame, cost in costs.items()})
