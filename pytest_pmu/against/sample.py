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
_TESTS_AFTER_A_LASTING_CHANGE = 4
_MOST_SLOW_TESTS, _MOST_SLOWED_TESTS = 8, 3
_SLOWED, _SLOWED_SECONDS = 2, 0.0005


def sample(
    probes: Sequence[Probe], surveyed: Surveyed, usable: Callable[[str], bool], *, reaches_all: bool
) -> list[str]:
    """Each changed function gets its first test before any gets a second, until the budget is used."""
    reaching: defaultdict[int, dict[str, int]] = defaultdict(dict)
    for test, hits in surveyed.hits.items():
        for number, count in hits.items():
            reaching[number][test] = count
    blocks: defaultdict[int | None, list[dict[str, int]]] = defaultdict(list)
    for number, counts in sorted(reaching.items()):
        blocks[probes[number].function].append(counts)
    entered = {probes[number].place.file for number in reaching if probes[number].kind is Kind.FUNCTION}
    spread, wishes = partial(_spread, surveyed.seconds, usable), []
    for number, calls in sorted(reaching.items()):
        kind, place, _ = probes[number]
        if kind in _TESTS_FOR and not (kind in (Kind.FILE, Kind.NEIGHBOUR) and place.file in entered):
            wanted = _TESTS_FOR[kind]
            of_edits = _in_turn([spread(counts, wanted) for counts in blocks[number]])
            wishes.append(of_edits[: max(wanted, len(blocks[number]))] or spread(calls, wanted))
    every_test = dict.fromkeys(surveyed.hits, 0)
    # No probe follows what was read on import: data, or a module that a loader of its own has compiled.
    read = {probes[number].place.file for number in surveyed.at_import if probes[number].kind is Kind.FILE}
    if reaches_all or read - entered:
        wishes.append(spread(every_test, _TESTS_FOR_ALL))
    # A test is timed with the imports of its file, so this gates those too.
    for path in sorted(_places_of_lasting_changes(probes, surveyed)):
        of_file = {test: 0 for test in every_test if test.startswith(path.strip("."))}
        wanted = _TESTS_AFTER_A_LASTING_CHANGE
        wishes.append(spread(of_file, wanted) or spread(every_test, wanted))
    return list(_within_budget(_in_turn(wishes), surveyed.seconds))


def _places_of_lasting_changes(probes: Sequence[Probe], surveyed: Surveyed) -> set[str]:
    """The test files or folders in which changed code ran whose result may be kept for later tests.

    That is code which runs on import, or for few tests, as it does in a shared fixture or behind a cache.
    """
    places = {at for number, at in surveyed.at_import.items() if probes[number].kind in _TESTS_FOR}
    reaching: defaultdict[int, list[str]] = defaultdict(list)
    for test, hits in surveyed.hits.items():
        for number in hits:
            reaching[number].append(test)
    for number, tests in reaching.items():
        if len(tests) < _TESTS_FOR.get(probes[number].kind, 0):
            places.add(tests[0].partition("::")[0])
    return places


def tests_to_time(probes: Sequence[Probe], surveyed: Surveyed, usable: Callable[[str], bool]) -> list[str]:
    """Those to run on the revision too, since only their time shows that they belong in the sample.

    The change may be what makes a test too slow for it. A lasting change may slow a test that never runs it.
    """
    seconds, lasts = surveyed.seconds, bool(_places_of_lasting_changes(probes, surveyed))
    slow = (test for test in seconds if seconds[test] > _QUICK_SECONDS)
    suspect = (
        test for test in slow if lasts or any(probes[n].kind in _TESTS_FOR for n in surveyed.hits[test])
    )
    slowest = sorted(filter(usable, suspect), key=seconds.__getitem__)[-_MOST_SLOW_TESTS:]
    quick = {test for test in seconds if lasts and _SLOWED_SECONDS < seconds[test] <= _QUICK_SECONDS}
    return [test for test in seconds if test in slowest or (test in quick and usable(test))]


def slowed_tests(before: Mapping[str, float], now: Mapping[str, float]) -> list[str]:
    """A few whose seconds have risen much. They join the sample, whatever its budget."""
    slowed = (test for test, old in before.items() if now[test] > max(_SLOWED * old, old + _SLOWED_SECONDS))
    ranked = sorted(slowed, key=lambda test: (max(now[test], _QUICK_SECONDS), before[test] / now[test]))
    return ranked[:_MOST_SLOWED_TESTS]


def _in_turn(wishes: Sequence[Sequence[str]]) -> list[str]:
    return list(dict.fromkeys(test for tests in zip_longest(*wishes) for test in tests if test))


def _spread(
    seconds: Mapping[str, float], usable: Callable[[str], bool], calls: Mapping[str, int], wanted: int
) -> list[str]:
    """From the test that makes the most calls to the one that makes the fewest."""
    ranked = sorted(filter(usable, calls), key=lambda test: (-calls[test], test))
    ranked = [test for test in ranked if calls[test]] or ranked  # a fixture's work is timed, but not counted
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
