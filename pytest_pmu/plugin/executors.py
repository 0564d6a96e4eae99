"""Where a test's jobs run: in pytest's own process, or in workers."""

import os
import sys
import warnings
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import pytest

from pytest_pmu.backends.protocol import Launcher
from pytest_pmu.measure.job import Executor, Job, PassResult
from pytest_pmu.measure.settings import Settings
from pytest_pmu.plugin import private
from pytest_pmu.plugin.identity import parameter_fingerprint
from pytest_pmu.plugin.runner import Runner

if TYPE_CHECKING:
    from pytest_pmu.workers.messages import Released
    from pytest_pmu.workers.pool import Pool
    from pytest_pmu.workers.process import Ending, Worker
    from pytest_pmu.workers.surroundings import Surroundings

SURROUNDINGS = pytest.StashKey["Surroundings"]()
"""Where workers are to start, if not as this process did."""
WORKERS_MODULES = pytest.StashKey[set[str]]()
"""The top-level modules that workers imported. Each adds its own as it ends."""


class _InProcess(NamedTuple):
    runner: Runner
    item: pytest.Item

    def run(self, job: Job) -> PassResult:
        return self.runner.run(self.item, job)


class Executors:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self.isolated: dict[pytest.Item, str] = {}
        """The tests that run in workers, with their ids."""
        self._pool: Pool | None = None
        self._early: Worker | None = None

    def start_early(self, config: pytest.Config, settings: Settings, launcher: Launcher) -> None:
        """Start the worker that the tests will probably need, while pytest collects them."""
        from pytest_pmu.workers.process import Worker

        with suppress(OSError):  # if it is needed, starting it again reports that
            self._early = Worker(_surroundings(config, settings), launcher, 0, capture=_captures(config))

    def isolate(
        self,
        config: pytest.Config,
        settings: Settings,
        tests: Mapping[pytest.Item, str],
        new: Collection[pytest.Item],
    ) -> None:
        """Have these tests run in workers. Call it before any test can change the environment."""
        from pytest_pmu.workers.messages import Briefing
        from pytest_pmu.workers.pool import Pool

        self.isolated, self._config = dict(tests), config
        surroundings = _surroundings(config, settings)
        briefing = Briefing(
            surroundings,
            settings.tables,
            settings.formulas,
            settings.timeout,
            tests={test: surroundings.copy_of(item.path) for item, test in tests.items()},
            known_files=frozenset(test.partition("::")[0] for item, test in tests.items() if item not in new),
            workerinput=getattr(config, "workerinput", None),
            # pytest-randomly's new seed for each run would give each run other work.
            random_seed=None if settings.steady else config.getoption("randomly_seed", None),
        )
        fingerprints = {test: parameter_fingerprint(item) for item, test in tests.items()}
        self._pool = Pool(briefing, fingerprints, self._early, capture=_captures(config))
        config.stash[WORKERS_MODULES] = self._pool.modules

    def of(self, item: pytest.Item) -> Executor:
        return self._pool if self._pool and item in self.isolated else _InProcess(self._runner, item)

    def release_workers(self, item: pytest.Item, following: pytest.Item | None) -> "list[Released]":
        """After an isolated test, end the wider fixtures that the following test does not share."""
        assert self._pool
        if following is None or following not in self.isolated:
            self._pool.release(None)
        elif following.parent is not item.parent:  # siblings share them all
            self._pool.release(self.isolated[following])
        return self._pool.take_released()

    def release(self, item: pytest.Item, following: pytest.Item | None) -> None:
        """The same wherever the test ran, for a run that is not reported."""
        if item in self.isolated:
            self.release_workers(item, following)
        else:
            private.tear_down_quietly(item.session, None if following in self.isolated else following)
        self._runner.timeouts.forget()

    def close(self) -> None:
        """From here on, every test runs in pytest's process."""
        self.isolated = {}
        for ending in self._pool.close() if self._pool else ():
            _report(self._config, ending)
        if self._early:
            self._early.kill()


def _captures(config: pytest.Config) -> bool:
    return config.getoption("capture", None) not in ("no", "tee-sys")


def _report(config: pytest.Config, ending: "Ending") -> None:
    """It belongs to no test. These two hooks reach the terminal from an xdist worker too."""
    name = "the measuring process"
    if ending.failed:
        report = pytest.CollectReport(name, "failed", ending.text, None, when="exit")
        config.hook.pytest_collectreport(report=report)
    else:
        warning = pytest.PytestWarning(f"As it exited, {name} printed:\n{ending.text}")
        message = warnings.WarningMessage(warning, pytest.PytestWarning, "pytest-pmu", 0)
        arguments = {"warning_message": message, "when": "runtest", "nodeid": "", "location": None}
        config.hook.pytest_warning_recorded.call_historic(kwargs=arguments)


def _surroundings(config: pytest.Config, settings: Settings) -> "Surroundings":
    from pytest_pmu.workers.surroundings import Surroundings, interpreter_options

    return config.stash.get(SURROUNDINGS, None) or Surroundings(
        interpreter=(sys.executable, *interpreter_options()),
        arguments=tuple(map(os.fspath, config.invocation_params.args)),
        directory=config.invocation_params.dir,
        environment=dict(os.environ),
        sys_path=tuple(map(os.fspath, sys.path)),
        root=settings.root,
        rootdir=config.rootpath,
        temporary=private.temporary_folder(config),
        program=sys.argv[0] if sys.argv else "pytest",
    )
