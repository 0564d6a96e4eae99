"""`pmu.imports`, in real interpreters."""

import json
import os

import pytest

from tests.support.backends import PYTHON

TEST = "def test_import(pmu): pmu.imports('shelf')"
QUICK = ("--pmu-warmup=1", "--pmu-rounds=1")


def write_package(project, extra=""):
    project.write("shelf/__init__.py", "from shelf import prices\nNAMES = [str(n) for n in range(50)]\n")
    project.write("shelf/prices.py", f'"""Prices."""\nimport bisect\n{extra}\nRATE = 2\n')
    project.write("test_it.py", TEST)


def failing_row(project, event):
    rows = json.loads(project.read("report.json"))["rows"]
    return next(row for row in rows if row["name"] == event and row["verdict"] == "regressed")


@pytest.mark.slow
def test_a_new_import_is_blamed_on_its_module_and_line(project):
    write_package(project)
    project.pytest(*PYTHON.options, *QUICK, "--pmu-record=a.pmu").expect(0, passed=1)
    write_package(project, "import decimal")
    result = project.pytest(*PYTHON.options, *QUICK, "--pmu-compare=a.pmu", "--pmu-report=report.json")
    result.expect(1, failed=1).says("shelf.prices shelf/prices.py:3 import decimal")
    culprits = failing_row(project, "bytecodes")["culprits"]
    assert [each["function"] for each in culprits] == ["shelf.prices", "decimal"]


@pytest.mark.slow
def test_so_is_one_in_a_package_that_is_installed(project):
    project.write("test_it.py", TEST)
    project.env["PYTHONPATH"] = os.pathsep.join(
        filter(None, ["site-packages", project.env.get("PYTHONPATH")])
    )
    project.write("site-packages/shelf/__init__.py", "RATE = 2")
    project.pytest(*PYTHON.options, *QUICK, "--pmu-record=a.pmu").expect(0, passed=1)
    project.write("site-packages/shelf/__init__.py", "RATE = 2\nimport decimal")
    result = project.pytest(*PYTHON.options, *QUICK, "--pmu-compare=a.pmu")
    result.expect(1, failed=1).says("decimal shelf/__init__.py:2")


@pytest.mark.slow
def test_caches_stray_files_and_other_tests_change_nothing(project):
    write_package(project)
    project.env["PYTHONDONTWRITEBYTECODE"] = "1"
    project.pytest(*PYTHON.options, "--pmu-record=a.pmu").expect(0, passed=1)
    assert not list(project.path.rglob("__pycache__"))
    del project.env["PYTHONDONTWRITEBYTECODE"]
    project.write("shelf/notes.txt", "")
    project.write("more/test_more.py", "import shelf\ndef test_more(pmu): pmu(lambda: shelf.NAMES)")
    project.pytest(*PYTHON.options, "--pmu-record=b.pmu", "test_it.py", "more").expect(0, passed=2)
    assert project.values("a.pmu", "bytecodes").items() < project.values("b.pmu", "bytecodes").items()


def test_bytecodes_are_those_that_the_module_runs(project):
    project.write("short.py", "for n in range(1000): pass")
    project.write("longs.py", "for n in range(2000): pass")
    project.write(
        "test_it.py",
        """
        import pytest

        @pytest.mark.pmu(events="bytecodes,python-calls")
        def test_it(pmu):
            short, longer = pmu.imports("short"), pmu.imports("longs", name="longer")
            assert longer["bytecodes"] - short["bytecodes"] == 3000
            assert longer["python-calls"] == short["python-calls"] > 0

        @pytest.mark.pmu("bytecodes < 3000")
        def test_bound(pmu): pmu.imports("short")
        """,
    )
    project.pytest().expect(1, passed=1, failed=1).says("FAILED test_it.py::test_bound")


@pytest.mark.needs("valgrind", "cc")
@pytest.mark.slow
def test_valgrinds_count_leaves_out_the_start(project):
    project.write("native.py", "sum(range(20_000))")
    project.write(
        "test_it.py",
        """
        import pytest

        @pytest.mark.pmu(backend="valgrind")
        def test_it(pmu):
            assert 1_000_000 < pmu.imports("native")["instructions"] < 10_000_000  # the start is far more
        """,
    )
    project.pytest().expect(0, passed=1)


@pytest.mark.needs("perf_event")
def test_the_kernels_counts_leave_out_the_start(project):
    project.write("large.py", "DATA = b'x' * 20_000_000")
    project.write("small.py", "")
    project.write(
        "test_it.py",
        """
        import pytest

        @pytest.mark.pmu(events="page-faults", backend="perf")
        def test_it(pmu):
            assert pmu.imports("small")["page-faults"] < 100  # the start takes about 1,000
            assert pmu.imports("large")["page-faults"] > 9  # of 2 MB, at worst
        """,
    )
    project.pytest().expect(0, passed=1)


def test_what_cannot_be_measured_says_why(project):
    project.write("broken.py", "raise KeyError('setting')")
    project.write("leaves.py", "import os; os._exit(0)")
    causes = {
        "absent": "No module named 'absent'",
        "broken": "KeyError: 'setting'",
        "leaves": "ended with status 0",
        "os": "imported as the interpreter starts",
        ".relative": "a module's full name",
    }
    project.write(
        "test_it.py",
        f"import pytest\n@pytest.mark.parametrize('m', {[*causes]})\ndef test_it(pmu, m): pmu.imports(m)",
    )
    project.pytest(*PYTHON.options, "--junitxml=junit.xml").expect(1, failed=len(causes))
    for module, cause in causes.items():
        assert cause in project.cases()[f"test_it[{module}]"].message


@pytest.mark.needs("git")
@pytest.mark.slow
def test_against_a_revision(project):
    write_package(project)
    git = ("git", "-c", "user.name=a", "-c", "user.email=a@example.com")
    for words in (("init",), ("add", "."), ("commit", "-m", "Start")):
        project.run(*git, *words).expect(0)
    write_package(project, "import decimal")
    result = project.pytest(*PYTHON.options, *QUICK, "--pmu-against=HEAD")
    result.expect(1, failed=1).says("shelf/prices.py:3 import decimal")
