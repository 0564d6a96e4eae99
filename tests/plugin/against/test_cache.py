"""When a revision's results come from the cache, and when they must not."""

import shutil

import pytest

from tests.plugin.against.library import TEST, code

pytestmark = pytest.mark.needs("git")

READS = """
    import os, pathlib, pytest, gear, shelf

    NO_INPUTS = ["/", "//", "/tmp", "/usr/../", "/proc/self/stat"]

    @pytest.mark.pmu
    def test_work():
        shelf.work()
        gear.work()
        for file in ("tests/size.txt", "ignored/size.txt", {outside!r}):
            for _ in range(int(pathlib.Path(file).read_text())):
                pass
        for _ in range(int(os.environ["CI_SIZE"])):
            pass
"""


def looped(steps):
    return f"def work():\n    for _ in range({steps}):\n        pass\n"


def gate(library, *arguments, status=0):
    """The output, whether the revision was measured, and its count."""
    result = library.gate("--pmu-report=report.json", *arguments).expect(status)
    (base,) = (row["base"] for row in library.report()["rows"] if row["name"] == "bytecodes")
    return result, "pmu: measuring today's tests" in result.out, base


def test_a_fresh_runner_takes_the_restored_results_and_an_edit_still_fails(library):
    library.flat().write("shelf/__init__.py", looped(100))
    library.commit("Loop")
    library.project.env.update(GITHUB_RUN_ID="1")
    library.activate()
    library.importable()
    _, measured, base = gate(library)
    assert measured
    project, saved = library.project.path, library.project.path.parent / "saved"
    shutil.copytree(project / ".pmu/cache", saved)
    library.git("clean", "-xdff")
    shutil.copytree(saved, project / ".pmu/cache")
    library.project.env.update(GITHUB_RUN_ID="22", PATH=library.project.env["PATH"].partition(":")[2])
    library.activate()
    library.importable()
    library.write("shelf/__init__.py", looped(110))
    result, *again = gate(library, "-v", status=1)
    assert again == [False, base]
    result.says("come from the cache", "changed since: shelf/__init__.py", "work shelf/__init__.py:")
    assert gate(library, "--pmu-no-cache", status=1)[1:] == (True, base)


def test_no_changed_input_is_served_from_the_cache(library):
    outside = library.write("../outside.txt", "10")
    library.flat().write("tests/test_shelf.py", READS.format(outside=str(outside)))
    library.write(".gitignore", "__pycache__\n.venv\nignored\n")
    library.write("tests/size.txt", "10")
    library.write("ignored/size.txt", "10")
    library.project.env.update(CI_SIZE="10")
    library.activate()
    library.importable()
    library.unpack(library.publish("1", 100))
    more_work = READS.format(outside=str(outside)) + "        shelf.work()\n"
    changes = [
        ("./tests", lambda: library.write("tests/test_shelf.py", more_work)),
        ("./tests", lambda: library.write("tests/size.txt", "20")),
        ("./ignored", lambda: library.write("ignored/size.txt", "20")),
        ("data outside the repository", lambda: outside.write_text("20")),
        ("$CI_SIZE", lambda: library.project.env.update(CI_SIZE="20")),
        ("the installed packages", lambda: library.unpack(library.publish("2", 110))),
        ("the installed packages", lambda: library.write(library.site / "gear/__init__.py", code(120))),
    ]
    _, _, earlier = gate(library)
    named = 0
    for cause, change in changes:
        change()
        result, measured, base = gate(library)
        assert measured and base > earlier, cause
        earlier, named = base, named + (f"changed since it was cached: {cause}" in result.out)
    assert named >= len(changes) - 2  # the hints are short, and so agree by chance once in 256 times
    assert gate(library)[1:] == (False, earlier)
    # The same path and version, but another program.
    python = library.python.resolve()
    library.python.unlink()
    library.python.write_bytes(python.read_bytes() + b"\0")
    library.python.chmod(0o755)
    assert gate(library)[1]


def test_a_difference_that_no_edit_accounts_for_is_measured_again(library):
    unseen = library.write("../unseen.txt", "100")
    library.write(
        "shelf/__init__.py", f"def work():\n    for _ in range(int(open({str(unseen)!r}).read())): pass"
    )
    library.write("tests/test_shelf.py", TEST)
    library.commit("First")
    _, _, first = gate(library)
    unseen.write_text("200")
    result, measured, second = gate(library)
    assert measured and second > first and library.verdicts() == {"test_work": "unchanged"}
    result.says("come from the cache", "the gate passed. The failures above were against cached results")
    assert gate(library)[1:] == (False, second)
    library.write(
        "shelf/__init__.py", library.project.read("shelf/__init__.py") + "\nrange = lambda n: [0] * 2 * n"
    )
    result, measured, third = gate(library, status=1)
    assert measured and third == second and library.verdicts() == {"test_work": "regressed"}


def test_a_damaged_entry_is_replaced_and_times_are_not_kept(library):
    _, _, base = gate(library.flat())
    (entry,) = library.project.path.glob(".pmu/cache/*.gz")
    entry.write_bytes(entry.read_bytes()[:-20])
    result, *again = gate(library)
    assert again == [True, base]
    result.says("its cached results are damaged")
    entry.unlink()
    result = library.gate("--pmu-events=bytecodes,task-clock", "--pmu-tolerance=task-clock=1000000%")
    result.says("not cached: task-clock is gated")
    assert not list(library.project.path.glob(".pmu/cache/*.gz"))
