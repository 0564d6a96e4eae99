"""Where no true comparison can be had, the run says why and is never green."""

import shutil

import pytest

from tests.plugin.against.library import TEST, code

pytestmark = pytest.mark.needs("git")


@pytest.mark.parametrize(
    ("ref", "advice"),
    [
        ("mian", "Did you mean 'main'?"),
        ("", "needs a revision"),
        ("--all", "has no commit '--all'"),
        ("merge-base:origin/dev", "git fetch origin dev:refs/remotes/origin/dev"),
    ],
)
def test_an_unknown_ref(library, ref, advice):
    library.flat().gate(f"--pmu-against={ref}").expect(4).says(advice)


@pytest.mark.slow
def test_a_shallow_clone(library):
    library.flat().git("branch", "side")
    library.commit("Second")
    library.git("clone", "--depth=1", "--no-single-branch", library.project.path.as_uri(), "../shallow")
    for ref in ("HEAD~1", "merge-base:origin/side"):
        result = library.gate(f"--pmu-against={ref}", cwd="../shallow")
        result.expect(4).says("git fetch --unshallow", "fetch-depth: 0")
    library.gate("--pmu-against=origin/side", cwd="../shallow").expect(0, passed=1)


def test_no_git(library):
    shutil.rmtree(library.flat().project.path / ".git")
    library.project.env["GIT_CEILING_DIRECTORIES"] = str(library.project.path.parent)
    library.gate().expect(4).says("needs a git repository")
    library.gate("--collect-only").expect(0)
    library.project.env["PATH"] = ""
    library.gate().expect(4).says("Install git")


def test_a_conftest_that_leads_back_to_the_working_tree(library):
    library.flat().write(
        "tests/conftest.py", f"import sys; sys.path.insert(0, {str(library.project.path)!r})"
    )
    library.gate().expect(4).says("both sides would import the same files", "shelf came from")


def test_code_that_lies_among_the_tests(library):
    library.write("tests/shelf.py", code(100))
    library.write("tests/test_shelf.py", TEST)
    library.write("README.md", "Nothing reads this.")
    library.commit("First")
    library.write("tests/shelf.py", code(200))
    library.gate().expect(4).says("both sides would run the same files")


@pytest.mark.slow
def test_no_test_can_run_there(library):
    library.commit("Empty")
    library.write("shelf/__init__.py", code(100))
    library.write("tests/test_shelf.py", TEST)
    library.gate().expect(1, passed=1, failed=1).says("no measured test could run on that revision")
    library.write("conftest.py", "import shelf")
    result = library.gate().expect(4).says("did not get through", "No module named 'shelf'")
    assert "compared with itself" not in result.out
    library.write("pytest.ini", "[pytest]\naddopts = -p shelf")
    library.gate().expect(4).says("did not get through", "No module named 'shelf'")


def test_a_changed_test_that_passes_for_code(library):
    library.write("pytest.ini", "[pytest]\npython_files = *.py\ntestpaths = checks")
    library.write("checks/speed.py", TEST)
    library.flat().write("checks/speed.py", TEST.replace("shelf.work()", "pass"))
    library.gate().expect(4).says("checks/speed.py holds measured tests", "pmu_against_tests")
