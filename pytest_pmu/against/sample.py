"""Choosing the few unmarked tests that serve as evidence about a change."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import zip_longest

from pytest_pmu.against.change import Kind, Probe
from pytest_pmu.workers.messages import Surveyed

_MOST_TESTS, _MOST_FILES = 24, 8
_TESTS_FOR = {Kind.FUNCTION: 8, Kind.USER: 4, Kind.FILE: 4, Kind.NEIGHBOUR: 2, Kind.OUTLINE: 1}
_TESTS_FOR_ALL = 12
# Natively. A slow test is taken only where no quick one reaches the same code.
_QUICK_SECONDS, _SECONDS_IN_ALL = 0.1, 3


def sample(
    probes: Sequence[Probe], surveyed: Surveyed, usable: Callable[[str], bool], *, reaches_all: bool
) -> list[str]:
    """Each changed function gets its first test before any gets a second, until the budget is used."""
    reaching: defaultdict[int, dict[str, int]] = defaultdict(dict)
    for test, hits in surveyed.hits.items():
        for number, count in hits.items():
            reaching[number][test] = count
    entered = {probes[number].place.file for number in reaching if probes[number].kind is Kind.FUNCTION}
    spread, wishes = partial(_spread, surveyed.seconds, usable), []
    for number, calls in sorted(reaching.items()):
        kind, place = probes[number]
        if kind in _TESTS_FOR and not (kind in (Kind.FILE, Kind.NEIGHBOUR) and place.file in entered):
            wishes.append(spread(calls, _TESTS_FOR[kind]))
    every_test = dict.fromkeys(surveyed.hits, 0)
    # No probe follows what was read on import: data, or a module that a loader of its own has compiled.
    read = {probes[number].place.file for number in surveyed.at_import if probes[number].kind is Kind.FILE}
    if reaches_all or read - entered:
        wishes.append(spread(every_test, _TESTS_FOR_ALL))
    # A test is timed with the imports of its file.
    for path in sorted({at for n, at in surveyed.at_import.items() if probes[n].kind in _TESTS_FOR}):
        of_file = {test: 0 for test in every_test if test.startswith(path.strip("."))}
        wishes.append(spread(of_file, 1) or spread(every_test, 1))
    in_turn = dict.fromkeys(test for tests in zip_longest(*wishes) for test in tests if test)
    return list(_within_budget(list(in_turn), surveyed.seconds))


def _spread(
    seconds: Mapping[str, float], usable: Callable[[str], bool], calls: Mapping[str, int], wanted: int
) -> list[str]:
    """From the test that makes the most calls to the one that makes the fewest."""
    ranked = sorted(filter(usable, calls), key=lambda test: (-calls[test], test))
    ranked = [test for test in ranked if seconds[test] <= _QUICK_SECONDS] or ranked[-1:]
    by_function: dict[str, str] = {}
    for test in ranked:
        by_function.setdefault(test.partition("[")[0], test)
    if len(by_function) >= wanted:  # other functions tell more than other parameters
        ranked = list(by_function.values())
    if len(ranked) <= wanted or wanted == 1:
        return ranked[:wanted]
    evenly = [ranked[step * (len(ranked) - 1) // (wanted - 1)] for step in range(wanted)]
    return [evenly[0], evenly[-1], *evenly[1:-1]]


def _within_budget(tests: Sequence[str], seconds: Mapping[str, float]) -> Iterator[str]:
    """Each file costs its imports, on both sides."""
    taken, files, spent = 0, set[str](), 0.0
    for test in tests:
        with_file = files | {test.partition("::")[0]}
        if len(with_file) <= _MOST_FILES and spent + seconds[test] <= _SECONDS_IN_ALL:
            taken, files, spent = taken + 1, with_file, spent + seconds[test]
            yield test
        if taken == _MOST_TESTS:
            return
