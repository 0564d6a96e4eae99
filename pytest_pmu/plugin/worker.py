"""Inside a worker: pytest once more, which collects only the measured tests and runs them on request."""

import faulthandler
import gc
import inspect
import random
import sys
import warnings
from collections.abc import Generator
from contextlib import suppress
from importlib.machinery import ModuleSpec
from multiprocessing.connection import Connection
from typing import Any

import pytest

from pytest_pmu import greenlets
from pytest_pmu.backends.protocol import ProcessContext
from pytest_pmu.events.catalog import EventCatalog
from pytest_pmu.measure.job import Job, PassResult, RunStopped
from pytest_pmu.measure.predecessors import Predecessors
from pytest_pmu.measure.search_path import steady_program_search
from pytest_pmu.metrics.catalog import MetricCatalog
from pytest_pmu.plugin import WORKER_PLUGIN, private, reports
from pytest_pmu.plugin.forking import ForkLost
from pytest_pmu.plugin.identity import parameter_fingerprint, test_id
from pytest_pmu.plugin.overrides import override_options
from pytest_pmu.plugin.runner import Runner
from pytest_pmu.unpatched import os, time
from pytest_pmu.workers import pinning
from pytest_pmu.workers.messages import (
    CAPTURE_FILES,
    MODULES_FILE,
    SECONDS_BETWEEN_REPORTS,
    Briefing,
    Progress,
    Ready,
    Release,
    Released,
    send,
)

# Selecting, distributing and reporting are the business of pytest's own process.
_OVERRIDDEN_OPTIONS: dict[str, object] = {
    **dict.fromkeys(("keyword", "markexpr"), ""),
    **dict.fromkeys(("deselect", "numprocesses", "debug"), None),
    **dict.fromkeys(("lf", "failedfirst", "newfirst", "cacheclear", "pyargs", "distload"), False),
    **dict.fromkeys(("no_header", "no_summary"), True),
    "dist": "no",
    "tx": [],
    "log_file_mode": "a",
}


class _Protocol:
    """Runs a job in the place of pytest's protocol."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self.job, self.result = Job(""), PassResult()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool:
        self.result = self._runner.run(item, self.job)
        return True


class WorkerPlugin:
    def __init__(self, connection: Connection, briefing: Briefing) -> None:
        self.__name__ = WORKER_PLUGIN
        self._connection = connection
        self._briefing = briefing
        self._names = {name.partition("[")[0] for test in briefing.tests for name in test.split("::")[1:]}
        self._items: dict[str, pytest.Item] = {}
        self._errors: list[str] = []
        self._warnings: dict[reports.PlainWarning, None] = {}
        self._reported: tuple[float | None, float] = None, 0.0
        unpinned = pinning.unpinned(briefing.launcher.fixes_addresses)
        context = ProcessContext(briefing.surroundings.root, unpinned, briefing.folder, briefing.launcher)
        catalog = MetricCatalog(EventCatalog(briefing.tables), briefing.formulas)
        self._runner = Runner(context, catalog, self._report_progress)
        self._runner.predecessors = Predecessors(briefing.known_files)
        self._protocol = _Protocol(self._runner)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Generator[None, object, object]:
        private.prepare(early_config)
        gc.freeze()  # collections then skip pytest's own objects
        gc.enable()
        early_config.known_args_namespace.cov_source = []  # pytest-cov starts this early
        return (yield)

    # No wrapper, since it must run inside the one that begins the capture.
    @pytest.hookimpl(tryfirst=True, specname="pytest_load_initial_conftests")
    def pytest_capture_began(self, early_config: pytest.Config) -> None:
        private.capture_into(early_config, *(self._briefing.folder / name for name in CAPTURE_FILES))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        briefing, options = self._briefing, vars(config.option)
        override_options(config, {**_OVERRIDDEN_OPTIONS, "basetemp": briefing.basetemp})
        config.args = list(dict.fromkeys(briefing.tests.values()))
        if "randomly_seed" in options and (briefing.random_seed or options["randomly_seed"] == "default"):
            options["randomly_seed"] = briefing.random_seed or 0
        if options.get("hypothesis_seed", 0) is None:
            options["hypothesis_seed"] = "0"
        if briefing.workerinput is not None:
            seed = {"randomly_seed": options.get("randomly_seed")}
            vars(config).update(workerinput={**briefing.workerinput, **seed}, workeroutput={})
        for name in ("lfplugin", "nfplugin"):  # they would write to the user's cache
            config.pluginmanager.set_blocked(name)
        config.pluginmanager.register(self._runner, "pmu-runner")
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        private.silence_terminal(session.config)
        # Of the plugins that ask to go first, pytest-forked among them, the last to be registered does.
        session.config.pluginmanager.register(self._protocol, "pmu-protocol")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, object, object]:
        session.exitstatus = pytest.ExitCode.OK  # all has been reported but what goes wrong from here on
        modules = " ".join(name for name in list(sys.modules) if "." not in name)
        with suppress(OSError, ValueError):
            (self._briefing.folder / MODULES_FILE).write_bytes(modules.encode())
        return (yield)

    def pytest_collectstart(self) -> None:
        random.seed(0)  # for data that a module makes up as it is imported

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, name: str, obj: object) -> list[pytest.Item] | None:
        return [] if inspect.isfunction(obj) and name not in self._names else None

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        # Here, before any plugin can deselect it.
        self._items.setdefault(test_id(item, self._briefing.surroundings.root), item)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._errors.append(f"{report.nodeid}: {report.longreprtext}")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        fingerprints = {test: parameter_fingerprint(item) for test, item in self._items.items()}
        gc.collect()
        gc.freeze()
        self._send(Ready(fingerprints, tuple(self._errors)))
        try:
            while True:
                message = self._connection.recv()
                self._send(
                    self._run(message) if isinstance(message, Job) else self._release(session, message)
                )
        except pytest.exit.Exception as stop:
            self._send(RunStopped(stop.msg, stop.returncode))
        except KeyboardInterrupt:
            self._send(KeyboardInterrupt())
        except (EOFError, ConnectionError):
            pass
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

    def _run(self, job: Job) -> PassResult | ForkLost:
        self._protocol.job, item = job, self._items[job.test]
        self._warnings.clear()
        self._reported = None, time.monotonic()
        self._runner.timeouts.forget()
        try:
            # Through the hook, for the plugins that wrap it, such as those for warnings and assertions.
            item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
        except ForkLost as lost:
            return lost
        result = self._protocol.result
        return result._replace(reports=result.reports.to_plain(item.config, self._warnings))

    def _release(self, session: pytest.Session, release: Release) -> Released:
        call, sections = private.tear_down_quietly(session, self._items.get(release.keep_for or ""))
        if call.excinfo is None:
            return Released(None, sections)
        report = pytest.TestReport.from_item_and_call(self._items[self._protocol.job.test], call)
        return Released(reports.report_to_plain(session.config, report), sections)

    def _report_progress(self) -> None:
        limit, now = self._runner.timeouts.limit, time.monotonic()
        if limit != self._reported[0] or now > self._reported[1] + SECONDS_BETWEEN_REPORTS:
            self._reported = limit, now
            self._send(Progress(limit))

    def _send(self, message: object) -> None:
        if os.getpid() != self._runner.pid:  # a process that a test forked has come back to pytest
            os._exit(1)
        with suppress(ConnectionError):  # pytest's process has stopped listening, and the next read says so
            send(self._connection, message)


def main(descriptor: int) -> int:
    pinning.die_with_parent()
    os.set_inheritable(descriptor, False)
    connection = Connection(descriptor)
    briefing: Briefing = connection.recv()
    briefing.launcher.enter()
    surroundings = briefing.surroundings
    sys.path[:] = surroundings.sys_path  # collecting has added to it, if this worker started early
    sys.argv[:] = [surroundings.program, *surroundings.arguments]
    # Under this name, multiprocessing's children do not run the program again, however pytest was started.
    spec = ModuleSpec("pytest.__main__", None, origin=surroundings.program)
    vars(sys.modules["__main__"]).update(__file__=surroundings.program, __spec__=spec)
    for name in pinning.ignored_variables(surroundings):  # for the test and its programs to see
        os.environ.setdefault(name, surroundings.environment[name])
    steady_program_search()
    greenlets.patch_as_told(surroundings.environment)
    try:
        arguments = [f"--rootdir={surroundings.rootdir}", *surroundings.arguments]
        return pytest.main(arguments, [WorkerPlugin(connection, briefing)])
    finally:
        faulthandler.enable(2)  # pytest has turned it off, and the exit may yet crash or hang
