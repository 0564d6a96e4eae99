"""What a report tells its reader to do if the change that failed the gate is intended."""

import shlex
from typing import NamedTuple

from pytest_pmu.gate.acceptance import can_be_accepted
from pytest_pmu.gate.accounts import account_for
from pytest_pmu.model import Outcome
from pytest_pmu.report.failure import HOW_TO_ACCEPT

_UPDATE = "If the change is intended, update the baseline with this command"
_WITHOUT_FILES = ", where BASELINE is its file, and SESSION is this run as saved by --pmu-record=SESSION"
_EXCUSE = "To excuse the tests that were not compared and keep the baseline, add this to a commit's message:"


class Advice(NamedTuple):
    sentence: str
    to_copy: tuple[str, ...]


def how_to_accept(outcome: Outcome) -> list[Advice]:
    """The first is enough by itself."""
    if not (command := accept_command(outcome)):
        return [Advice(HOW_TO_ACCEPT, outcome.to_accept)] if outcome.to_accept else []
    update = Advice(f"{_UPDATE}{'' if outcome.files else _WITHOUT_FILES}:", (command,))
    return [update, Advice(_EXCUSE, outcome.to_accept)] if outcome.to_accept else [update]


def accept_command(outcome: Outcome) -> str:
    """For a stored baseline, if a change to it would let red tests pass."""
    comparison = outcome.comparison
    if outcome.passed or comparison.new.against:
        return ""
    from pytest_pmu.gate.acceptance_lines import patterns_for

    strict = any(note.code == "inconclusive" for note in outcome.objections)
    tests = {row.test for row in comparison.rows if can_be_accepted(row) and (row.fails or strict)}
    if leaving := account_for(comparison, strict=False).to_excuse:
        tests.update(leaving, outcome.accounts.new)  # a renamed test must not drop out of the gate
    if not tests:
        return ""
    known = {each.test for side in (comparison.base, comparison.new) for each in side.measurements}
    files = (f"./{path}" if path.startswith("-") else path for path in outcome.files)
    words = ["pytest-pmu", "accept", *(files if outcome.files else ("BASELINE", "SESSION"))]
    words += ["--prune"] if leaving else []
    for pattern in patterns_for(sorted(tests), tests, known | tests):
        words += [f"-k={pattern}"] if pattern.startswith("-") else ["-k", pattern]
    return shlex.join(words)
