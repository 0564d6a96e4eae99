"""The children of one pytest process. At most one of them has fixtures alive."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field

import pytest

from pytest_pmu.backends.valgrind.launch import Simulation
from pytest_pmu.plugin import private
from pytest_pmu.plugin.identity import parameter_fingerprint, test_id
from pytest_pmu.plugin.isolation import reports
from pytest_pmu.plugin.isolation.messages import Briefing, Finished, Release, Released
from pytest_pmu.plugin.isolation.process import ChildLost, ChildProcess
from pytest_pmu.plugin.runner.job import Job, Outcome
from pytest_pmu.plugin.settings import Settings

_Key = tuple[Simulation | None, int, bool]
_ORDER_REMEDY = (
    "The parameters' order or values differ from process to process, as those from a set or from random do. "
    "Sort them, or give each an id of its own."
)


@dataclass(slots=True)
class Teardown:
    """What tearing down wider fixtures in the children has to report."""

    error: pytest.TestReport | str | None = None
    sections: list[tuple[str, str]] = field(default_factory=list)


class Children:
    def __init__(self, config: pytest.Config, settings: Settings, items: Mapping[str, pytest.Item]) -> None:
        self._config = config
        self._settings = settings
        self._files = {test: os.fspath(item.path) for test, item in items.items()}
        self._parents = {test: item.parent for test, item in items.items()}
        self._renamed = {
            own: test for test, item in items.items() if (own := test_id(item, settings.root)) != test
        }
        # Taken now, before any test can change them.
        self._fingerprints = {test: parameter_fingerprint(item) for test, item in items.items()}
        self._environment = dict(os.environ)
        self._children: dict[_Key, ChildProcess] = {}
        self._never_started: dict[_Key, ChildLost] = {}
        self._with_fixtures: _Key | None = None
        self._teardown = Teardown()

    def run(self, item: pytest.Item, job: Job, layout: int = 0, *, warn: bool = False) -> Outcome:
        """Each `layout` is a process of its own, with other addresses. Raises ChildLost."""
        # Tracing and sampling leave hooks behind, which would be in the hardware counts of later tests.
        traces = job.backend == "python" or bool(job.sample)
        key = (Simulation.of(job.groups, job.scope) if job.backend == "valgrind" else None, layout, traces)
        if self._with_fixtures != key:
            self._release(item, None)
        child = self._child(key)
        self._check_collected(job.test, child)
        child.dumps.clear()
        self._with_fixtures = key
        try:
            finished: Finished = child.ask(job, job.backend)
        except BaseException:
            self._with_fixtures = None
            del self._children[key]
            raise
        for plain in finished.warnings if warn else ():
            arguments = {"warning_message": reports.warning_from_plain(plain), "when": "runtest"}
            item.ihook.pytest_warning_recorded.call_historic(
                kwargs={**arguments, "nodeid": item.nodeid, "location": None}
            )
        outcome = finished.outcome
        outcome.reports = [reports.report_from_plain(item, data) for data in outcome.reports]
        outcome.subtest_reports = [reports.report_from_plain(item, data) for data in outcome.subtest_reports]
        if job.backend == "valgrind" and (job.profile or (job.repeats.steady and not layout)):
            from pytest_pmu.backends.valgrind.functions import profile_of

            for series in outcome.series:
                series.profile = profile_of(series.cheapest, child.dumps.text, self._settings.root)
        return outcome

    def release(self, item: pytest.Item, keep_for: str | None) -> Teardown:
        """After `item`, end the wider fixtures that the next test does not share."""
        if keep_for is None or self._parents[keep_for] is not item.parent:  # siblings share them all
            self._release(item, keep_for)
        teardown, self._teardown = self._teardown, Teardown()
        return teardown

    def close(self) -> None:
        while self._children:
            self._children.popitem()[1].close()
        self._with_fixtures = None

    def _release(self, item: pytest.Item, keep_for: str | None) -> None:
        if (key := self._with_fixtures) is None:
            return
        self._with_fixtures = None
        try:
            released: Released = self._children[key].ask(Release(keep_for))
        except ChildLost as lost:
            del self._children[key]
            self._teardown.error = str(lost)
            return
        self._with_fixtures = key if keep_for else None
        self._teardown.sections += released.sections
        if released.error:
            self._teardown.error = reports.report_from_plain(item, released.error)

    def _child(self, key: _Key) -> ChildProcess:
        if key in self._never_started:  # each attempt could take as long as the timeout
            raise self._never_started[key]
        if key not in self._children:
            config = self._config
            try:
                self._children[key] = ChildProcess(
                    self._briefing(),
                    *key[:2],
                    environment=self._environment,
                    directory=config.invocation_params.dir,
                    timeout=max(self._settings.timeout, 60),
                    capture=config.getoption("capture", None) not in ("no", "tee-sys"),
                )
            except (ChildLost, OSError) as error:
                advice = "To measure in pytest's own process instead, say isolate=False."
                self._never_started[key] = ChildLost(f"Could not start measuring. {advice}\n{error}")
                raise self._never_started[key] from None
            self._children[key].timeout = self._settings.timeout
        return self._children[key]

    def _briefing(self) -> Briefing:
        config, settings = self._config, self._settings
        return Briefing(
            arguments=tuple(map(os.fspath, config.invocation_params.args)),
            tests=self._files,
            renamed=self._renamed,
            root=settings.root,
            rootdir=config.rootpath,
            basetemp=private.temporary_folder(config),
            tables=settings.tables,
            formulas=settings.formulas,
            workerinput=getattr(config, "workerinput", None),
            # pytest-randomly's new seed for each run would give each run other work.
            random_seed=None if settings.steady else config.getoption("randomly_seed", None),
        )

    def _check_collected(self, test: str, child: ChildProcess) -> None:
        theirs, ours = child.ready.fingerprints, self._fingerprints[test]
        if test not in theirs:
            cause = "\n".join(child.ready.errors) or _ORDER_REMEDY
            raise ChildLost(f"The measuring process did not collect {test}. {cause}")
        if theirs[test] != ours:
            function = test.partition("[")[0] + "["
            if twin := next(
                (t for t, each in theirs.items() if each == ours and t.startswith(function)), None
            ):
                raise ChildLost(
                    f"In the measuring process, this test's parameters belong to {twin}. {_ORDER_REMEDY}"
                )
