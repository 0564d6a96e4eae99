"""Gathering a run's acceptances, from --pmu-accept and from the commits that it gates."""

import pytest

from pytest_pmu.errors import PmuError
from pytest_pmu.gate.acceptance import check_acceptance
from pytest_pmu.measure.settings import Settings
from pytest_pmu.model import Acceptance
from pytest_pmu.plugin.link import ACCEPTANCES_KEY


def read_acceptances(config: pytest.Config, settings: Settings) -> tuple[Acceptance, ...]:
    """Call it before the baseline is measured, so that a malformed one costs no wait."""
    if hasattr(config, "workerinput"):
        import json

        return tuple(Acceptance(*each) for each in json.loads(config.workerinput.get(ACCEPTANCES_KEY, "[]")))
    given = config.getoption("pmu_accept")
    if not settings.runs_tests or not (given or settings.against):
        return ()
    from pytest_pmu.against.repository import Repository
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
    if settings.against:
        repository = Repository(settings.root)
        found += acceptances_since(repository.top, repository.resolve(settings.against))
    return tuple(dict.fromkeys(found))
