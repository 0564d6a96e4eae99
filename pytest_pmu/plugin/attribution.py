"""The runs that find each Python function's share of a measurement."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pytest

from pytest_pmu.model import Measurement
from pytest_pmu.plugin.link import Link
from pytest_pmu.plugin.runner.runner import Runner
from pytest_pmu.plugin.trial import Case, Trial

if TYPE_CHECKING:
    from pytest_pmu.plugin.isolation.pool import Children


class Attribution:
    def __init__(self, runner: Runner, link: Link) -> None:
        self._runner = runner
        self._link = link

    def explain(
        self, children: "Children | None", item: pytest.Item, case: Case, measurements: Sequence[Measurement]
    ) -> Sequence[Measurement]:
        """Now, for a test that is about to fail its gate."""
        return measurements

    def add(self, item: pytest.Item, case: Case, trial: Trial) -> None:
        """An attempt at a test has been reported."""

    def run(self, children: "Children | None", session: pytest.Session) -> None:
        """After the last test, while the children are still there."""
