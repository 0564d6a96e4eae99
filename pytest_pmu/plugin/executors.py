"""Where jobs run: in pytest's own process, or in workers."""

import os
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import pytest

from pytest_pmu.errors import PmuError
from pytest_pmu.measure.job import Job, PassResult
from pytest_pmu.measure.planned import PlannedTest
from pytest_pmu.measure.settings import Settings
from pytest_pmu.plugin.progress import Progress
from pytest_pmu.plugin.runner import Runner
from pytest_pmu.workers.start import Start, interpreter_options

if TYPE_CHECKING:
    from pytest_pmu.workers.pool import Pool, Site
    from pytest_pmu.workers.process import Ending


class Workers:
    """Opens the pools of one run."""

    def __init__(self, config: pytest.Config, settings: Settings) -> None:
        """Make it early: the workers must not find what collecting other tests does to this process."""
        self._config, self._settings = config, settings
        self.progress = Progress(config)
        self.xdist_inputs: list[Mapping[str, Any]] = []
        self.start = Start(
            interpreter=(sys.executable, *interpreter_options()),
            arguments=tuple(map(os.fspath, config.invocation_params.args)),
            directory=config.invocation_params.dir,
            environment=dict(os.environ),
            sys_path=tuple(map(os.fspath, sys.path)),
            root=settings.root,
            rootdir=config.rootpath,
            program=sys.argv[0] if sys.argv else "pytest",
        )

    def pool(self, tests: Sequence[PlannedTest], start: Start, site: "Site | None" = None) -> "Pool":
        from pytest_pmu.workers.messages import Briefing
        from pytest_pmu.workers.pool import Pool

        config, settings = self._config, self._settings
        briefing = Briefing(
            start,
            settings.tables,
            settings.formulas,
            settings.timeout,
            settings.steady,
            # pytest-randomly's new seed for each run would give each run other work.
            random_seed=None if settings.steady else config.getoption("randomly_seed", None),
            workerinput=getattr(config, "workerinput", None),
            working_tree=site and site.working_tree,
            watch=site and site.watch,
        )
        capture = config.getoption("capture", None) not in ("no", "tee-sys")
        return Pool(
            briefing, tests, self.progress, capture=capture, xdist_inputs=self.xdist_inputs, site=site
        )

    def report_endings(self, endings: "Iterable[Ending]") -> None:
        """They belong to no test. These two hooks reach the terminal from an xdist worker too."""
        name, hook = "the measuring process", self._config.hook
        for ending in dict.fromkeys(endings):
            if ending.failed:
                report = pytest.CollectReport(name, "failed", ending.text, None, when="exit")
                hook.pytest_collectreport(report=report)
                continue
            warning = pytest.PytestWarning(f"As it exited, {name} printed:\n{ending.text}")
            message = warnings.WarningMessage(warning, pytest.PytestWarning, "pytest-pmu", 0)
            arguments = {"warning_message": message, "when": "runtest", "nodeid": "", "location": None}
            hook.pytest_warning_recorded.call_historic(kwargs=arguments)


class TodaysExecutor:
    """An `Executor` that sends each job to the pool, unless its test stays in pytest's process."""

    def __init__(
        self,
        pool: "Pool | None",
        here: Mapping[str, pytest.Item],
        runner: Runner,
        workers: Workers,
        *,
        ahead: bool,
    ) -> None:
        """`ahead` is whether the jobs run before the tests' reported runs, rather than inside them."""
        self.root = pool.root if pool else workers.start.root
        self._pool, self._here, self._runner = pool, here, runner
        self._progress, self._ahead = workers.progress, ahead

    def run(self, jobs: Sequence[Job], activity: str, on_result: Callable[[Job, PassResult], None]) -> None:
        if self._pool and (isolated := [job for job in jobs if job.test not in self._here]):
            self._pool.run(isolated, activity, on_result)
        own = [job for job in jobs if job.test in self._here]
        for job, following in pairwise([*own, None]):
            assert job
            self._progress.step(activity, job.test, len(own))
            on_result(job, self._run_here(job, following and self._here[following.test]))

    def _run_here(self, job: Job, following: pytest.Item | None) -> PassResult:
        item = self._here[job.test]
        try:
            if not self._ahead:
                return self._runner.run(item, job)
            result = self._runner.run_ahead(item, job, following)
        except PmuError as error:
            return PassResult(error=str(error))
        return result._replace(reports=result.reports.to_plain(item.config, ()))
