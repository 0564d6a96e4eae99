"""Inside a worker: pytest once more, which collects and runs only what it is asked to."""

import faulthandler
import gc
import random
import sys
import warnings
from collections.abc import Generator
from contextlib import suppress
from importlib.machinery import ModuleSpec
from multiprocessing.connection import Connection
from operator import sub
from types import ModuleType
from typing import Any

import pytest

from pytest_pmu import greenlets
from pytest_pmu.backends.protocol import Cost, ProcessContext
from pytest_pmu.events.catalog import EventCatalog
from pytest_pmu.measure.job import Job, PassResult, RunStopped
from pytest_pmu.measure.search_path import steady_program_search
from pytest_pmu.metrics.catalog import MetricCatalog
from pytest_pmu.plugin import WORKER_PLUGIN, private, reports
from pytest_pmu.plugin.identity import parameter_checksum, test_id
from pytest_pmu.plugin.runner import Runner
from pytest_pmu.unpatched import os, time
from pytest_pmu.workers import messages, pinning, probes
from pytest_pmu.workers.bytecode import Bytecode
from pytest_pmu.workers.forking import Forking, exit_fork
from pytest_pmu.workers.messages import CAPTURE_FILES, SECONDS_BETWEEN_REPORTS, TEMPORARY, Briefing

# Distributing, reporting, tracing and stopping early are the business of pytest's own process.
_OVERRIDDEN_OPTIONS: dict[str, object] = {
    **dict.fromkeys(("xmlpath", "pastebin", "report_log", "numprocesses", "debug"), None),
    **dict.fromkeys(("stepwise", "stepwise_skip", "stepwise_reset", "usepdb", "trace", "looponfail"), False),
    **dict.fromkeys(("lf", "failedfirst", "newfirst", "cacheclear", "distload"), False),
    **dict.fromkeys(("no_header", "no_summary", "no_cov"), True),
    "maxfail": 0,
    "cov_source": [],
    "dist": "no",
    "tx": [],
    "log_file_mode": "a",
}
_NO_SELECTION = {"keyword": "", "markexpr": "", "deselect": None, "pyargs": False}


class WorkerPlugin:
    def __init__(self, connection: Connection, briefing: Briefing) -> None:
        self.__name__ = WORKER_PLUGIN
        self._connection, self._briefing, self._root = connection, briefing, briefing.start.root
        self._pid = self._first_pid = os.getpid()
        """Of the process that answers. Any other is one that a test has forked."""
        self._collecting = False
        self._items: dict[str, pytest.Item] = {}
        self._collections: list[pytest.CollectReport] = []
        self._warnings: dict[reports.PlainWarning, None] = {}
        self._reported: tuple[float | None, float] = None, 0.0
        self._modules: set[str] = set()
        """Those that pytest's process has been told of."""
        self._bytecode = Bytecode(briefing.folder, self._root) if briefing.steady else None
        unpinned = pinning.unpinned(briefing.launcher.fixes_addresses)
        context = ProcessContext(self._root, unpinned, briefing.folder, briefing.launcher)
        catalog = MetricCatalog(EventCatalog(briefing.tables), briefing.formulas)
        self._runner = Runner(context, catalog, self._report_progress, self._bytecode)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(
        self, early_config: pytest.Config, parser: pytest.Parser, args: list[str]
    ) -> Generator[None, object, object]:
        private.prepare(early_config)
        gc.freeze()  # collections then skip pytest's own objects
        gc.enable()
        options = early_config.known_args_namespace
        options.cov_source = []  # pytest-cov starts this early
        if self._briefing.test_file is None:
            return (yield)
        paths, options.file_or_dir = options.file_or_dir, [self._briefing.test_file]
        result = yield
        options.file_or_dir = paths
        if any(word.startswith("-") for word in parser.parse_known_and_unknown_args(args)[1]):
            early_config.pytest_load_initial_conftests(early_config)  # another folder's declares that option
        return result

    # No wrapper, since it must run inside the one that begins the capture.
    @pytest.hookimpl(tryfirst=True, specname="pytest_load_initial_conftests")
    def pytest_capture_began(self, early_config: pytest.Config) -> None:
        private.capture_into(early_config, *(self._briefing.folder / name for name in CAPTURE_FILES))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        briefing, options = self._briefing, vars(config.option)
        overridden = {**_OVERRIDDEN_OPTIONS, "basetemp": briefing.folder / TEMPORARY / "pytest"}
        if briefing.working_tree and (options.get("log_file") or config.getini("log_file")):
            overridden["log_file"] = os.fspath(
                briefing.folder / "log"
            )  # or each test would change the checkout
        options.update({name: value for name, value in overridden.items() if name in options})
        if "randomly_seed" in options and (briefing.random_seed or options["randomly_seed"] == "default"):
            options["randomly_seed"] = briefing.random_seed or 0
        if options.get("hypothesis_seed", 0) is None:
            options["hypothesis_seed"] = "0"
        if briefing.workerinput is not None:
            seed = {"randomly_seed": options.get("randomly_seed")}
            vars(config).update(workerinput={**briefing.workerinput, **seed}, workeroutput={})
        for name in ("lfplugin", "nfplugin"):  # they would write to the user's cache
            config.pluginmanager.set_blocked(name)
        # Beside xdist it would start a thread, and so each test would need a new worker instead of a fork.
        if reruns := config.pluginmanager.get_plugin("rerunfailures"):
            vars(reruns)["HAS_PYTEST_HANDLECRASHITEM"] = False
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        private.silence_terminal(session.config)
        # Of the plugins that ask to go first, pytest-forked among them, the last to be registered does.
        session.config.pluginmanager.register(self._runner, "pmu-runner")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, object, object]:
        session.exitstatus = pytest.ExitCode.OK  # all has been reported but what goes wrong from here on
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> bool | None:
        return None if self._collecting else True

    def pytest_collectstart(self) -> None:
        random.seed(0)  # for data that a module makes up as it is imported

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        # Here, before any plugin can deselect it.
        self._items.setdefault(test_id(item, self._root), item)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._collections.append(report)

    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage, when: str) -> None:
        if when == "runtest":
            self._warnings[reports.warning_to_plain(warning_message)] = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self._forking = Forking()
        self._answer(None)
        try:
            while not isinstance(message := self._connection.recv(), messages.End):
                if isinstance(message, messages.Fork):
                    self._send(self._fork(session))
                else:
                    self._answer(self._carry_out(session, message))
        except pytest.exit.Exception as stop:
            self._send(RunStopped(stop.msg, stop.returncode))
        except KeyboardInterrupt:
            self._send(KeyboardInterrupt())
        except (EOFError, ConnectionError):
            pass
        except BaseException:  # pytest would report it to a terminal that has been silenced
            sys.excepthook(*sys.exc_info())
            exit_fork(1)
        if self._pid != self._first_pid:
            status = _tear_down(session)
            try:
                private.clean_up(session.config)
            finally:
                exit_fork(status)
        return True

    def _fork(self, session: pytest.Session) -> object:
        if obstacle := self._forking.obstacle():
            return obstacle
        if ended := self._forking.fork():
            return ended
        self._pid = os.getpid()
        private.disown_fixtures(session)
        greenlets.after_fork()
        return self._pid

    def _carry_out(self, session: pytest.Session, message: object) -> object:
        if probes.active:
            probes.active.forget_listings()
        match message:
            case Job():
                return self._run(message)
            case messages.Calibrate(job=job):
                self._runner.calibrate(job)
            case messages.SetUp(fixtures, test):
                random.seed(0)
                before = self._cost_so_far()
                self._runner.set_up(self._items[test], fixtures)
                cost = Cost(*map(sub, self._cost_so_far(), before))
                return messages.FixturesReady(self._forking.has_sockets(), cost)
            case messages.Collect(file):
                vars(session.config.option).update(_NO_SELECTION)
                self._collect(session, [file])
                return self._with_imports(self._collected())
            case messages.ListTests():
                if probes.active:
                    from pytest_pmu.plugin.survey import Surveyor

                    session.config.pluginmanager.register(Surveyor(probes.active, self._root), "pmu-surveyor")
                return self._listed(session)
            case messages.Survey():
                return session.config.pluginmanager.getplugin("pmu-surveyor").run(message, self._items)
        return None

    def _collect(self, session: pytest.Session, paths: list[str]) -> None:
        self._collecting, session.config.args = True, paths
        try:
            session.config.hook.pytest_collection(session=session)
        except pytest.UsageError as error:
            self._collections.append(pytest.CollectReport("", "failed", str(error), None))
        if any("pmu" in getattr(item, "fixturenames", ()) for item in self._items.values()):
            from pytest_pmu.plugin import fixture  # noqa: F401  # once, and not in each test's fork
        gc.collect()
        gc.freeze()

    def _collected(self) -> messages.Collected:
        parameters = {test: parameter_checksum(item) for test, item in self._items.items()}
        for report in self._collections:
            if not report.passed:
                status = reports.status_of("failed" if report.failed else "skipped", report)
                return messages.Collected(parameters, report.longreprtext, status)
        return messages.Collected(parameters)

    def _cost_so_far(self) -> Cost:
        if not self._briefing.launcher.times_preparation:
            return Cost()
        from pytest_pmu.backends.native.imports import cost_so_far

        return cost_so_far()

    def _with_imports(self, collected: messages.Collected) -> messages.Collected:
        if not self._briefing.launcher.times_preparation:
            return collected
        from pytest_pmu.backends.native.imports import end_timing

        owns_something = self._forking.owns_something(but=self._connection.fileno())
        return collected._replace(modules=end_timing(self._root), owns_something=owns_something)

    def _listed(self, session: pytest.Session) -> messages.Listed:
        """pytest would collect nothing if one of today's arguments named a test that is not here."""
        config = session.config
        paths = list(dict.fromkeys(argument.partition("::")[0] for argument in config.args))
        paths = [
            path for path in paths if config.option.pyargs or (config.invocation_params.dir / path).exists()
        ]
        if paths:
            self._collect(session, paths)
        tests = {
            test_id(item, self._root): bool(item.get_closest_marker("pmu")) and not private.is_skipped(item)
            for item in session.items
        }
        files = {
            os.path.relpath(config.rootpath / each.nodeid, self._root): each for each in self._collections
        }
        collected = tuple(file for file, report in files.items() if report.passed)
        return messages.Listed(
            tests, collected, tuple(file for file, report in files.items() if report.failed)
        )

    def _run(self, job: Job) -> PassResult:
        item = self._items[job.test]
        self._reported = None, time.monotonic()
        if self._bytecode:
            self._bytecode.before_test()
        result = self._runner.run_ahead(item, job, keep_for=None)
        compiled = bool(self._bytecode and job.stops_if_compiling and self._bytecode.keep())
        return result._replace(
            reports=result.reports.to_plain(item.config, self._warnings), compiled=compiled
        )

    def _report_progress(self) -> None:
        limit, now = self._runner.timeouts.limit, time.monotonic()
        if limit != self._reported[0] or now > self._reported[1] + SECONDS_BETWEEN_REPORTS:
            self._reported = limit, now
            self._send(messages.RunBegins(limit))

    def _answer(self, answer: object) -> None:
        hits = probes.active.hits() if probes.active else {}
        if isinstance(answer, PassResult):
            answer = answer._replace(hits=dict(hits))
        if new := sys.modules.keys() - self._modules:
            self._modules |= new
            self._send(messages.NewModules({name: _file_of(sys.modules.get(name)) for name in new}))
        self._send(answer)

    def _send(self, message: object) -> None:
        if os.getpid() != self._pid:  # a process that a test forked has come back to pytest
            os._exit(1)
        with suppress(ConnectionError):  # pytest's process has stopped listening, and the next read says so
            messages.send(self._connection, message)


def _tear_down(session: pytest.Session) -> int:
    """The fixtures that this fork set up, and that no test has torn down. Returns its exit status."""
    call, _ = private.tear_down_quietly(session, None)
    if call.excinfo:
        print(call.excinfo.getrepr(style="short"), file=sys.__stderr__)
    return 1 if call.excinfo else 0


def _file_of(module: Any) -> str:
    if not issubclass(type(module), ModuleType):
        return ""
    # Any ordinary access would make a lazy module load itself.
    file = object.__getattribute__(module, "__dict__").get("__file__")
    return os.path.abspath(file) if isinstance(file, str) else ""


def main(descriptor: int) -> int:
    pinning.die_with_parent()
    os.set_inheritable(descriptor, False)
    connection = Connection(descriptor)
    briefing: Briefing = connection.recv()
    briefing.launcher.enter()
    start = briefing.start
    sys.argv[:] = [start.program, *start.arguments]
    # Under this name, multiprocessing's children do not run the program again, however pytest was started.
    spec = ModuleSpec("pytest.__main__", None, origin=start.program)
    vars(sys.modules["__main__"]).update(__file__=start.program, __spec__=spec)
    for name in pinning.ignored_variables(start):  # for the test and its programs to see
        os.environ.setdefault(name, start.environment[name])
    steady_program_search()
    greenlets.patch_as_told(start.environment)
    if briefing.working_tree:
        from pytest_pmu.workers.working_tree import redirect_programs

        redirect_programs(*briefing.working_tree)
    try:
        return pytest.main(
            [f"--rootdir={start.rootdir}", *start.arguments], [WorkerPlugin(connection, briefing)]
        )
    finally:
        faulthandler.enable(2)  # pytest has turned it off, and the exit may yet crash or hang
