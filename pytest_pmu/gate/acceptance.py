"""Accepting a cost once: what a line `Pmu-Accept: PATTERN +N%` or `… not-compared` allows."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from pytest_pmu.errors import SpecError, did_you_mean
from pytest_pmu.events.extras import CPU_TIME, WALL_TIME, is_native
from pytest_pmu.events.names import part_and_figure
from pytest_pmu.gate.tolerance import Tolerance, name_key, parse_tolerance
from pytest_pmu.model import Acceptance, Note, Row, Session
from pytest_pmu.sessions.selection import select

# A word that ends in "]" belongs to a test's id, whatever its parameters look like.
_LAST_AMOUNT = re.compile(r'(?:^|\s)(?:(?:"(?P<quoted>[^"]+)"|(?P<name>\S+))=)?(?P<amount>[-+][^\s\]]*)$')
_WHOLE_ID = re.compile(r"[^:]+::[^\s\[]+(?:\[.*\])?")
_IN_FUNCTION = re.compile(r"in\s+((?:import )?\S+)")
_MAIN_COUNT = re.compile(r"(?:instructions|bytecodes)(?::\w+)?")
_FORM = (
    "Write the tests and then the rise, as in 'test_parse +5%' or 'test_parse +5% syscalls=+2', "
    "or else 'in Parser.parse +5%' or 'test_parse not-compared'."
)
_LONGEST_TEXT = 50_000
NOT_COMPARED = "not-compared"
_LEAVES = re.compile(rf"(?:^|\s){NOT_COMPARED}$", re.IGNORECASE)


class AcceptanceTerms(NamedTuple):
    """What an acceptance says."""

    pattern: str
    amounts: Mapping[str | None, Tolerance]
    """By the figure's `name_key`. None stands for the amount that has no name."""
    may_leave: bool
    """The tests need not be compared."""

    @property
    def function(self) -> str | None:
        """The culprit, if the line names one in the place of tests."""
        found = _IN_FUNCTION.fullmatch(self.pattern)
        return found and found[1]

    def amount_for(self, name: str) -> Tolerance | None:
        """The amount with no name is for the main count, with its `first(…)` and `mean(…)`.

        In a line that names a function, it is for every figure.
        That of a native figure is for all its parts, and that of `cpu-time` for `wall-time` too.
        """
        figure = part_and_figure(name)[1]
        keys: list[str | None] = [name_key(name)]
        if is_main_count(figure):
            keys.append(None)
        elif is_native(name):
            keys += [figure, CPU_TIME] if figure == WALL_TIME else [figure]
        if self.function:
            keys.append(None)
        return next((self.amounts[key] for key in keys if key in self.amounts), None)


def is_main_count(name: str) -> bool:
    return bool(_MAIN_COUNT.fullmatch(name_key(name)))


@lru_cache(maxsize=256)
def parse_terms(text: str) -> AcceptanceTerms:
    if len(text) > _LONGEST_TEXT:
        raise SpecError(f"it has more than {_LONGEST_TEXT:,} characters. Split it into several lines.")
    pattern, may_leave = _LEAVES.subn("", text.strip())
    pattern = pattern.rstrip()
    amounts: dict[str | None, Tolerance] = {}
    while found := _LAST_AMOUNT.search(pattern):
        name, amount = found["quoted"] or found["name"], found["amount"]
        key = name and name_key(name)
        if key in amounts:
            raise SpecError(f"it has two amounts for {name or 'the main count'}. Keep one.", text)
        try:
            amounts[key] = parse_tolerance(f"{name}={amount}" if name else amount)[1]
        except SpecError:
            raise SpecError(
                f"{amount!r} is not a rise. {_FORM}", text, text.rfind(amount), len(amount)
            ) from None
        pattern = pattern[: found.start()].rstrip()
    if not (amounts or may_leave):
        raise SpecError(f"it does not end in an amount with a plus sign. {_FORM}", text, len(text))
    if not pattern:
        raise SpecError(f"it names no tests. {_FORM} The pattern '::' matches every test.", text)
    terms = AcceptanceTerms(pattern, amounts, bool(may_leave))
    if terms.function and may_leave:
        raise SpecError(f"only tests can be not compared, and it names a function. {_FORM}", text)
    return terms


def check_acceptance(acceptance: Acceptance) -> None:
    """Raise `SpecError` if it is malformed, as far as that shows before the tests are known."""
    _matching(acceptance, ())


def _matching(acceptance: Acceptance, tests: Collection[str]) -> set[str]:
    try:
        terms = parse_terms(acceptance.text)
        if terms.function:
            return set(tests)
        pattern = terms.pattern
        try:
            return select(pattern, set(tests))
        except SpecError:
            if _WHOLE_ID.fullmatch(pattern):  # of a test that is not here, and with spaces
                return set()
            raise
    except SpecError as error:
        problem = f"the Pmu-Accept of {acceptance.origin} is malformed: {error.problem}"
        raise SpecError(problem, error.text, error.start, error.length) from None


def acceptances_by_test(
    acceptances: Sequence[Acceptance], tests: Collection[str]
) -> defaultdict[str, list[Acceptance]]:
    matched = defaultdict(list)
    for acceptance in acceptances:
        if not acceptance.merged_as:
            for test in _matching(acceptance, tests):
                matched[test].append(acceptance)
    return matched


def lets_tests_leave(acceptance: Acceptance) -> bool:
    return not acceptance.merged_as and parse_terms(acceptance.text).may_leave


def can_be_accepted(row: Row) -> bool:
    """No amount makes up for a figure that is lost or not comparable."""
    return row.verdict in ("regressed", "inconclusive") and row.base is not None and row.new is not None


def accepted(row: Row, acceptances: Sequence[Acceptance]) -> Row:
    """The row under the acceptances of its test. One of them must cover it alone: they do not add up."""
    if not acceptances or not can_be_accepted(row):
        return row
    assert row.base is not None and row.new is not None
    exceeded = []
    for acceptance in acceptances:
        terms = parse_terms(acceptance.text)
        if terms.function and terms.function not in (each.function for each in row.suspects):
            continue
        amount = terms.amount_for(row.name)
        if amount is None or amount.guards_fall != (row.new < row.base):
            continue
        source = f"'{acceptance.line}' ({acceptance.origin})"
        if abs(row.new - row.base) <= amount.allowance(row.base) * (1 + 1e-12):
            notes = (
                *(n for n in row.notes if n.code != "not-compared"),
                Note("accepted", f"accepted by {source}"),
            )
            return replace(row, verdict="accepted", acceptance=acceptance, notes=notes)
        exceeded.append(Note("acceptance-exceeded", f"{row.name} changed by more than {source} allows"))
    return replace(row, notes=(*row.notes, *exceeded))


def acceptance_warnings(base: Session, new: Session) -> Iterator[Note]:
    """For each of the run's acceptances that can have no effect."""
    tests = {*base.statuses, *(each.test for each in base.measurements)}
    unreached = [test for test, status in new.statuses.items() if status.kind == "unreached"]
    for acceptance in new.acceptances:
        source = f"'{acceptance.line}' ({acceptance.origin})"
        if acceptance.merged_as:
            yield Note(
                "acceptance-ended",
                f"{source} allows nothing: its change was merged or undone by {acceptance.merged_as}.",
            )
            continue
        matched, terms = _matching(acceptance, tests), parse_terms(acceptance.text)
        if terms.function or _matching(acceptance, unreached):
            continue
        if not matched:
            known = tests if "::" in terms.pattern else {test.rpartition("::")[2] for test in tests}
            guess = did_you_mean(terms.pattern, known)
            yield Note("acceptance-unmatched", f"{source} matches no test of the baseline.{guess}")
            continue
        names = {r.name for each in base.measurements if each.test in matched for r in each.readings}
        keys = {*map(name_key, names), *([None] if any(map(is_main_count, names)) else [])}
        for key in (key for key in terms.amounts if key not in keys and not new.partial):
            remedy = did_you_mean(key, names) if key else " Name the figure, as in NAME=+5%."
            what = key or "instructions or bytecodes"
            yield Note("acceptance-unmatched", f"{source} matches no test that measures {what}.{remedy}")
