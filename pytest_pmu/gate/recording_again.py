"""The command that renews a stored baseline whose counts can no longer be compared."""

import shlex
from dataclasses import replace

from pytest_pmu.model import Note, Outcome


def saying_how_to_record_again(outcome: Outcome, baseline: str) -> Outcome:
    """`baseline` is its path."""
    if not any(row.verdict == "not-comparable" for row in outcome.comparison.rows):
        return outcome
    commit = outcome.comparison.base.revision.get("commit")
    code = f"commit {commit[:7]}" if isinstance(commit, str) else "the code that it stands for"
    text = (
        f"the baseline is not comparable. To record it again, check out {code} and run, "
        f"with your usual options: pytest {shlex.quote(f'--pmu-record={baseline}')}"
    )
    return replace(outcome, warnings=(*outcome.warnings, Note("record-again", text)))
