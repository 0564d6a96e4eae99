"""Gathering a run's acceptances, from --pmu-accept and from the commits that it gates."""

from contextlib import suppress

import pytest

from pytest_pmu.errors import PmuError
from pytest_pmu.gate.acceptance import check_acceptance, lets_tests_leave
from pytest_pmu.git import GitFailed, git
from pytest_pmu.measure.settings import Settings
from pytest_pmu.model import Acceptance
from pytest_pmu.sessions.redacting import redacted_value


def read_acceptances(config: pytest.Config, settings: Settings, commit: str | None) -> tuple[Acceptance, ...]:
    """`commit` is the baseline's. Call it before measuring, so that a malformed one costs no wait."""
    given = config.getoption("pmu_accept")
    if not settings.runs_tests or not (given or commit):
        return ()
    from pytest_pmu.gate.trailers import acceptances_since, trailers_in

    # A value may be empty, have several lines, or keep the trailer's name, as a workflow finds it.
    lines = (line.strip() for value in given or () for line in value.splitlines())
    found = [
        Acceptance(text, "--pmu-accept") for line in lines if line for text in trailers_in(line) or [line]
    ]
    for acceptance in found:
        check_acceptance(acceptance)
    if found and not settings.steady:
        raise PmuError("--pmu-accept allows a rise over a baseline. Add --pmu-against or --pmu-compare.")
    if commit and settings.against:
        found += acceptances_since(settings.root, commit)
    elif commit:
        # A stored baseline takes a rise through `pytest-pmu accept`. It may be of a commit that is not here.
        with suppress(PmuError, GitFailed, OSError):
            git(settings.root, "merge-base", "--is-ancestor", "--end-of-options", commit, "HEAD")
            found += filter(lets_tests_leave, acceptances_since(settings.root, commit))
    return redacted_value(tuple(dict.fromkeys(found)))  # a line with pytest's id then matches ours
