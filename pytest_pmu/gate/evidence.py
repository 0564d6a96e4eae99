"""Judging an unmarked test by its lines, since one of those is what a caller of the project pays."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice, pairwise

from pytest_pmu.events.extras import BLOCKED, NATIVE_FIGURES, PEAK, WORK
from pytest_pmu.gate.tolerance import name_key, parse_tolerance
from pytest_pmu.model import Measurement, Note, Profile, Row, TestLine

FIGURES = (PEAK, BLOCKED, *NATIVE_FIGURES)
"""The extra ones."""
_TOLERANCES = ("40%", "cpu-time=50%+200us", "retained-bytes=50%+64kB")
_LEAST_RISE = {"instructions": 1500, "bytecodes": 30}
REPORTED_RISE = 0.1
"""A line that rises by this share is reported, though it passes."""
_BROAD_RISE, _TESTS_OF_A_BROAD_RISE = 0.2, 5
_BROAD = Note(
    "broad-rise", f"{_TESTS_OF_A_BROAD_RISE} or more tests rose by over {_BROAD_RISE:.0%} for one cause"
)


def tolerances_beside(given: Sequence[str]) -> tuple[str, ...]:
    """Those of such a test, where the run's settings say nothing."""
    names = {name and name_key(name) for name, _ in map(parse_tolerance, given)}
    return tuple(each for each in _TOLERANCES if parse_tolerance(each)[0] not in names)


def rows_of(rows: Sequence[Row], base: Sequence[Measurement], new: Sequence[Measurement]) -> list[Row]:
    """Its rows that could be compared, and one for its worst line. Nothing else may fail such a test."""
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
            found += _with_worst_line(row, base, new)
    return found


def _with_worst_line(whole: Row, base: Sequence[Measurement], new: Sequence[Measurement]) -> list[Row]:
    from pytest_pmu.profiles.diff import culprits

    was, now = (next(each for each in side if each.backend == whole.backend) for side in (base, new))
    worst = max(_risen_lines(whole, was, now), key=lambda row: row.change or 0, default=None)
    if max((row.change or 0) for row in (whole, worst or whole)) <= REPORTED_RISE:
        return [whole]
    blamed = culprits(was.profiles, now.profiles)
    return [replace(row, culprits=blamed) for row in (whole, worst) if row]


def _risen_lines(whole: Row, was: Measurement, now: Measurement) -> Iterator[Row]:
    """Only the whole test is measured again, so it must bear out a line's rise."""
    assert whole.base is not None and whole.new is not None
    earlier = {profile.event: profile for profile in was.profiles if profile.samples is None}
    profile = next((p for p in now.profiles if p.event in WORK and p.event in earlier), None)
    if profile is None:
        return
    before, file = earlier[profile.event], whole.test.partition("::")[0]
    in_whole_test = whole.base / max(sum(before.costs.values()), 1)
    for line, old, new in (_lines if before.lines and profile.lines else _calls)(before, profile, file):
        is_borne_out = 2 * (whole.new - whole.base) >= (new - old) * in_whole_test
        if old and new - old > _LEAST_RISE[profile.event] and is_borne_out:
            allowance = parse_tolerance(whole.tolerance)[1].allowance(old)
            yield replace(
                whole,
                name=f"line({profile.event})",
                base=old,
                new=new,
                verdict="regressed" if new - old > allowance else "unchanged",
                allowed=allowance / old,
                noise=None,
                extra=True,
                line=line,
            )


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
            calls = (pair for pair in pairwise(stack) if pair[0].file == file != pair[1].file)
            for caller, called in islice(calls, 1):
                its_costs[TestLine(file, caller.line, f"its calls of {called.function}")] += cost
    return ((line, costs[0][line], cost) for line, cost in costs[1].items())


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
