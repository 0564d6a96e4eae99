"""Attempts at the tests that run before pytest reports them."""

from collections.abc import Mapping
from traceback import format_exc
from typing import TYPE_CHECKING, NamedTuple

import pytest

from pytest_pmu.errors import PmuError
from pytest_pmu.gate.ruling import Ruling
from pytest_pmu.measure.attempt import Attempt, PlannedTest, Steps, advance
from pytest_pmu.measure.job import RunStopped
from pytest_pmu.plugin.executors import Executors
from pytest_pmu.plugin.progress import progress_of
from pytest_pmu.report.progress import Activity
from pytest_pmu.room import lack_of_room

if TYPE_CHECKING:
    from pytest_pmu.workers.messages import Released


class Ended(NamedTuple):
    attempt: Attempt
    released: "list[Released]"
    """What the teardown of wider fixtures had to report, if that has taken place already."""


class Attempts:
    """Once one test must be measured again, all that are left are measured, and the suspects go on together.

    Only one worker may have fixtures alive, so going test by test would set wide ones up again each time.
    """

    def __init__(self, executors: Executors) -> None:
        self._executors = executors
        self._waiting: dict[pytest.Item, PlannedTest] = {}
        self._ended: dict[pytest.Item, Ended] = {}

    def may_run_ahead(self, session: pytest.Session, planned: Mapping[pytest.Item, PlannedTest]) -> None:
        """Unless the run may stop at a failure, or xdist decides which tests come next."""
        config = session.config
        if not (
            config.getoption("maxfail")
            or config.getoption("stepwise", False)
            or hasattr(config, "workerinput")
        ):
            self._waiting = {
                item: planned[item] for item in session.items if item in self._executors.isolated
            }

    def take(self, item: pytest.Item, planned: PlannedTest) -> Ended:
        if item in self._ended:
            return self._ended.pop(item)
        together = self._waiting.pop(item, None) is not None and bool(self._waiting)
        steps = planned.attempt(self._executors.of(item))
        again = False
        while not (attempt := self._step(item, steps, again=again)):
            if together:
                self._finish_together(item, steps)
                return self._ended.pop(item)
            again = True
        return Ended(attempt, [])

    def _finish_together(self, first: pytest.Item, its_steps: Steps) -> None:
        going = {item: planned.attempt(self._executors.of(item)) for item, planned in self._waiting.items()}
        self._waiting = {}
        released: dict[pytest.Item, list[Released]] = {item: [] for item in (first, *going)}
        released[first] += self._executors.release_workers(first, next(iter(going)))
        joining = {first: its_steps}  # it is one step ahead
        turn = 0
        while going:
            items = list(going)
            for item, following in zip(items, [*items[1:], None], strict=True):
                if attempt := self._step(item, going[item], len(items), turn, again=turn > 0):
                    self._ended[item] = Ended(attempt, released[item])
                    del going[item]
                released[item] += self._executors.release_workers(item, following)
            going, joining = joining | going, {}
            turn += 1

    def _step(
        self, item: pytest.Item, steps: Steps, total: int = 0, turn: int = 0, *, again: bool
    ) -> Attempt | None:
        """Advance an attempt, and show that as progress."""
        isolated = item in self._executors.isolated
        activity: Activity = "measuring again" if again else "measuring"
        with progress_of(item).step(item, activity, total, str(turn) if again else "", isolated=isolated):
            return _advance(steps)


def _advance(steps: Steps) -> Attempt | None:
    try:
        return advance(steps)
    except PmuError as error:
        cause = str(error)
    except RunStopped as stop:
        pytest.exit(*stop.args)
    except pytest.exit.Exception:
        raise
    except Exception:  # raised from a hook, it would skip other plugins' setup and break their teardown
        cause = f"pytest-pmu could not measure this test.\n{lack_of_room() or format_exc()}"
    return Attempt(ruling=Ruling("fail", (cause,)))
