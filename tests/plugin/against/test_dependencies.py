"""--pmu-install with real installers, and what is said of dependencies without it."""

import json
import os
import re
import sysconfig

import pytest

from tests.plugin.against.library import MEASURE_ALL, TEST
from tests.plugin.against.test_installs import EXTENSION, SUBPROCESSES, WITH_FALLBACK
from tests.plugin.against.wheels import write_wheel

pytestmark = pytest.mark.needs("git")

REPORT = "--pmu-report=report.json"
UV = os.path.join(sysconfig.get_path("scripts"), "uv")
USES_GEAR = "from gear import STEPS, main, work"
IN_A_CHILD = """
    import subprocess, sys

    def work():
        subprocess.run([sys.executable, "-c", "import gear"], check=True)
"""
CHANGED = "packages changed since the baseline: gear 2 → 1"


def pinned(library, pin="requirements.txt"):
    """The working tree moves a pin to a slower release, which the user has installed too."""
    library.publish("2", 100)
    library.write("shelf/__init__.py", USES_GEAR)
    library.write("tests/test_shelf.py", TEST)
    library.write(pin, "gear<=2")
    library.commit("First")
    library.write(pin, "gear<=1")
    library.activate()
    library.importable()
    library.unpack(library.publish("1", 110))


def row_of(library):
    return next(row for row in library.report()["rows"] if row["name"] == "bytecodes")


@pytest.mark.slow
def test_a_pin_among_the_tests_is_gated_with_pip_and_nothing_is_touched(library):
    pinned(library, "tests/requirements.txt")
    library.write("tests/build/generated.py", "")  # git ignores it, and both sides must have it
    library.write("tests/conftest.py", "import build.generated")
    before = library.state()
    result = library.gate(
        "--pmu-install=pip install -r tests/requirements.txt", "--pmu-report=../report.json"
    )
    failure, _, summary = result.expect(1, failed=1).out.partition("= pmu =")
    assert CHANGED in failure and "gear/__init__.py" in failure
    assert "installed differently: gear 2 → 1" in summary and "not compared" not in summary
    rows = json.loads(library.project.read("../report.json"))["rows"]
    assert all((CHANGED in row["notes"]) == (row["verdict"] == "regressed") for row in rows)
    assert library.state() == before


@pytest.mark.slow
def test_a_moved_pin_that_no_side_installs_is_red_each_time_until_it_is_excused(library):
    pinned(library)
    cause = "not compared: the pin of gear changed in requirements.txt"
    library.gate().expect(1, failed=1).says(cause, "Give --pmu-install")
    library.accept(library.gate().expect(1, failed=1).says(cause, "confirmed 1 of 1"))
    library.gate().expect(0, passed=1)


@pytest.mark.slow
def test_what_counts_is_whether_a_side_installs_it_and_not_which_option_is_given(library):
    pinned(library)
    library.gate("--pmu-install=touch {dest}/other.py").expect(1, failed=1).says("the pin of gear changed")
    build = f"--pmu-build={UV} pip install --no-index -r requirements.txt"
    library.gate(build).expect(1, failed=1).says("bytecodes rose", CHANGED)


@pytest.mark.slow
def test_it_is_red_without_a_marked_test_too_and_the_printed_line_excuses_it(library):
    pinned(library)
    library.write("tests/test_shelf.py", TEST.replace("@pytest.mark.pmu", ""))
    library.git("commit", "-m", "Unmark it", "tests")
    red = library.gate("--pmu-all").expect(1).says("the pin of gear changed")
    assert red.out.partition("short test summary")[0].count("the pin of gear changed") == 1
    library.git("switch", "-c", "topic")
    library.commit("Accept it\n\n" + re.search("`(Pmu-Accept: .*)`", red.out)[1])
    green = library.gate("--pmu-all").expect(0).says("the pin of gear changed")
    assert "matches no test" not in green.out


@pytest.mark.slow
def test_a_command_that_ignores_the_pin_is_red_even_if_only_a_child_process_imports_it(library):
    pinned(library)
    library.write("shelf/__init__.py", IN_A_CHILD)
    library.write("tests/test_shelf.py", TEST.replace("mark.pmu", "mark.pmu(children=False)"))
    library.git("commit", "-m", "Use a child", "shelf", "tests")
    result = library.gate(f"--pmu-install={UV} pip install --no-index gear", "--pmu-tolerance=50%")
    result.expect(1, failed=1).says("both sides ran with gear 2. Have the install command follow that file")


def test_the_pin_of_a_package_that_no_test_imports_may_move(library):
    library.write("requirements.txt", "gear==1")
    library.flat().write("requirements.txt", "gear==2")
    library.gate().expect(0, passed=1)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["sync", "pip install ."])
def test_uv_installs_each_side_for_subprocesses_too(library, command):
    library.publish("2", 100)
    library.packaged("gear==2")
    library.write("src/shelf/__init__.py", USES_GEAR)
    library.write("tests/test_shelf.py", TEST + SUBPROCESSES)
    library.commit("First")
    library.packaged("gear==1")
    library.activate()
    library.unpack(library.publish("1", 110))
    library.importable()
    library.write("pytest.ini", f"[pytest]\npmu_install = {UV} {command} --no-index\n")
    distribution = ("-p", "xdist", "-n1") if command == "sync" else ()
    result = library.gate("--pmu-tolerance=5%", REPORT, *distribution).expect(1, failed=1, passed=1)
    result.says(CHANGED)
    assert library.verdicts() == {"test_work": "regressed", "test_subprocesses": "unchanged"}


@pytest.mark.slow
@pytest.mark.needs("cc")
def test_a_compiled_project_is_built_for_both_sides_whatever_the_user_has_built(library):
    library.publish("1", 1)
    library.packaged()
    library.write("shelf/__init__.py", WITH_FALLBACK)
    library.write("fast.c", EXTENSION.replace("STEPS", "100"))
    library.write("tests/test_shelf.py", TEST)
    library.commit("First")
    library.write("shelf/_fast.so", "what an earlier build left")
    install = f"--pmu-install={UV} pip install --no-cache ."
    library.gate(install, REPORT, MEASURE_ALL).expect(0, passed=1).says("none has changed since")
    assert row_of(library)["base"] == row_of(library)["new"] < 1000  # the fallback would take more
    library.write("fast.c", EXTENSION.replace("STEPS", "110"))
    result = library.gate(install, REPORT, MEASURE_ALL).expect(1, failed=1)
    result.says("come from the cache", "shelf/_fast.so")


@pytest.mark.slow
def test_what_it_refuses(library):
    pinned(library)
    install = f"--pmu-install={UV} pip install --no-index -r requirements.txt"
    library.gate("--pmu-install=echo no such; false").expect(4).says("--pmu-install failed", "no such")
    library.project.pytest(install, "--pmu-record").expect(4).says("needs --pmu-against")
    library.gate("--pmu-install=true").expect(4).says("installed nothing")
    library.gate(install, "--pmu-build=make").expect(4).says("cannot be combined")
    library.gate(install, "-o", "pmu_isolate=false").expect(1, failed=1).says("bytecodes rose")
    library.gate(install, "--pdb", "--pmu-tolerance=50%").expect(1).says("ran in pytest's own process")


@pytest.mark.slow
def test_a_dependency_that_one_side_takes_from_the_users_environment(library):
    pinned(library)
    library.write("requirements.txt", "")
    # Whichever pytest the command installs, the user's own runs the tests.
    write_wheel(library.project.env["UV_FIND_LINKS"], "pytest", "0.1", {"pytest/__init__.py": b"1 / 0"})
    install = f"--pmu-install={UV} pip install --no-index -r requirements.txt pytest==0.1"
    library.gate(install).expect(1).says("today's side does not install gear, but imported it")


@pytest.mark.slow
def test_sessions_record_the_packages_used_and_a_failure_names_those_that_changed(library):
    library.write("shelf/__init__.py", "def work():\n    import gear\n    gear.work()")
    library.write("tests/test_shelf.py", TEST)
    library.activate()
    run = (library.python, "-m", "pytest", "-p", "pmu", "--pmu-events=bytecodes")
    library.unpack(library.publish("2", 100))
    library.project.run(*run, "--pmu-record=base.jsonl").expect(0)
    packages = json.loads(library.project.read("base.jsonl").splitlines()[0])["machine"]["packages"]
    assert packages["gear"] == "2" and packages["pytest"] == pytest.__version__ and "mypy" not in packages
    library.unpack(library.publish("1", 110))
    library.project.run(*run, "--pmu-compare=base.jsonl", "--pmu-record=new.pmu").expect(1).says(CHANGED)
    for form in ("text", "markdown", "json"):
        result = library.project.command("diff", "base.jsonl", "new.pmu", "--format", form)
        result.expect(1).says("packages changed since the baseline: gear 2")
