"""Today's tests on the revision's code."""

import pytest

from tests.plugin.against.library import MEASURE_ALL, TEST, Library, code

pytestmark = pytest.mark.needs("git")


@pytest.mark.slow
def test_slower_code_fails_with_its_culprit_and_nothing_is_touched(library):
    library.flat().write("shelf/__init__.py", code(110))
    library.git("add", "shelf")
    commit, before = library.git("rev-parse", "HEAD")[:7], library.state()
    result = library.gate().expect(1, failed=1)
    result.says(f"pmu: measuring today's tests on main ({commit}) .", f"baseline main: {commit} First")
    result.says("work shelf/__init__.py:", "Pmu-Accept: in work +")
    assert "pytest-pmu accept" not in result.out
    assert library.state() == before
    assert not list(library.temporary.glob("*pmu-*"))


@pytest.mark.slow
def test_unchanged_code_passes_and_says_that_it_is_the_same(library):
    result = library.flat().gate().expect(0, passed=1)
    result.says("1 not reached", "compared with itself")
    library.gate(MEASURE_ALL).expect(0, passed=1).says("1 unchanged", "none has changed since")


@pytest.mark.slow
def test_tests_data_and_settings_are_todays(library):
    library.write("tests/data/rounds.txt", "1")
    library.write("tests/old/conftest.py", "raise SystemExit('removed since')")
    library.write("inputs/rounds.txt", "1")
    library.write("shelf/t_test.py", "def mean(): pass")
    library.flat()
    library.git("rm", "-r", "tests/old")
    library.write("pytest.ini", "[pytest]\npython_functions = test_ check_\npmu_against_tests = inputs\n")
    library.write("tests/data/rounds.txt", "5")
    library.write("inputs/rounds.txt", "3")
    library.write("samples/rounds.txt", "2")
    library.write("shelf/t_test.py", "def mean(): [x for x in range(99)]")
    library.write("shelf/added.py", "def work(): pass")
    library.write(
        "conftest.py",
        """
        import pathlib, pytest

        @pytest.fixture
        def rounds():
            folders = ("tests/data", "inputs", "samples")
            return sum(int(pathlib.Path(folder, "rounds.txt").read_text()) for folder in folders)
        """,
    )
    library.write(
        "tests/test_added.py", TEST.replace("shelf", "shelf.added").replace("test_work", "test_added")
    )
    library.write(
        "tests/test_untracked.py",
        """
        import pytest, shelf, shelf.t_test

        @pytest.mark.pmu
        def check_data(rounds):
            for _ in range(rounds):
                shelf.work()

        @pytest.mark.pmu
        def test_module_named_like_a_test():
            shelf.t_test.mean()
        """,
    )
    library.gate("--pmu-report=report.json").expect(1, passed=3, failed=1).says(
        "tests/test_added.py::test_added gave: ModuleNotFoundError: No module named 'shelf.added'",
        "pytest does not start with that revision's own tests",
    )
    assert library.verdicts() == {
        "test_work": "unchanged",
        "check_data": "unchanged",
        "test_added": "new",
        "test_module_named_like_a_test": "regressed",
    }


@pytest.mark.slow
def test_the_selection_holds_and_failures_there_stop_nothing(library):
    library.flat().write("shelf/__init__.py", code(10) + "\n        ADDED = 1")
    library.write(
        "tests/test_added.py", TEST.replace("pytest, shelf", "pytest, shelf; from shelf import ADDED")
    )
    library.write(
        "tests/test_shelf.py",
        """
        import os, pytest, shelf

        @pytest.mark.pmu
        def test_new():
            shelf.ADDED

        @pytest.mark.pmu("bytecodes < 100")
        def test_bound():
            shelf.work()

        @pytest.mark.pmu
        def test_work():
            shelf.work()

        def test_unmarked():
            with open(os.environ["RUNS"], "a") as runs:
                runs.write("x")
        """,
    )
    library.project.env["RUNS"] = str(runs := library.temporary / "runs")
    named = [f"test_shelf.py::test_{name}" for name in ("new", "bound", "unmarked")]
    absolute = f"{library.project.path}/tests/test_added.py::test_work"
    library.project.env["PYTHONPATH"] = str(library.project.path)
    library.gate("-x", "--pmu-report=../report.json", *named, absolute, cwd="tests").expect(0, passed=4)
    assert library.verdicts() == {"test_new": "new", "test_bound": "improved", "test_work": "new"}
    assert runs.read_text() == "x"


@pytest.mark.slow
def test_a_project_in_a_subfolder_with_tests_in_its_package_under_xdist(library):
    (library.project.path / "pytest.ini").unlink()
    library.write("python/pyproject.toml", '[tool.pytest.ini_options]\naddopts = "-p xdist -n2"')
    library.write("python/shelf/__init__.py", code(100))
    library.commit("First")
    library.write("python/shelf/__init__.py", code(110))
    library.write("python/shelf/tests/__init__.py", "")
    library.write("python/shelf/tests/test_shelf.py", TEST)
    library.gate("python").expect(1, failed=1).says("bytecodes rose", "work shelf/__init__.py:")


@pytest.mark.slow
def test_the_suites_own_environment_with_tmpdir_in_the_working_tree(project):
    library = Library(project).flat()
    starts = "        subprocess.run([sys.executable, '-c', ''], check=True)"
    tests = TEST.replace("import ", "import subprocess, sys, ").replace("pmu", "pmu(children=False)")
    library.write("tests/test_shelf.py", tests + starts)
    project.env["TMPDIR"] = str(library.write("temporary/.gitignore", "*").parent)
    library.gate("--pmu-rounds=1", "--pmu-tolerance=50%").expect(0, passed=1).says("1 unchanged")


@pytest.mark.slow
def test_merge_base_ignores_what_the_branch_has_not_seen(library):
    library.flat().git("branch", "topic")
    library.write("shelf/__init__.py", code(10))
    library.commit("Faster")
    library.git("switch", "topic")
    library.gate("--pmu-against=merge-base:main").expect(0, passed=1).says(
        "baseline merge-base:main:", "First"
    )
