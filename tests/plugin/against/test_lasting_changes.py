"""Changed code that runs once may slow unmarked tests which never run it."""

import pytest

from pytest_pmu.sessions.reader import read_session
from tests.plugin.against.ways import write_edit
from tests.support.backends import VALGRIND

pytestmark = [pytest.mark.needs("git"), pytest.mark.slow]

WORK = "def work(wanted):\n    for _ in range(wanted and {}):\n        pass\n"
STEPS = "<<100|200_000>>"
GIVES_STEPS = f"def steps():\n    return {STEPS}\n"
CHANGES = {
    "constant": {
        "shelf/__init__.py": "from shelf import limits\n" + WORK.format("limits.STEPS"),
        "shelf/limits.py": f"STEPS = {STEPS}",
    },
    "import": {"shelf/__init__.py": GIVES_STEPS + "STEPS = steps()\n" + WORK.format("STEPS")},
    "cache": {
        "shelf/__init__.py": "import functools\n@functools.cache\n"
        + GIVES_STEPS
        + WORK.format("steps()")
        + "start = steps\n"
    },
    "document": {
        "shelf/__init__.py": WORK.format("int(open('shelf/steps.md').read())"),
        "shelf/steps.md": STEPS,
    },
}
# So many that a sample by name would miss the one that is slowed.
OTHERS = "import shelf\n" + "".join(
    f"def test_{number:02}():\n    getattr(shelf, 'start', int)()\n    shelf.work({number == 7})\n"
    for number in range(40)
)


def changed(library, files, tests):
    library.write("tests/test_shelf.py", tests)
    write_edit(library, files, edited=False)
    library.commit("First")
    write_edit(library, files, edited=True)
    return library


@pytest.mark.parametrize("name", CHANGES)
def test_the_one_test_that_is_slowed_is_found_among_many(library, name):
    changed(library, CHANGES[name], OTHERS).gate("--pmu-all").expect(1, failed=1, passed=39).says("::test_07")


def test_a_quick_test_of_a_shared_fixture_is_measured(library):
    tests = (
        "import pytest, shelf\n@pytest.fixture(scope='module')\ndef steps():\n    return shelf.steps()\n"
        "def test_first(steps):\n    pass\ndef test_second(steps):\n    shelf.work(steps)\n"
    )
    files = {"shelf/__init__.py": "def steps():\n    return <<50|150>>\n" + WORK.format("wanted")}
    changed(library, files, tests).gate("--pmu-all").expect(1, failed=1, passed=1).says("::test_second")


@pytest.mark.needs("valgrind", "cc")
def test_the_edited_constant_is_named(library):
    files = CHANGES["constant"] | {"shelf/limits.py": "OTHER = <<1|2>>\nSTEPS = <<100|1000>>"}
    changed(library, files, "import shelf\ndef test_work():\n    shelf.work(True)\n")
    result = library.gate("--pmu-all", "--pmu-report=run.md", *VALGRIND.options)
    result.expect(1).says("edited shelf/limits.py:2 STEPS")
    assert "OTHER" not in result.out and "edited `shelf/limits.py:2`" in library.project.read("run.md")
    names = read_session(library.project.path / ".pmu/0001.pmu").edited_names
    assert [(each.function, each.line) for each in names] == [("OTHER", 1), ("STEPS", 2)]


def test_a_test_can_still_send_stat_to_another_process(library):
    tests = "import os, pickle, shelf\ndef test_work():\n    pickle.dumps(os.stat), shelf.work(True)\n"
    files = {"shelf/__init__.py": WORK.format("<<100|1000>>"), "README.md": "<<A|The>> shelf"}
    changed(library, files, tests).gate("--pmu-all").expect(1, failed=1).says("Pmu-Accept: in work +")
