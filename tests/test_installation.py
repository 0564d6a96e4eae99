"""The main job from an installation outside the checkout."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.sessions.repository import Repository
from tests.support.backends import LIBRARY
from tests.support.needs import ROOT

PIP = (sys.executable, "-m", "pip", "--quiet")
# The build back end is a test dependency, so that no test needs a network.
OFFLINE = ("--no-deps", "--no-index", "--no-build-isolation")
TEST = """
    import pytest, pytest_pmu
    from library import work

    @pytest.mark.pmu("bytecodes < 1M")
    def test_it():
        assert "installed" in pytest_pmu.__file__
        work(1000)
"""


@pytest.fixture
def source(tmp_path):
    copy = tmp_path / "source"
    shutil.copytree(ROOT / "pytest_pmu", copy / "pytest_pmu", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    return copy


def as_wheel(source):
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", source / "dist", source], check=True)
    (wheel,) = source.glob("dist/*-py3-none-any.whl")
    return wheel


def as_git_url(source):
    git = ("git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.org")
    for command in (("init", "-q"), ("add", "."), ("commit", "-q", "--no-gpg-sign", "-m", "All")):
        subprocess.run([*git, *command], check=True)
    return f"git+{source.as_uri()}"


@pytest.mark.slow
@pytest.mark.parametrize("requirement", [as_wheel, pytest.param(as_git_url, marks=pytest.mark.needs("git"))])
def test_an_installed_copy_does_the_main_job(project, source, tmp_path, requirement):
    target = tmp_path / "installed"
    subprocess.run([*PIP, "install", *OFFLINE, "--target", target, requirement(source)], check=True)
    shutil.rmtree(source)
    assert (target / "pytest_pmu" / "py.typed").exists()
    assert {file.name for file in (target / "pytest_pmu" / "native").glob("*.[ch]")} == {
        file.name for file in (ROOT / "pytest_pmu" / "native").glob("*.[ch]")
    }
    project.env["PYTHONPATH"] = str(target)
    project.write("library.py", LIBRARY)
    project.write("test_it.py", TEST)
    project.pytest("--pmu-record=base.pmu").expect(0, passed=1)
    project.env["EXTRA"] = "0.01"
    project.pytest("--pmu-compare=base.pmu", "--pmu-report=report.html").expect(1).says("bytecodes rose 0.9")
    assert "<script" in project.read("report.html")
    project.run(target / "bin" / "pytest-pmu", "diff", "base.pmu", ".pmu/0001.pmu").expect(1).says(
        "regressed"
    )


@pytest.mark.slow
@pytest.mark.needs("git", "valgrind")
def test_an_installed_copy_is_never_a_culprit_under_pmu_against(project, source, tmp_path):
    target = tmp_path / "installed" / "lib" / "python" / "site-packages"
    subprocess.run([*PIP, "install", *OFFLINE, "--target", target, as_wheel(source)], check=True)
    project.env["PYTHONPATH"] = str(target)
    project.write("library.py", "def work(): return sum(range(1000))")
    test = "@pytest.mark.pmu\ndef test_it(pmu): pmu.record('sum', library.work() and 1)"
    project.write("test_it.py", f"import library, pytest\n{test}")
    Repository(project).commit("First")
    project.write("library.py", "def work(): return sum(range(1040))")
    project.pytest("--pmu-against=HEAD", "--pmu-backend=valgrind", "--pmu-report=r.json").expect(1, failed=1)
    culprits = [each for row in json.loads(project.read("r.json"))["rows"] for each in row["culprits"]]
    assert [each["function"] for each in culprits if (each["file"] or "").endswith(".py")] == ["work"]
