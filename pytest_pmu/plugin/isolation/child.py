"""A measuring child: pytest once more, which collects only the measured tests and runs them on request."""

import gc
import inspect
import os
import random
import sys
import time
import warnings
from collections.abc import Generator
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_pmu.errors import PmuError
from pytest_pmu.plugin import CHILD_PLUGIN, private
from pytest_pmu.plugin.identity import parameter_fingerprint, test_id
from pytest_pmu.plugin.isolation import pinning, reports
from pytest_pmu.plugin.isolation.messages import (
    Briefing,
    Channel,
    Finished,
    Progress,
    Ready,
    Release,
    Released,
    Stopped,
    TakeDumps,
)
from pytest_pmu.plugin.runner.instruments import Workshop
from pytest_pmu.plugin.runner.job import Job, Outcome
from pytest_pmu.plugin.runner.runner import Runner

if TYPE_CHECKING:
    from pytest_pmu.backends.valgrind.dump import Totals
    from pytest_pmu.metrics.catalog import MetricCatalog

# A message costs milliseconds under valgrind.
_SECONDS_BETWEEN_REPORTS = 0.5
# Selecting, distributing and reporting are the parent's business.
_OVERRIDDEN_OPTIONS: dict[str, object] = {
    **dict.fromkeys(("keyword", "markexpr"), ""),
    **dict.fromkeys(("deselect", "numprocesses", "xmlpath", "pastebin", "debug", "report_log"), None),
    **dict.fromkeys(
        ("lf", "failedfirst", "newfirst", "cacheclear", "pyargs", "distload", "looponfail"), False
    ),
    **dict.fromkeys(("stepwise", "stepwise_skip", "stepwise_reset", "usepdb", "trace"), False),
    "dist": "no",
    "tx": [],
    "maxfail": 0,
    "cov_source": [],
    "no_cov": True,
    "log_file_mode": "a",
    "no_header": True,
    "no_summary": True,
}


class Child:
    def __init__(self, channel: Channel, briefing: Briefing) -> None:
        self.__name__ = CHILD_PLUGIN
        self._channel = channel
        self._briefing = briefing
        self._pid = os.getpid()
        self._names = {name.partition("[")[0] for test in briefing.tests for name in test.split("::")[1:]}
        self._items: dict[str, pytest.Item] = {}
        self._errors: list[str] = []
        self._warnings: dict[reports.PlainWarning, None] = {}
        self._job: Job | None = None
        self._outcome = Outcome()
        self._reported: tuple[float | None, float] = None, 0.0
        self._latest: pytest.Item | None = None
        self._runner = Runner(self._workshop(), self._report_progress)

    def _workshop(self) -> Workshop:
        briefing, valgrind = self._briefing, None
        if briefing.dump_folder:
            from pytest_pmu.backends.valgrind.backend import ValgrindBackend

            valgrind = ValgrindBackend(briefing.dump_folder, self._take_dumps)
        return Workshop(
            briefing.root, cache(self._catalog), valgrind, True, pinning.unpinned(simulated=bool(valgrind))
        )

    def _catalog(self) -> "MetricCatalog":
        from pytest_pmu.plugin.settings import catalog_for

        return catalog_for(self._briefing.tables, self._briefing.formulas)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Generator[None, object, object]:
        gc.freeze()  # collections then skip pytest's own objects
        gc.enable()
        early_config.known_args_namespace.cov_source = []  # pytest-cov starts this early
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        briefing, options = self._briefing, vars(config.option)
        options.update({name: value for name, value in _OVERRIDDEN_OPTIONS.items() if name in options})
        options["basetemp"] = briefing.basetemp
        config.args = list(dict.fromkeys(briefing.tests.values()))
        if "randomly_seed" in options and (briefing.random_seed or options["randomly_seed"] == "default"):
            options["randomly_seed"] = briefing.random_seed or 0
        if options.get("hypothesis_seed", 0) is None:
            options["hypothesis_seed"] = "0"
        if briefing.workerinput is not None:
            seed = {"randomly_seed": options.get("randomly_seed")}
            vars(config).update(workerinput={**briefing.workerinput, **seed}, workeroutput={})
        for keeper_of_the_cache in ("lfplugin", "nfplugin"):
            config.pluginmanager.set_blocked(keeper_of_the_cache)
        config.pluginmanager.register(self._runner, "pmu-runner")
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        private.silence_terminal(session.config)

    def pytest_collectstart(self) -> None:
        random.seed(0)  # for data that a module makes up as it is imported

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, name: str, obj: object) -> list[pytest.Item] | None:
        return [] if inspect.isfunction(obj) and name not in self._names else None

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        # Here, before any plugin can deselect it.
        test = test_id(item, self._briefing.root)
        self._items.setdefault(self._briefing.renamed.get(test, test), item)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._errors.append(f"{report.nodeid}: {report.longreprtext}")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        fingerprints = {test: parameter_fingerprint(item) for test, item in self._items.items()}
        self._stop_simulating()  # so that its signal handler is set now, from the main thread
        gc.collect()
        gc.freeze()
        self._send(Ready(fingerprints, tuple(self._errors)))
        try:
            while (message := self._channel.receive()) is not None:
                self._send(
                    self._run(message) if isinstance(message, Job) else self._release(session, message)
                )
        except pytest.exit.Exception as stop:
            self._send(Stopped(stop.msg, stop.returncode))
        except KeyboardInterrupt:
            self._send(Stopped(None))
        except EOFError:
            pass
        finally:
            self._stop_simulating()
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool:
        assert self._job
        self._outcome = self._runner.run(item, self._job)
        return True

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, item: pytest.Item, settings: Any) -> bool | None:
        answer = self._runner.timeouts.intercept(item, settings, running=self._runner.running)
        if answer:
            self._report_progress()
        return answer

    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage, when: str) -> None:
        if when == "runtest":
            self._warnings[reports.warning_to_plain(warning_message)] = None

    def _run(self, job: Job) -> Finished:
        self._job, self._latest = job, self._items[job.test]
        self._warnings.clear()
        self._reported = None, time.monotonic()
        self._runner.timeouts.forget()
        # Through the hook, for the plugins that wrap it: warning filters and assertion details among them.
        self._latest.ihook.pytest_runtest_protocol(item=self._latest, nextitem=None)
        outcome, to_plain = self._outcome, partial(reports.report_to_plain, self._latest.config)
        outcome.reports = list(map(to_plain, outcome.reports))
        outcome.subtest_reports = list(map(to_plain, outcome.subtest_reports))
        return Finished(outcome, tuple(self._warnings))

    def _release(self, session: pytest.Session, release: Release) -> Released:
        sections: list[tuple[str, str]] = []
        tear_down = partial(private.tear_down, session, self._items.get(release.keep_for or ""))
        with private.captured_output(session.config, sections, "teardown"):
            call = pytest.CallInfo.from_call(
                tear_down, "teardown", (pytest.exit.Exception, KeyboardInterrupt)
            )
        if call.excinfo is None or self._latest is None:
            return Released(None, tuple(sections))
        report = pytest.TestReport.from_item_and_call(self._latest, call)
        return Released(reports.report_to_plain(session.config, report), tuple(sections))

    def _report_progress(self) -> None:
        limit, now = self._runner.timeouts.limit, time.monotonic()
        if limit != self._reported[0] or now > self._reported[1] + _SECONDS_BETWEEN_REPORTS:
            self._reported = limit, now
            self._send(Progress(limit))

    def _take_dumps(self, folder: Path, pattern: str) -> "Totals":
        self._send(TakeDumps(os.fspath(folder), pattern))
        answer: Totals | PmuError = self._channel.receive()
        if isinstance(answer, PmuError):
            raise answer
        return answer

    def _send(self, message: object) -> None:
        if os.getpid() != self._pid:  # a process that a test forked has come back to pytest
            os._exit(1)
        self._channel.send(message)

    def _stop_simulating(self) -> None:
        if self._briefing.dump_folder:
            from pytest_pmu.backends.valgrind.instrumentation import instrumentation

            instrumentation().switch_off()


def main(descriptor: int) -> int:
    pinning.die_with_parent()
    os.set_inheritable(descriptor, False)
    channel = Channel(descriptor)
    briefing: Briefing = channel.receive()
    sys.argv[:] = ["pytest", *briefing.arguments]
    arguments = [f"--rootdir={briefing.rootdir}", *briefing.arguments]
    return pytest.main(arguments, plugins=[Child(channel, briefing)])
