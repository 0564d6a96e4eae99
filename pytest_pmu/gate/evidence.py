"""Judging an unmarked test by its lines, since one of those is what a caller of the project pays."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from math import isclose

from pytest_pmu.events.extras import BLOCKED, NATIVE_FIGURES, PEAK, WORK
from pytest_pmu.gate.tolerance import name_key, parse_tolerance
from pytest_pmu.model import Measurement, Note, Profile, Row, Stack, TestLine

FIGURES = (PEAK, BLOCKED, *NATIVE_FIGURES)
"""The extra ones."""
_TOLERANCES = ("40%", "cpu-time=50%+200us", "retained-bytes=50%+64kB")
_LEAST_RISE = {"instructions": 1500, "bytecodes": 30}
_REPORTED_RISE = 0.1
_ALIKE = 0.1
_BROAD_RISE, _TESTS_OF_A_BROAD_RISE = 0.2, 5
_BROAD = Note(
    "broad-rise", f"{_TESTS_OF_A_BROAD_RISE} or more tests rose by over {_BROAD_RISE:.0%} for one cause"
)


def tolerances_beside(given: Sequence[str]) -> tuple[str, ...]:
    """Those of such a test, where the run's settings say nothing."""
    names = {name and name_key(name) for name, _ in map(parse_tolerance, given)}
    return tuple(each for each in _TOLERANCES if parse_tolerance(each)[0] not in names)


def is_slightly_worse(row: Row) -> bool:
    """Such a rise is reported, though it passes."""
    return row.evidence and row.verdict == "unchanged" and bool(row.culprits) and _is_reported(row)


def rows_of(rows: Sequence[Row], base: Sequence[Measurement], new: Sequence[Measurement]) -> list[Row]:
    """Its rows that could be compared, and the worst line of each cause. Nothing else may fail it."""
    found = []
    for row in rows:
        if row.base is None or row.new is None or row.reason:
            continue
        change, noise = abs(row.new - row.base), (row.noise or 0) * row.base
        row, work = replace(row, evidence=True, notes=()), row.name.partition(":")[0]
        if not (row.verdict and work in WORK):
            found.append(row)
        elif change <= max(_LEAST_RISE[work], noise):
            found.append(replace(row, verdict="unchanged", culprits=()))
        else:
            found += _with_worst_lines(row, base, new)
    return found


def _with_worst_lines(whole: Row, base: Sequence[Measurement], new: Sequence[Measurement]) -> list[Row]:
    from pytest_pmu.profiles.diff import culprits

    was, now = (next(each for each in side if each.backend == whole.backend) for side in (base, new))
    earlier = {profile.event: profile for profile in was.profiles if profile.samples is None}
    after = next((p for p in now.profiles if p.event in WORK and p.event in earlier), None)
    if after is None:
        return (
            [replace(whole, culprits=culprits(was.profiles, now.profiles))]
            if _is_reported(whole)
            else [whole]
        )
    before, file = earlier[after.event], whole.test.partition("::")[0]
    calls = _risen(whole, before, _calls(before, after, file))
    lines = _risen(whole, before, _lines(before, after, file)) if before.lines and after.lines else calls
    if not any(map(_is_reported, (whole, *lines))):
        return [whole]
    blamed = culprits(was.profiles, now.profiles)
    worst = {row.line: replace(row, culprits=blamed) for row in (whole, *lines[:1])}
    # A smaller cause must not be accepted with the greatest. Stacks tell them apart by call, but not by line.
    told = [each.frame for each in blamed[:1]]
    for call in (row for row in calls if row.fails and len(calls) > 1):
        own = culprits([_of_call(call, before)], [_of_call(call, after)])
        if own and own[0].frame.own and own[0].frame not in told:
            told.append(own[0].frame)
            line = next((row for row in lines if row.fails and _rose_alike(row, call)), call)
            worst[line.line] = replace(line, culprits=own)
    return list(worst.values())


def _is_reported(row: Row) -> bool:
    return (row.change or 0) > _REPORTED_RISE


def _rose_alike(*rows: Row) -> bool:
    return isclose(*((row.new or 0) - (row.base or 0) for row in rows), rel_tol=_ALIKE)


def _risen(whole: Row, before: Profile, costs: Iterable[tuple[TestLine, int, int]]) -> list[Row]:
    """The worst first. Only the whole test is measured again, so it must bear out a line's rise."""
    assert whole.base is not None and whole.new is not None
    in_whole_test, rows = whole.base / max(sum(before.costs.values()), 1), []
    for line, old, new in costs:
        is_borne_out = 2 * (whole.new - whole.base) >= (new - old) * in_whole_test
        if old and new - old > _LEAST_RISE[before.event] and is_borne_out:
            allowance = parse_tolerance(whole.tolerance)[1].allowance(old)
            row = replace(
                whole,
                name=f"line({before.event})",
                base=old,
                new=new,
                verdict="regressed" if new - old > allowance else "unchanged",
                allowed=allowance / old,
                noise=None,
                extra=True,
                line=line,
            )
            rows.append(row)
    return sorted(rows, key=lambda row: -(row.change or 0))


def _lines(before: Profile, after: Profile, file: str) -> Iterator[tuple[TestLine, int, int]]:
    """Each line of the test's file, with what it cost and costs."""
    for function, lines in (after.lines or {}).items():
        old_lines = (before.lines or {}).get(function, ())
        if function[1] == file and [each.checksum for each in old_lines] == [each.checksum for each in lines]:
            for old, line in zip(old_lines, lines, strict=True):
                yield TestLine(file, line.number, line.text.strip()), old.inclusive, line.inclusive


def _calls(before: Profile, after: Profile, file: str) -> Iterator[tuple[TestLine, int, int]]:
    """Where lines are not counted, all of a test's calls of one function stand for a line."""
    costs: tuple[Counter[TestLine], ...] = Counter(), Counter()
    for profile, its_costs in zip((before, after), costs, strict=True):
        for stack, cost in profile.costs.items():
            if call := _call_in(stack, file):
                its_costs[call] += cost
    return ((line, costs[0][line], cost) for line, cost in costs[1].items())


def _call_in(stack: Stack, file: str) -> TestLine | None:
    for caller, called in pairwise(stack):
        if caller.file == file != called.file:
            return TestLine(file, caller.line, f"its calls of {called.function}")
    return None


def _of_call(call: Row, profile: Profile) -> Profile:
    file = call.test.partition("::")[0]
    costs = {stack: cost for stack, cost in profile.costs.items() if _call_in(stack, file) == call.line}
    return profile._replace(costs=costs)


def with_broad_rises(rows: Mapping[str, list[Row]]) -> Mapping[str, list[Row]]:
    """By test. A rise that many tests share fails, though it is too small to fail one of them."""
    risen = [row for own in rows.values() for row in own if _may_be_broad(row)]
    tests = Counter(row.suspects[0].function for row in risen)
    broad = [row for row in risen if tests[row.suspects[0].function] >= _TESTS_OF_A_BROAD_RISE]

    def failed(row: Row) -> Row:
        if row.fails or row not in broad:
            return row
        return replace(
            row, verdict="regressed", tolerance=f"{_BROAD_RISE:.0%}", allowed=_BROAD_RISE, notes=(_BROAD,)
        )

    return {test: list(map(failed, own)) for test, own in rows.items()} if broad else rows


def _may_be_broad(row: Row) -> bool:
    is_count = row.evidence and bool(row.suspects) and not row.extra
    # A wider tolerance than the usual one is the user's, and holds here too.
    return is_count and row.tolerance == _TOLERANCES[0] and (row.change or 0) > _BROAD_RISE
