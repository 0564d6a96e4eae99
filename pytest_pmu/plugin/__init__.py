"""pytest's entry point: options, the marker and the fixtures. All else loads once a test is measured."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from functools import partial
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pytest_pmu.plugin.fixture import CountersFactory, PmuFixture

WORKER_PLUGIN = "pmu-worker"
COLLECTED_NAMES = pytest.StashKey[list[str]]()
_FIXTURES = frozenset({"pmu", "pmu_counters"})
_OPTIONAL_VALUES = ("--pmu-record", "--pmu-compare", "--pmu-sample")

# name, the option's argument, the ini key's type, help. "" is a switch; None is no option, or no key.
_SETTINGS = (
    ("record", "=FILE", None, "save a session; by default a new file in .pmu/"),
    ("compare", "=FILE", None, "gate against a session; by default the newest in .pmu/ that passed"),
    ("against", "REF", None, "gate against a git revision's code, run here; or merge-base:REF"),
    ("build", "CMD", "string", "how to build each side for --pmu-against, with the packages that you have"),
    ("install", "CMD", "string", "how to install each side for --pmu-against, dependencies included"),
    ("select", "WHICH", "string", "for --pmu-against: the tests that a change reaches (changed), or all"),
    ("no_cache", "", "bool", "measure the revision of --pmu-against even if its results are cached"),
    ("against_tests", None, "linelist", "more paths that --pmu-against takes from the working tree"),
    ("against_exclude", None, "linelist", "paths of the repository that --pmu-against gives to neither side"),
    ("against_copy_limit", None, "string", "the most that --pmu-against copies of your files (default 10GB)"),
    ("tolerance", "[NAME=]2%", "linelist", "the rise that passes: 2%, 500 or 2%+500 (default 0.5%)"),
    ("accept", "'PATTERN +N%'", None, "let matching tests rise that much, as a Pmu-Accept trailer does"),
    ("events", "SPECS", "linelist", "the events of tests that name none (default instructions)"),
    ("also", "NAMES", "string", "the figures to gate beside instructions: all (default), none, or some"),
    ("backend", "NAME", "string", "auto (default), perf, valgrind or python"),
    ("rounds", "N", "int", "measured repeats"),
    ("warmup", "N", "int", "unmeasured repeats before them"),
    ("max_time", "SECONDS", "float", "the time that a test's repeats may take (default 10)"),
    ("timeout", "SECONDS", "float", "the wall-clock limit of one run in the measuring process"),
    ("affinity", "CPUS", "string", "the CPUs to run on while measured, such as 0,2-3"),
    ("sample", "=SPEC", "string", "take a capture of each measured test"),
    ("report", "FILE", "linelist", "write a .json, .md or .html report"),
    ("all", "", "bool", "measure unmarked tests too; with --pmu-against, a sample as evidence"),
    ("benchmark", "", "bool", "serve the benchmark fixture of pytest-benchmark and CodSpeed suites"),
    ("asv", "", "bool", "collect the benchmarks of an asv suite as tests"),
    ("strict", "", "bool", "fail on what is not counted, inconclusive or cached"),
    ("disable", "", None, "run the tests and count nothing"),
    ("metrics", None, "linelist", "your own metrics, each NAME = FORMULA"),
    ("tables", None, "string", "a folder of vendor events, in the layout of Linux's pmu-events"),
    ("storage", None, "string", "the folder of sessions (default .pmu)"),
    ("compression_level", None, "int", "zstd's level for sessions"),
    ("shared_fixtures", None, "args", "fixtures with a teardown that measured tests may share"),
    ("isolate", None, "bool", "false keeps measured tests in pytest's own process"),
    (
        "unavailable",
        None,
        "string",
        "skip, warn or fail where a bound cannot be counted (default fail in CI)",
    ),
)


def __dir__() -> list[str]:
    """The hooks and fixtures. In every run, pytest inspects each name for being either, which is slow."""
    return [name for name in globals() if name.startswith("pytest_") or name in _FIXTURES]


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("pmu", "regression testing with hardware counters")
    for name, argument, ini_type, summary in _SETTINGS:
        key = f"pmu_{name}"
        # Without `dest`, pytest looks through all its other options for each of ours.
        add = partial(
            group.addoption, f"--{key.replace('_', '-')}", dest=key, help=summary.replace("%", "%%")
        )
        if argument == "":
            add(action="store_true", default=None)
        elif argument and argument.startswith("="):
            add(nargs="?", const="", metavar=argument[1:])
        elif argument:
            add(action="append" if ini_type == "linelist" or name == "accept" else "store", metavar=argument)
        if ini_type:
            default: object = [] if name == "against_tests" else None  # --pmu-asv adds to that list
            parser.addini(key, summary, type=ini_type, default=default)  # type: ignore[arg-type]


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    from pytest_pmu.plugin import hookspecs

    pluginmanager.add_hookspecs(hookspecs)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None, object, object]:
    # Keep a bare option from taking the test path after it for its value.
    for index, word in enumerate(args[:-1]):
        if word in _OPTIONAL_VALUES and not args[index + 1].endswith((".pmu", ".jsonl")):
            args[index] = f"{word}="
            early_config.known_args_namespace.file_or_dir = parser.parse_known_args(args).file_or_dir
    if not (early_config.known_args_namespace.pmu_benchmark or early_config.getini("pmu_benchmark")):
        return (yield)
    from pytest_pmu.plugin.benchmark import options, serve_benchmarks

    serve_benchmarks(early_config)  # conftest files may import the plugins that we stand in for
    result = yield
    options.declare_options(parser)
    return result


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "pmu(*bounds, events, metrics, also, tolerance, rounds, warmup, threads, children, affinity, "
        "sample, backend, isolate): count the test's work and hold it to the bounds, as in "
        "pmu('instructions < 2M')",
    )
    if config.getoption("pmu_benchmark") or config.getini("pmu_benchmark"):
        from pytest_pmu.plugin.benchmark import serve_benchmarks

        serve_benchmarks(config)
    if config.getoption("pmu_asv") or config.getini("pmu_asv"):
        from pytest_pmu.plugin.asv.collection import AsvPlugin

        in_worker = config.pluginmanager.has_plugin(WORKER_PLUGIN)
        config.pluginmanager.register(AsvPlugin(config, in_worker=in_worker), "pmu-asv")


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    config = session.config
    given = any(value is not None for name, value in vars(config.option).items() if name.startswith("pmu_"))
    # xdist's controller never collects, so it cannot wait to see a marker.
    if given or config.pluginmanager.has_plugin("dsession") or config.getini("pmu_all"):
        _activate(config)


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    """Tests that differ only in a secret are numbered in this order, whichever of them are selected."""
    report = yield
    collector.stash[COLLECTED_NAMES] = [node.name for node in report.result]
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    for item in items:
        if not (_FIXTURES.isdisjoint(getattr(item, "fixturenames", ())) or item.get_closest_marker("pmu")):
            item.add_marker("pmu")  # before `-m` selects
    if _any_marked(items):
        _activate(config)


@pytest.hookimpl(wrapper=True)
def pytest_collection_finish(session: pytest.Session) -> Iterator[None]:
    """Other plugins and conftest files may mark tests after us."""
    plugins = session.config.pluginmanager
    if not plugins.has_plugin("pmu-dispatch") and _any_marked(session.items):
        _activate(session.config)
    if dispatcher := plugins.get_plugin("pmu-dispatch"):
        dispatcher.arrange(session)
    yield


def _any_marked(items: list[pytest.Item]) -> bool:
    """Asking is slow, so one test answers for all those of its parent that have no marker of their own."""
    distinct = {id(item if item.own_markers else item.parent): item for item in items}
    return any(item.get_closest_marker("pmu") for item in distinct.values())


def _activate(config: pytest.Config) -> None:
    if not config.pluginmanager.has_plugin(WORKER_PLUGIN):
        from pytest_pmu.plugin import private

        private.prepare(config)  # before the rest of the package is imported
        from pytest_pmu.plugin.activation import activate

        activate(config)


@pytest.fixture
def pmu(request: pytest.FixtureRequest) -> PmuFixture:
    """Measures regions: `with pmu.measure():`, `pmu(fn)`, `pmu.run`, `pmu.command`, `pmu.scaling`."""
    from pytest_pmu.plugin.fixture import PmuFixture

    return PmuFixture(request.node)


@pytest.fixture
def pmu_counters(request: pytest.FixtureRequest) -> Iterator[CountersFactory]:
    """Builds `pytest_pmu.Counters`, records what they read, and closes them."""
    from pytest_pmu.plugin.fixture import CountersFactory

    factory = CountersFactory(request.node)
    yield factory
    factory._close()
