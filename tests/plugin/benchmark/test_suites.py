"""Suites that were written for pytest-benchmark and CodSpeed, with and without those plugins."""

import os
import sys

import pytest

from tests.support.project import Project

BYTECODES = ("--pmu-benchmark", "--pmu-backend=python")

LIBRARY = """
    def spin(count):
        for _ in range(count):
            pass
        return count

    def outer():
        spin(5000)
        return inner(1000)

    def inner(count):
        return spin(count)

    def down(depth):
        return down(depth - 1) if depth else spin(1000)

    class Thing:
        def method(self):
            return spin(1000)

        @staticmethod
        def static():
            return spin(1000)

        @classmethod
        def of_class(cls):
            return spin(1000)
"""

# Each measures spin(1000) and nothing else of weight. It passes under pytest-benchmark too.
SUITE = """
    import pytest
    import library
    from library import spin

    def test_call(benchmark):
        spin(5000)
        assert benchmark(spin, count=1000) == 1000

    def test_decorator(benchmark):
        @benchmark
        def result():
            return spin(1000)
        assert result == 1000

    def test_pedantic(benchmark):
        assert benchmark.pedantic(spin, args=(1000,), rounds=100, iterations=10, warmup_rounds=2) == 1000

    def test_pedantic_keywords(benchmark):
        assert benchmark.pedantic(target=spin, kwargs={"count": 1000}) == 1000

    def test_pedantic_setup_and_teardown(benchmark):
        log = []
        def setup():
            log.append("setup")
            return (spin(5000) // 5,), {}
        def teardown(count):
            log.append(spin(5 * count))
        benchmark.pedantic(spin, setup=setup, teardown=teardown, rounds=5, warmup_rounds=2)
        assert log == ["setup", 5000] * 7

    def test_pedantic_runs_once_by_default(benchmark):
        work = [1000]
        benchmark.pedantic(lambda: spin(work.pop()))

    @pytest.mark.benchmark(group="loops", min_rounds=2, max_time=0.01, disable_gc=True, warmup=False)
    @pytest.mark.parametrize("count", [1000])
    def test_attributes(benchmark, count):
        assert (benchmark.group, benchmark.name) == ("loops", "test_attributes[1000]")
        assert benchmark.fullname == "test_suite.py::test_attributes[1000]"
        assert (benchmark.param, benchmark.params) == ("1000", {"count": 1000})
        assert benchmark.enabled and not benchmark.disabled and benchmark.stats is None
        benchmark.group, benchmark.name = "other", "renamed"
        benchmark(spin, count)
        benchmark.extra_info["rate"] = count / benchmark.stats["mean"]
        stats = benchmark.stats.stats
        assert 0 < stats.min <= stats.median <= stats.max and not benchmark.has_error

    @pytest.fixture
    def wrapped(benchmark):
        return lambda function: benchmark(function, 1000)

    def test_through_a_fixture(wrapped):
        spin(5000)
        wrapped(spin)

    class TestClass:
        def test_method(self, benchmark):
            benchmark(spin, 1000)

    def test_no_benchmark():
        pass
"""

MORE = """
    import pytest
    import library
    from library import Thing, spin
    from pytest_benchmark.fixture import BenchmarkFixture
    from pytest_codspeed import BenchmarkFixture as CodSpeeds
    from pytest_codspeed.plugin import BenchmarkFixture as CodSpeedsToo

    @pytest.mark.benchmark
    def test_marker():
        spin(1000)

    @pytest.mark.codspeed_benchmark(max_rounds=5)
    def test_codspeed_marker():
        spin(1000)

    def test_marked_by_conftest():
        spin(1000)

    def test_codspeed_fixture(codspeed_benchmark: CodSpeeds):
        codspeed_benchmark(spin, 1000)

    def test_codspeed_setup_takes_the_arguments(benchmark: BenchmarkFixture):
        seen = []
        benchmark.pedantic(spin, args=(1000,), setup=lambda count: seen.append(count), rounds=2)
        assert seen == [1000, 1000]

    def test_stats_take_no_call_that_pedantic_did_not_allow(benchmark):
        work = [1000]
        benchmark.pedantic(lambda: spin(work.pop()))
        assert benchmark.stats.get("max") > 0

    thing = Thing()

    @pytest.mark.parametrize(
        ("target", "call"),
        [
            pytest.param(library.inner, library.outer, id="function"),
            pytest.param("library.inner", library.outer, id="name"),
            pytest.param(library.down, lambda: library.down(2), id="recursive"),
            pytest.param(Thing.method, lambda: Thing().method(), id="method"),
            pytest.param(Thing.static, lambda: Thing().static(), id="static"),
            pytest.param(Thing.of_class, lambda: Thing().of_class(), id="class"),
            pytest.param(thing.method, lambda: thing.method(), id="bound"),
        ],
    )
    def test_weave(benchmark_weave, target, call):
        assert not hasattr(library.inner, "__wrapped__")
        benchmark_weave(target, lazy=True)
        assert call() == 1000
"""

CONFTEST = """
    import pytest
    import pytest_codspeed

    def pytest_collection_modifyitems(items):
        for item in items:
            if item.name == "test_marked_by_conftest":
                item.add_marker(pytest.mark.benchmark)

    def pytest_benchmark_update_json(config, benchmarks, output_json):
        raise AssertionError
"""

INI = """
    [pytest]
    addopts = --strict-markers --benchmark-disable --benchmark-skip --benchmark-columns min,max
        --benchmark-warmup=on --benchmark-autosave --codspeed-max-time=1
    filterwarnings = error
"""


@pytest.mark.parametrize("served_by", ["codspeed", "pmu"])
def test_a_setup_gets_the_arguments_that_codspeed_gives_it(project, served_by):
    project.write(
        "test_it.py",
        """
        import pytest
        seen = []
        SETUPS = {
            "variadic": lambda *args, **kwargs: seen.append((*args, *kwargs.values())),
            "named": lambda first, key: seen.append((first, key)),
            "mixed": lambda first=0, **kwargs: seen.append((first, kwargs["key"])),
            "defaults": lambda first=0, key=0: seen.append((first, key)),
        }

        @pytest.mark.parametrize("name", SETUPS)
        def test_it(codspeed_benchmark, name):
            seen.clear()
            codspeed_benchmark.pedantic(lambda first, key: 0, (1,), {"key": 2}, setup=SETUPS[name])
            assert set(seen) == {(1, 2)}
        """,
    )
    options = ("-p", "codspeed") if served_by == "codspeed" else BYTECODES
    project.pytest(*options).expect(0, passed=4)


def test_where_the_suite_may_be_for_either_a_setup_shows_whether_it_takes_arguments(project):
    project.write(
        "test_it.py",
        """
        def test_variadic(benchmark):
            benchmark.pedantic(lambda data: 0, args=([1],), setup=lambda *args: args[0].clear())

        def test_default_is_kept(benchmark):
            data = [1]
            benchmark.pedantic(lambda size: 0, args=(1,), setup=lambda data=data: data.clear())
            assert not data

        def test_cannot_take_them(benchmark):
            benchmark.pedantic(lambda data: 0, args=([1],), setup=lambda **options: None)
        """,
    )
    project.pytest(*BYTECODES).expect(0, passed=3)


def load_plugins(project, installed):
    if installed:
        pytest.importorskip("pytest_benchmark")
        pytest.importorskip("pytest_codspeed")
        return ["-p", "benchmark", "-p", "codspeed"]
    project.write(
        "hide/sitecustomize.py",
        """
        from importlib.machinery import PathFinder

        find = PathFinder.find_spec
        hidden = ("pytest_benchmark", "pytest_codspeed")
        PathFinder.find_spec = lambda name, *rest: None if name in hidden else find(name, *rest)
        """,
    )
    project.env["PYTHONPATH"] = os.pathsep.join([str(project.path / "hide"), *sys.path])
    return []


def write_suite(project):
    project.write("library.py", LIBRARY)
    project.write("test_suite.py", SUITE)
    return project


@pytest.fixture(scope="module", params=["installed", "not installed"])
def recorded(request, tmp_path_factory):
    project = write_suite(Project(tmp_path_factory.mktemp("suite")))
    arguments = [*load_plugins(project, request.param == "installed"), *BYTECODES]
    for name, text in {"test_more.py": MORE, "conftest.py": CONFTEST, "pytest.ini": INI}.items():
        project.write(name, text)
    return project, arguments, project.pytest(*arguments, "--pmu-record=base.pmu")


def test_each_benchmark_counts_one_call_and_nothing_around_it(recorded):
    project, _, result = recorded
    result.expect(0, passed=23)
    counts = project.values("base.pmu", "bytecodes")
    assert len(counts) == 22
    assert {"test_call/benchmark", "test_marker", "test_marked_by_conftest"} <= counts.keys()
    assert counts == dict.fromkeys(counts, pytest.approx(counts["test_call/benchmark"], rel=0.03))
    assert counts["test_call/benchmark"] > 3000


def test_an_option_that_promises_a_file_is_said_to_have_no_effect(recorded):
    project, _, result = recorded
    result.says("no effect under --pmu-benchmark: --benchmark-autosave")
    assert not (project.path / ".benchmarks").exists()


def test_a_slower_library_fails_every_benchmark(recorded):
    project, arguments, _ = recorded
    project.write("library.py", LIBRARY.replace("range(count)", "range(count + 20)"))
    result = project.pytest(*arguments, "--pmu-compare=base.pmu", "--codspeed")
    result.expect(1, failed=22).says("1 deselected", "bytecodes rose")


def test_the_suite_is_one_that_the_real_plugin_accepts(project):
    plugins = load_plugins(write_suite(project), installed=True)
    project.pytest(*plugins, "--benchmark-max-time=0.01").expect(0, passed=10).says("Name (time in")


@pytest.mark.needs("valgrind")
@pytest.mark.slow
def test_instructions_under_valgrind_with_the_ini_key_and_workers(project):
    pytest.importorskip("xdist")
    write_suite(project).write("pytest.ini", "[pytest]\npmu_benchmark = true\naddopts = --benchmark-only")
    selection = ("-k", "test_call or teardown or test_no_benchmark")
    project.pytest(
        "-p", "xdist", "-n1", "--pmu-backend=valgrind", "--pmu-record=base.pmu", *selection
    ).expect(0, passed=2)
    first, second = project.values("base.pmu", "instructions").values()
    assert 50_000 < first == pytest.approx(second, rel=0.3)


def test_benchmarks_are_selected_by_the_pmu_marker_and_can_be_switched_off(project):
    write_suite(project)
    project.pytest(*BYTECODES, "-m", "not pmu").expect(0, passed=1)
    project.pytest(*BYTECODES, "--benchmark-skip").expect(0, passed=1, skipped=9)
    project.pytest(*BYTECODES, "--pmu-disable", "-k", "test_call or decorator").expect(0, passed=2)


def test_a_suite_may_wrap_the_fixture_and_declare_the_options_itself(project):
    project.write(
        "conftest.py",
        """
        import pytest

        def pytest_addoption(parser):
            parser.addoption("--benchmark-skip", action="store_true")

        @pytest.fixture
        def benchmark(benchmark):
            benchmark.extra_info["wrapped"] = True
            return benchmark
        """,
    )
    project.write("test_it.py", "def test_it(benchmark): assert benchmark(lambda: benchmark.extra_info)")
    project.pytest(*BYTECODES, "--pmu-strict").expect(0, passed=1).says("bytecodes")


@pytest.mark.parametrize("plugins", ["installed", "absent", "blocked"])
def test_a_folder_that_is_collected_only_with_those_plugins_is_gated(project, plugins):
    arguments = load_plugins(project, installed=plugins == "installed")
    if plugins == "blocked":
        arguments = ["-p", "no:benchmark", "-p", "no:codspeed"]
    project.write(
        "conftest.py",
        """
        from importlib.util import find_spec

        def pytest_ignore_collect(config):
            names = ("benchmark", "codspeed", "pytest-benchmark", "pytest_codspeed.plugin")
            found = all(map(config.pluginmanager.hasplugin, names)) and find_spec("pytest_benchmark")
            return not (found and config.pluginmanager.get_plugin("codspeed_plugin").is_codspeed_enabled)

        def pytest_terminal_summary(config):
            assert not config._benchmarksession.benchmarks
        """,
    )
    project.write(
        "benchmarks/test_it.py",
        """
        import pytest

        pytest.importorskip("pytest_codspeed", minversion="2")

        def test_it(benchmark):
            benchmark(lambda: [number for number in range(100)])
        """,
    )
    project.pytest(*arguments, *BYTECODES, "--pmu-record=base.pmu").expect(0, passed=1)
    assert '"benchmark"' in project.command("show", "base.pmu", "--format", "json").out


def test_mistakes_and_empty_measurements_never_pass(project):
    project.write(
        "test_it.py",
        """
        import functools
        import pytest

        def test_never_called(benchmark):
            benchmark.extra_info["a"] = 1

        def test_result_for_function(benchmark):
            benchmark(42)

        def test_no_rounds(benchmark):
            benchmark.pedantic(int, rounds=0)

        def test_setup_between_iterations(benchmark):
            benchmark.pedantic(int, setup=int, iterations=2)

        def test_arguments_twice(benchmark):
            benchmark.pedantic(int, args=(1,), setup=lambda: ((2,), {}))

        def test_weave_a_class(benchmark):
            benchmark.weave(functools.partial)

        def test_raises(benchmark):
            benchmark(lambda: 1 / 0)

        def test_cache_hit(benchmark):
            benchmark.pedantic(functools.cache(lambda: [each for each in range(1000)]), rounds=5)

        @pytest.mark.pmu("bytecodes < 100")
        def test_bound(benchmark):
            benchmark(lambda: [each for each in range(1000)])
        """,
    )
    project.pytest(*BYTECODES, "--pmu-strict").expect(1, failed=9).says(
        "measured nothing",
        "give benchmark the function and its arguments, not 42",
        "rounds must be a whole number from 1 up",
        "cannot run setup between iterations",
        "not from both",
        "benchmark.weave cannot patch",
        "ZeroDivisionError",
        "(benchmark) is cached",
        "bytecodes < 100",
    )
