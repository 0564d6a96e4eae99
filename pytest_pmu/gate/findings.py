"""Grouping the rises of a comparison by their cause."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from pytest_pmu.gate.acceptance import can_be_accepted
from pytest_pmu.gate.evidence import is_slightly_worse
from pytest_pmu.gate.suspects import name_of
from pytest_pmu.model import Comparison, Culprit, Finding, Frame, Profile, Row, Session

_MOST_NAMES = 2
_LOOP_OR_COPY = re.compile(
    r"\b(?:for|while) |\b(?:list|dict|set|tuple|sorted|deepcopy|copy|index)\(|\[:\]|\[\*|\{\*\*"
)


def findings_in(comparison: Comparison, *, strict: bool) -> tuple[Finding, ...]:
    groups: defaultdict[object, list[Row]] = defaultdict(list)
    for row in filter(_is_news, comparison.rows):
        cause = row.suspects[0] if row.suspects else None
        groups[(cause.function, cause.file) if cause else row.test].append(row)
    found = (_finding(sorted(rows, key=_precedence), comparison, strict) for rows in groups.values())
    return tuple(sorted(found, key=lambda each: _precedence(each.rows[0])))


def culprit_of(finding: Finding) -> tuple[Row, Culprit] | None:
    """The worst of its rows that has the cause among its culprits, and that culprit."""
    pairs = ((row, culprit) for row in finding.rows for culprit in row.culprits)
    if cause := finding.cause:
        pairs = (pair for pair in pairs if name_of(pair[1].frame) == cause.function)
    return next(pairs, None)


def _is_news(row: Row) -> bool:
    if is_slightly_worse(row) or row.verdict == "accepted":
        return True
    return can_be_accepted(row) and (row.fails or not row.evidence)


def _precedence(row: Row) -> tuple[int, float]:
    size = math.inf if row.change is None else abs(row.change)
    # A share of almost nothing says little, so an extra figure counts in multiples of its tolerance.
    if row.extra and row.allowed and not row.line:
        size = size / abs(row.allowed) / 4
    return ["regressed", "accepted", "inconclusive", "unchanged"].index(row.verdict or ""), -size


def _finding(rows: Sequence[Row], comparison: Comparison, strict: bool) -> Finding:
    red = [row for row in rows if row.fails or (strict and row.verdict == "inconclusive")]
    finding = Finding(rows[0].suspects[0] if rows[0].suspects else None, tuple(rows))
    if not red:
        return finding
    from pytest_pmu.gate.acceptance_lines import line_for_function, lines_to_accept

    tests = set(finding.tests)
    of_tests = [row for row in comparison.rows if row.test in tests]
    if not comparison.new.against:
        line = ""
    elif finding.cause:
        line = line_for_function(finding.cause.function, red, of_tests)
    else:
        line = "\n".join(lines_to_accept([row for row in of_tests if not row.suspects], (), strict=strict))
    return replace(
        finding,
        to_accept=line,
        may_be_quadratic=_has_new_loop(finding, comparison),
        edited_names=_edited_names(finding, comparison),
    )


def _profiles_of(test: str, session: Session) -> list[Profile]:
    return [each for m in session.measurements if m.test == test for each in m.profiles]


def _edited_names(finding: Finding, comparison: Comparison) -> tuple[Frame, ...]:
    from pytest_pmu.profiles.diff import edited_functions

    names, test = comparison.new.edited_names, finding.rows[0].test
    if not names:
        return ()
    cause = (finding.cause.function, finding.cause.file) if finding.cause else ("", "")
    before, after = _profiles_of(test, comparison.base), _profiles_of(test, comparison.new)
    if cause in ((name_of(each), each.file) for each in edited_functions(before, after)):
        return ()
    ran = [each for profile in after for each in (profile.lines or {}).items()]
    of_cause = [each for each in ran if each[0] == cause]
    for functions in (of_cause, ran):
        texts = (text for (name, _), lines in functions for text in (name, *(line.text for line in lines)))
        words = set(re.findall(r"\w+", " ".join(texts)))
        if mentioned := [each for each in names if each.function in words]:
            return tuple(mentioned[:_MOST_NAMES])
    return tuple(each for each in names if not each.function)[:_MOST_NAMES]


def _has_new_loop(finding: Finding, comparison: Comparison) -> bool:
    if not (finding.cause and (blamed := culprit_of(finding))):
        return False
    row, culprit = blamed
    function = culprit.frame.function, culprit.frame.file

    def texts_in(session: Session) -> set[str]:
        profiles = _profiles_of(row.test, session)
        return {line.text.strip() for each in profiles for line in (each.lines or {}).get(function, ())}

    earlier, now = texts_in(comparison.base), texts_in(comparison.new)
    if "" in earlier or not culprit.lines or culprit.lines[0].text in earlier:
        return False
    # A loop whose line has only been edited is not new.
    words = _LOOP_OR_COPY.findall(culprit.lines[0].text)
    return any(sum(word in text for text in now) > sum(word in text for text in earlier) for word in words)
