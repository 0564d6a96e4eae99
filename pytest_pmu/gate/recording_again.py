"""The command that renews a stored baseline whose counts can no longer be compared."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

from pytest_pmu.model import Note, Outcome

_OF_COMPARING = ("--pmu-compare", "--pmu-record", "--pmu-report", "--pmu-accept")
_SESSION_SUFFIXES = (".pmu", ".jsonl")


def saying_how_to_record_again(outcome: Outcome, baseline: str, arguments: Sequence[str] = ()) -> Outcome:
    """`baseline` is its path, and `arguments` are those that pytest was given to compare with it."""
    if not any(row.verdict == "not-comparable" for row in outcome.comparison.rows):
        return outcome
    commit = outcome.comparison.base.revision.get("commit")
    code = f"commit {commit[:7]}" if isinstance(commit, str) else "the code that it is to stand for"
    command = shlex.join(["pytest", f"--pmu-record={baseline}", *_without_comparing(arguments)])
    text = f"the baseline is not comparable. To record it again, check out {code} and run: {command}"
    return replace(outcome, warnings=(*outcome.warnings, Note("record-again", text)))


def _without_comparing(arguments: Sequence[str]) -> list[str]:
    kept = []
    for previous, word in zip(["", *arguments], arguments, strict=False):
        if previous in ("--pmu-compare", "--pmu-record"):  # their value is optional
            is_value = word.endswith(_SESSION_SUFFIXES)
        else:
            is_value = previous in _OF_COMPARING
        if not is_value and word.partition("=")[0] not in _OF_COMPARING:
            kept.append(word)
    return kept
