"""The unreported run that shows measured tests to coverage or a debugger, once all counts are taken."""

from dataclasses import replace
from functools import partial

import pytest

from pytest_pmu.plugin import private
from pytest_pmu.plugin.runner.job import Job, Repeats, readings_by_region
from pytest_pmu.plugin.runner.runner import Runner
from pytest_pmu.plugin.trial import Case, Trial


class TracedRuns:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._waiting: dict[pytest.Item, Job] = {}

    def add(self, item: pytest.Item, case: Case, trial: Trial) -> None:
        if not case.route.traced_run:
            return
        known = readings_by_region(trial.measurements)
        job = case.route.jobs[0]
        once = Repeats(warmup=0, rounds=1)
        self._waiting[item] = replace(job, backend=None, groups=(), repeats=once, sample=False, known=known)

    def run(self, session: pytest.Session) -> None:
        items = list(self._waiting)
        for item, following in zip(items, [*items[1:], None], strict=False):
            self._runner.timeouts.forget()
            self._runner.run(item, self._waiting.pop(item))
            with private.captured_output(session.config, [], "teardown"):
                # A failure here was reported when the measured run had it.
                tear_down = partial(private.tear_down, session, following)
                pytest.CallInfo.from_call(tear_down, "teardown", KeyboardInterrupt)
