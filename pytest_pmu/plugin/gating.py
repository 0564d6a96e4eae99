"""Recording or comparing: all is measured and judged, and only then does pytest report."""

import pickle
import shutil
import sys
import tempfile
import warnings
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_pmu.errors import PmuError
from pytest_pmu.gate.compare import following_parameters
from pytest_pmu.gate.ruling import Ruling
from pytest_pmu.measure import attribution
from pytest_pmu.measure.job import Executor, RunStopped
from pytest_pmu.measure.planned import Figures, PlannedTest, Result, figures_in
from pytest_pmu.measure.record import record
from pytest_pmu.measure.settings import Settings
from pytest_pmu.measure.settle import out_of_step, settle
from pytest_pmu.model import UNMEASURABLE, Measurement, Status
from pytest_pmu.plugin import link, private
from pytest_pmu.plugin.baseline import Baseline
from pytest_pmu.plugin.controller import NOT_REACHED, Controller
from pytest_pmu.plugin.dispatch import Dispatcher
from pytest_pmu.plugin.executors import TodaysExecutor, Workers
from pytest_pmu.plugin.identity import test_id
from pytest_pmu.redaction import redacted
from pytest_pmu.room import explained
from pytest_pmu.sessions.packages import versions

if TYPE_CHECKING:
    from pytest_pmu.workers.process import Ending


class Gating:
    """A plugin of pytest's own process. xdist's workers only report what it has found."""

    def __init__(
        self,
        settings: Settings,
        baseline: Baseline,
        workers: Workers,
        dispatcher: Dispatcher,
        controller: Controller,
    ) -> None:
        self._settings, self._baseline, self._workers = settings, baseline, workers
        self._dispatcher, self._controller = dispatcher, controller
        self._file_for_xdist: Path | None = None
        self._endings: list[Ending] = []

    @pytest.hookimpl(optionalhook=True, trylast=True)
    def pytest_configure_node(self, node: Any) -> None:
        if self._file_for_xdist is None:
            self._file_for_xdist = Path(tempfile.mkdtemp(prefix="pytest-pmu-"), "results")
            node.config.add_cleanup(partial(shutil.rmtree, self._file_for_xdist.parent, ignore_errors=True))
        self._workers.xdist_inputs.append(dict(node.workerinput))
        node.workerinput[link.RESULTS_KEY] = str(self._file_for_xdist)
        node.workerinput[link.ROOT_KEY] = str(self._settings.root)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        if self._file_for_xdist:
            _collect_quietly(session)
        ids = {item: test_id(item, self._settings.root) for item in self._dispatcher.planned}
        self._controller.expect(session, dict.fromkeys(ids.values(), Status("failed", NOT_REACHED)))
        if not session.testsfailed or session.config.getoption("continue_on_collection_errors"):
            self._judge(ids)
        try:
            return (yield)
        finally:  # any earlier, pytest would take them for errors of the collection
            self._workers.report_endings(self._endings)

    def _judge(self, ids: Mapping[pytest.Item, str]) -> None:
        results, tests = {}, {}
        for item, planned in self._dispatcher.planned.items():
            if isinstance(planned, PmuError):
                results[ids[item]] = Result(ruling=Ruling("fail", (str(planned),)))
            else:
                tests[planned.id] = planned
        try:
            results |= self._baseline.left_out(list(tests.values()))
            results |= self._measure([test for test in tests.values() if test.id not in results], results)
        except RunStopped as stop:
            pytest.exit(*stop.args)
        except (PmuError, OSError) as error:
            raise pytest.UsageError(redacted(explained(error))) from None
        finally:
            self._baseline.close()
        unmarked = {test: results[test] for test, planned in tests.items() if _is_gated_unmarked(planned)}
        judged = self._controller.judge_tests(results | _allowing_for_order(unmarked))
        self._dispatcher.judged = lambda: judged
        if self._file_for_xdist:
            slim = {test: _without_profiles(result) for test, result in judged.items()}
            self._file_for_xdist.write_bytes(pickle.dumps(slim))

    def _measure(self, tests: Sequence[PlannedTest], others: Mapping[str, Result]) -> dict[str, Result]:
        baseline, settings = self._baseline, self._settings
        baseline.session = following_parameters(
            baseline.session, {test.id: test.parameters for test in tests}
        )
        base = baseline.figures(tests)
        results = self._record(tests, base)
        followed, base = base, baseline.confirmed(tests, base, figures_in(results))
        results |= self._record(out_of_step(tests, base, followed, figures_in(results)), base)
        for test in (test.id for test in tests if test.route.plan.evidence):
            results[test] = _as_evidence(results[test], base.get(test, ()))
        new: Figures = figures_in(results)
        if settings.compare:
            tolerances, acceptances = settings.tolerances, baseline.acceptances
            base, new = settle(
                tests, base, new, baseline.measure, self._measure_again, tolerances, acceptances
            )
            base, new = baseline.timed(tests, base, new)
            baseline.complete(base, {**others, **results}, self._controller.packages)
            new = self._with_lines(tests, new)
        return {test: each._replace(measurements=tuple(new.get(test, ()))) for test, each in results.items()}

    def _record(self, tests: Sequence[PlannedTest], following: Figures) -> dict[str, Result]:
        if not tests:
            return {}
        with self._today(tests) as executor:
            return record(executor, tests, following, on_result=self._controller.keep)

    def _measure_again(self, tests: Sequence[PlannedTest], following: Figures, layout: int) -> Figures:
        with self._today(tests) as executor:
            return figures_in(record(executor, tests, following, layout))

    def _with_lines(self, tests: Sequence[PlannedTest], new: Figures) -> Figures:
        for name, failing in attribution.without_lines(tests, new, self._controller.rows_of(new)).items():
            with self._today(failing) as executor:
                new = {**new, **attribution.with_lines_of(name, executor, failing, new)}
        return new

    @contextmanager
    def _today(self, tests: Sequence[PlannedTest]) -> Iterator[Executor]:
        here = {test.id: item for item, test in self._dispatcher.tests().items() if not test.route.isolated}
        with self._baseline.todays_pool(tests) as pool:
            with closing(pool):
                yield TodaysExecutor(pool, here, self._dispatcher.runner, self._workers, ahead=True)
            self._endings += pool.endings
            modules = {
                name.partition(".")[0] for name in (*pool.modules, *(list(sys.modules) if here else ()))
            }
            self._controller.packages |= versions(pool.start.sys_path, pool.root, modules)


def _is_gated_unmarked(test: PlannedTest) -> bool:
    return not (test.route.plan.marked or test.route.plan.evidence)


def _as_evidence(result: Result, base: Sequence[Measurement]) -> Result:
    """pytest runs an unmarked test as usual, and whatever keeps it from being compared does not fail it."""
    if base and result.measurements and not result.fails:
        return Result(result.measurements, runs_plainly=True)
    return Result(status=UNMEASURABLE, runs_plainly=True)


def _allowing_for_order(unmarked: Mapping[str, Result]) -> dict[str, Result]:
    """One may have failed only for lack of the tests before it. pytest then runs them all as usual."""
    alone = {test: each.status for test, each in unmarked.items() if each.fails and not each.ruling}
    if not alone:
        return {}
    results = {test: each._replace(runs_plainly=True) for test, each in unmarked.items()}
    for test, status in alone.items():
        assert status
        cause, brief = (
            text and f"it fails when it runs alone: {text}" for text in (status.cause, status.brief)
        )
        results[test] = Result(status=Status("skipped", cause, brief=brief), runs_plainly=True)
    return results


def _collect_quietly(session: pytest.Session) -> None:
    """In xdist's controller. Its workers collect too, and they report on that."""
    config = session.config
    with (
        private.diverted_reports(config.hook.pytest_collectreport),
        warnings.catch_warnings(record=True),
        pytest.MonkeyPatch.context() as patch,
    ):
        if config.pluginmanager.has_plugin("terminalreporter"):
            patch.setitem(vars(config.get_terminal_writer()), "write", lambda *text, **markup: None)
        session.perform_collect()


def _without_profiles(result: Result) -> Result:
    measurements = (replace(each, profiles=(), capture=None) for each in result.measurements)
    return result._replace(measurements=tuple(measurements))


@cache
def results_in(file: str) -> dict[str, Result]:
    """In an xdist worker, once it is given a test."""
    results: dict[str, Result] = pickle.loads(Path(file).read_bytes())
    return results
