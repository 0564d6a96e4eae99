"""--pmu-asv, on suites written as asv's documentation has them."""

import json

import pytest

from tests.support.backends import EXACT, LIBRARY, PYTHON

CONFIGURATION = """{
    // A comment, and "quotes" in it.
    "project_url": "https://example.com/*", /* another */
    "benchmark_dir": "suite",
}"""
SUITE = """
    from library import work
    from . import TURNS

    class Sums:
        params = [1, 2]
        def setup(self, times): self.turns = work(3000) and TURNS * times
        def time_sum(self, times): work(self.turns)
"""


def write_suite(project, source=SUITE):
    project.write("pytest.ini", "[pytest]\ntestpaths = tests\npythonpath = .")
    project.write("tests/test_nothing.py", "")
    project.write("library.py", LIBRARY)
    project.write("asv/asv.conf.json", CONFIGURATION)
    project.write("asv/suite/__init__.py", "TURNS = 500")
    project.write("asv/suite/sums.py", source)


@pytest.mark.parametrize("backend", EXACT)
@pytest.mark.slow
def test_a_suite_is_gated_without_its_setup(project, backend):
    write_suite(project)
    project.pytest("--pmu-asv", *backend.options, "--pmu-record=a.pmu").expect(0, passed=2)
    counts = project.values("a.pmu", backend.event)
    assert 1.8 < counts["Sums::time_sum[2]/benchmark"] / counts["Sums::time_sum[1]/benchmark"] < 2.3
    if backend is PYTHON:
        compare = ("--pmu-asv", *backend.options, "--pmu-compare=a.pmu")
        project.pytest(*compare, "asv/suite/sums.py::Sums::time_sum[2]").expect(0, passed=1)
        project.env["EXTRA"] = "0.05"
        project.pytest(*compare, "asv/suite/sums.py::Sums::time_sum").expect(1, failed=2).says(
            "work library.py:"
        )


@pytest.mark.needs("git")
@pytest.mark.slow
def test_each_side_of_a_suite_has_asvs_variables_and_other_tests_have_none(project):
    write_suite(
        project,
        """
        import os, subprocess, sys
        import library
        AT_IMPORT = {name: value for name, value in os.environ.items() if name.startswith("ASV")}

        class Reads:
            def __init__(self): os.environ["ASV_CONF_DIR"]
            def setup_cache(self): return os.environ["ASV_PROJECT"]
            def time_it(self, project):
                assert AT_IMPORT.items() <= os.environ.items()
                assert (project, AT_IMPORT["ASV"], AT_IMPORT["ASV_ENV_TYPE"]) == ("shop", "true", "existing")
                assert os.environ["ASV_ENV_DIR"] == sys.prefix and os.environ["ASV_ENV_NAME"]
                assert os.path.samefile(os.environ["ASV_BUILD_DIR"], os.path.dirname(library.__file__))
                assert os.path.samefile(AT_IMPORT["ASV_CONF_DIR"], os.path.dirname(os.path.dirname(__file__)))

        def track_commit(): return int(os.environ["ASV_COMMIT"][:8], 16)
        def timeraw_it(): return "import os; os.environ['ASV_CONF_DIR']"
        """,
    )
    project.write("asv/asv.conf.json", '{"project": "shop", "repo": "..", "benchmark_dir": "suite"}')
    project.write("asv/suite/__init__.py", "import os\nos.environ['ASV_CONF_DIR']")
    project.write("tests/test_it.py", "import os\ndef test_it(): assert 'ASV' not in os.environ")
    git = ("git", "-c", "user.name=a", "-c", "user.email=a@example.com")
    for words in (
        ("init",),
        ("add", "."),
        ("commit", "-m", "Start"),
        ("commit", "--allow-empty", "-m", "On"),
    ):
        project.run(*git, *words).expect(0)
    project.pytest("--pmu-asv", *PYTHON.options, "asv", "tests").expect(0, passed=4)
    options = ("--pmu-against=HEAD~", "--pmu-select=all", "--pmu-also=none", "--pmu-report=report.json")
    project.pytest("--pmu-asv", *PYTHON.options, *options, "-k", "time_it or commit").expect()
    rows = {row["name"]: row for row in json.loads(project.read("report.json"))["rows"]}
    assert rows["bytecodes"]["verdict"] == "unchanged"
    commits = project.run("git", "rev-parse", "HEAD~", "HEAD").out.split()
    assert [rows["value"]["base"], rows["value"]["new"]] == [int(each[:8], 16) for each in commits]


def test_what_is_collected(project):
    write_suite(
        project,
        """
        import abc

        def time_plain(): pass
        def TimeCamel(): pass
        def timely(): pass
        def test_not_asvs(): pass
        def renamed(): pass
        renamed.benchmark_name = "group.track_renamed"

        def time_grid(size, kind): pass
        time_grid.params = ([1, "1"], [dict, object(), (1, None)])
        time_grid.param_names = ["size", "kind"]

        class _Private:
            def time_inherited(self): pass
        class Public(_Private): pass
        class Abstract(_Private, abc.ABC):
            @abc.abstractmethod
            def setup(self): pass
        class Helper:
            def __init__(self, needed): pass
        """,
    )
    project.write("asv/suite/deep/__init__.py", "def peakmem_in_init(): pass")
    project.write("asv/suite/deep/test_both.py", "def time_asvs(): pass\ndef test_pytests(): pass")
    project.write("asv/suite/data/script.py", "raise SystemExit")
    lines = project.pytest("--pmu-asv", "--collect-only", "-q").expect(0).out.splitlines()
    grid = [
        f"{size}-{kind}{n}" for size, n in (("1", ""), ("1", "#2")) for kind in ("dict", "kind1", "(1,None)")
    ]
    assert [line.removeprefix("asv/suite/") for line in lines if "::" in line] == [
        "deep/__init__.py::peakmem_in_init",
        "deep/test_both.py::time_asvs",
        "deep/test_both.py::test_pytests",
        *(f"sums.py::{name}" for name in ("time_plain", "TimeCamel", "renamed")),
        *(f"sums.py::time_grid[{each}]" for each in grid),
        "sums.py::Public::time_inherited",
    ]


def test_setup_teardown_and_the_cache_surround_each_call(project):
    write_suite(
        project,
        """
        import os, pathlib
        LOG = pathlib.Path(__file__).with_name("log.txt")

        def log(*words):
            with LOG.open("a") as file: print(*words, file=file)

        def setup(cache, size): log("module-setup")
        def teardown(cache, size): log("module-teardown")

        class Stored:
            params = [1, 2]
            def setup_cache(self):
                log("cache")
                pathlib.Path("stored.txt").write_text("stored")
                return []
            def setUp(self, cache, size): log("setup")
            def teardown(self, cache, size): log("teardown")
            def time_read(self, cache, size):
                log(pathlib.Path("stored.txt").read_text(), size, len(cache))
                cache.append(size)
            time_read.setup = lambda cache, size: log("own-setup")
        """,
    )
    project.pytest("--pmu-asv", *PYTHON.options, "--pmu-warmup=1", "--pmu-rounds=1").expect(0, passed=2)
    calls = [
        ["module-setup", "setup", "own-setup", f"stored {size} {earlier}", "teardown", "module-teardown"]
        for size in (1, 2)
        for earlier in (0, 1)
    ]
    assert project.read("asv/suite/log.txt").splitlines() == ["cache", *(w for call in calls for w in call)]
    assert not list(project.path.rglob("stored.txt"))


def test_skips_failures_markers_and_raw_code(project):
    write_suite(
        project,
        """
        import pytest
        from library import work

        class SkipNotImplemented(NotImplementedError): pass

        class Optional:
            params = ["there", "missing", "listed"]
            skip_params = [("listed",)]
            def setup(self, name):
                if name == "missing": raise NotImplementedError("no such engine")
                self.engine = name
            def teardown(self, name): del self.engine
            def time_engine(self, name): work(1)

        def time_unwritten(): raise NotImplementedError
        def time_declined(): raise SkipNotImplemented
        def mem_list(): return [0] * 10

        @pytest.mark.pmu("bytecodes < 100")
        def time_bounded(): work(100)

        def timeraw_loop():
            setup = "import os; turns = int(os.environ['TURNS']); [n for n in range(999)]"
            return "for n in range(turns): pass", setup
        timeraw_loop.env = {"TURNS": 1000}
        """,
    )
    result = project.pytest("--pmu-asv", *PYTHON.options, "--junitxml=junit.xml")
    result.expect(1, passed=2, failed=2, skipped=4).says("no such engine", "does not gate mem_")
    cases = project.cases()
    assert {name for name in cases if cases[name].outcome == "failure"} == {"time_unwritten", "time_bounded"}
    assert 3000 < int(cases["timeraw_loop"].properties["pmu.benchmark.bytecodes"]) < 3020


@pytest.mark.needs("git")
@pytest.mark.slow
def test_against_a_revision_both_sides_run_todays_benchmarks(project):
    write_suite(project)
    git = ("git", "-c", "user.name=a", "-c", "user.email=a@example.com")
    for words in (("init",), ("add", "."), ("commit", "-m", "Start")):
        project.run(*git, *words).expect(0)
    project.write("asv/suite/__init__.py", "TURNS = 900")
    project.write(
        "library.py", LIBRARY.replace("(1 + EXTRA)", "(1 + EXTRA + turns // 1000)") + "\n    NEW = 1"
    )
    new = "        def time_new(self, times): __import__('library').NEW\n"
    project.write("asv/suite/sums.py", SUITE + new)
    result = project.pytest("--pmu-asv", *PYTHON.options, "--pmu-against=HEAD")
    result.expect(1, passed=3, failed=1).says("FAILED asv/suite/sums.py::Sums::time_sum[2]")


@pytest.mark.parametrize(
    ("configuration", "cause"),
    [(None, "found no asv.conf.json"), ("{", "cannot be read"), ("{}", "'benchmarks', is not a folder")],
)
def test_a_bad_configuration_is_a_usage_error(project, configuration, cause):
    if configuration:
        project.write("asv.conf.json", configuration)
    project.pytest("--pmu-asv").expect(4).says(cause)


@pytest.mark.slow
def test_peakmem_and_track_are_gated_by_their_own_figures(project):
    write_suite(
        project,
        """
        import os
        SIZE = int(os.environ["SIZE"])

        class Buffers:
            def setup(self): self.earlier = bytearray(9_000_000)
            def peakmem_buffer(self): bytearray(SIZE * 1_000_000)
            def track_size(self): return SIZE
            def track_constant(self): return 1.5
            def track_unknown(self): return float("nan")
        """,
    )
    project.env["SIZE"] = "1"
    project.pytest("--pmu-asv", *PYTHON.options, "--pmu-record=a.pmu").expect(0, passed=3, skipped=1)
    assert project.values("a.pmu", "value") == {"Buffers::track_size": 1, "Buffers::track_constant": 1.5}
    (peak,) = project.values("a.pmu", "peak-memory").values()
    assert 1_000_000 <= peak < 1_100_000
    project.env["SIZE"] = "2"
    result = project.pytest("--pmu-asv", *PYTHON.options, "--pmu-compare=a.pmu")
    result.expect(1, failed=2, passed=1, skipped=1).says("peak-memory in 'benchmark' rose", "value rose 100")
