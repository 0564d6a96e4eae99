"""A project's ordinary tests as evidence about a change."""

import re
from textwrap import dedent

import pytest

from tests.plugin.against.library import Library
from tests.support.backends import EXACT, PYTHON
from tests.support.project import Project

pytestmark = pytest.mark.needs("git")

SHELF = """
    KEPT = list(range(50))

    def prepare():
        for _ in range(20_000):
            pass

    def find(item):
        for _ in range(20):
            pass
        {}
        return item

    def other():
        return 1
"""
SLOWER = "for each in KEPT: item = item + each - each"
TESTS = """
    import pytest, shelf

    def test_after_much_else():
        shelf.prepare()
        assert shelf.find(1) == 1

    @pytest.mark.parametrize("item", range(3))
    def test_find(item):
        assert shelf.find(item) == item

    def test_other():
        assert shelf.other()
"""


def with_tests(library, tests=TESTS):
    library.write("shelf/__init__.py", SHELF.format("pass"))
    library.write("tests/test_shelf.py", tests)
    library.commit("First")
    return library


def gate(library, *options, backend=PYTHON):
    return library.gate("--pmu-all", "--pmu-report=report.json", *backend.options, *options)


@pytest.mark.parametrize("backend", EXACT)
@pytest.mark.slow
def test_a_slower_line_is_red_though_its_test_hardly_is(library, backend):
    with_tests(library).write("shelf/__init__.py", SHELF.format(SLOWER))
    result = gate(library, "-k", "much_else", backend=backend).expect(1, failed=1)
    result.says("find made 1 test slower, by")
    if backend is PYTHON:  # it counts by function
        result.says("cause shelf/__init__.py:8", "felt at tests/test_shelf.py:4 its calls of find")
    else:
        result.says(f"cause shelf/__init__.py:11 {SLOWER}", "pmu.scaling(")
        result.says("felt at tests/test_shelf.py:6 assert shelf.find(1) == 1")
    (finding,) = library.report()["findings"]
    assert finding["fails"] and finding["worst"]["name"] == f"line({backend.event})"
    assert "regressed" in (row["verdict"] for row in library.report()["rows"])


@pytest.fixture(scope="module")
def red(tmp_path_factory):
    library = with_tests(
        Library(Project(tmp_path_factory.mktemp("red") / "project")).with_small_environment()
    )
    library.write("shelf/__init__.py", SHELF.format(SLOWER))
    return library, gate(library, "--pmu-report=report.md")


def test_one_cause_is_told_once_and_fails_one_test(red):
    library, result = red
    result.expect(1, failed=1, passed=4).says("Gate failed: 4 regressed, 1 unchanged")
    before_pytests_summary = result.out.partition("short test summary")[0]
    for text in (before_pytests_summary, library.project.read("report.md")):
        assert len(re.findall(r"made 4 tests slower", text)) == 1, text
        assert len(re.findall(r"(?m)^Pmu-Accept: in find \+[\d.]+%$", text)) == text.count("Pmu-Accept:") == 1


def test_the_printed_line_holds_under_any_selection_and_for_that_function_alone(red):
    library, result = red
    line = "--pmu-accept=" + re.search(r"(?m)^Pmu-Accept: .*", result.out)[0]
    gate(library, line).expect(0, passed=5).says("4 accepted")
    gate(library, line, "-k", "much_else").expect(0, passed=1)
    gate(library, line.replace("in find", "in other"), "-k", "much_else").expect(1, failed=1)


@pytest.mark.slow
def test_a_trifle_passes_in_a_few_lines(library):
    with_tests(library).write("shelf/__init__.py", SHELF.format("item = +item"))
    result = library.gate("--pmu-all").expect(0, passed=5).says("Gate passed: 5 unchanged")
    assert len(result.out.partition(" pmu =")[2].splitlines()[1:-1]) <= 3, result.out


@pytest.mark.slow
def test_a_test_that_is_rewritten_deleted_or_cannot_be_measured_is_never_red(library):
    others = """
    SEEN = []
    def test_first(): SEEN.append(shelf.other())
    def test_needs_the_first(): assert shelf.find(SEEN)
    def test_deleted(): shelf.find(1)
    def test_rewritten(): shelf.find(1)
    """
    with_tests(library, TESTS + others)
    library.write("shelf/__init__.py", SHELF.format("item = item") + "\n    def added(): prepare()\n")
    others = others.replace("test_rewritten(): shelf.find(1)", "test_rewritten(): shelf.find(shelf.added())")
    library.write("tests/test_shelf.py", TESTS + others.replace("def test_deleted", "def deleted"))
    result = gate(library, "--pmu-strict").expect(0, passed=8)
    result.says("1 not measurable", "Changed code that no test measured: added")


@pytest.mark.slow
def test_a_marked_test_keeps_its_tolerance_beside_them(library):
    with_tests(library, TESTS.replace("def test_after", "@pytest.mark.pmu\n    def test_after"))
    library.write("shelf/__init__.py", SHELF.format("pass").replace("20_000", "20_400"))
    gate(library).expect(1, failed=1, passed=4).says("tolerance 0.5%")


@pytest.mark.slow
def test_with_all_selected_and_a_tolerance_each_test_is_gated_by_itself(library):
    with_tests(library).write("shelf/__init__.py", SHELF.format("item = +item"))
    gate(library, "--pmu-select=all", "--pmu-tolerance=0.5%").expect(1, failed=3, passed=2)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("return item", "return bytes(5_000_000).replace(b'\\0', b'1') and item", "find made"),
        ("return item", "__import__('time').sleep(0.01); return item", "find made"),
        ("KEPT = ", "__import__('time').sleep(0.05); KEPT = ", "import shelf has become slower"),
    ],
    ids=["memory", "time", "import"],
)
@pytest.mark.slow
def test_what_the_count_of_work_does_not_show_is_red_too(library, old, new, said):
    with_tests(library).write("shelf/__init__.py", SHELF.format("pass").replace(old, new))
    result = gate(library, "-k", "test_find").expect(1).says(said)
    library.accept(result)
    gate(library, "-k", "test_find").expect(0)


@pytest.mark.slow
def test_a_constant_that_is_read_from_a_file_on_import_is_followed_into_any_test_file(library):
    library.write("shelf/size.txt", "1")
    library.write("tests/test_a_first.py", "import shelf")
    library.write("tests/test_shelf.py", TESTS)
    library.write(
        "shelf/__init__.py", SHELF.format(SLOWER).replace("50", "int(open('shelf/size.txt').read())")
    )
    library.commit("First")
    library.write("shelf/size.txt", "100")
    gate(library, "--strict-config", "-p", "no:cacheprovider").expect(1, failed=1, passed=4).says("find made")


def test_a_suite_in_which_no_test_passes_is_no_green_gate(library):
    with_tests(library, "import pytest, shelf\n@pytest.mark.skip\ndef test(): shelf.find(1)")
    library.write("shelf/__init__.py", SHELF.format(SLOWER))
    gate(library).expect(4).says("no test passes")


def edited(library, module, tests):
    """In the module, `<<old|new>>` is an edit."""
    spin = "import functools\ndef spin(steps):\n    for _ in range(steps): pass\n"
    old, new = (re.sub(r"<<(.*?)\|(.*?)>>", side, spin + dedent(module)) for side in (r"\1", r"\2"))
    library.write("shelf/__init__.py", old)
    library.write("tests/test_shelf.py", "import pytest\nfrom shelf import *\n" + dedent(tests))
    library.commit("First")
    library.write("shelf/__init__.py", new)
    return library


@pytest.mark.slow
def test_the_sample_has_the_tests_of_the_edited_branch_and_an_edit_without_any_is_named(library):
    module = """
    def dump(value):
        if value == 13:
            spin(<<10|1000>>)
        if value is None:
            spin(<<10|20>>)
    """
    edited(library, module, "".join(f"def test_{n:02}(): dump({n})\n" for n in range(40)))
    result = gate(library).expect(1, failed=1, passed=39).says("1 regressed, 39 not sampled")
    result.says("Changed code that no test measured: dump (shelf/__init__.py:9)")


@pytest.mark.slow
def test_a_test_that_the_change_has_made_slow_stays_in_the_sample(library):
    module = "import time\ndef wait(items): time.sleep(<<0|items / 4>>)"
    edited(library, module, "def test_none(): wait(0)\ndef test_one(): wait(1)")
    gate(library).expect(1, failed=1, passed=1).says("FAILED tests/test_shelf.py::test_one")


@pytest.mark.parametrize(
    ("decorator", "tests"),
    [
        ("", "@pytest.fixture\ndef parsed(): parse()\ndef test(parsed): pass"),
        ("@functools.cache", "def test(): parse()"),
    ],
    ids=["fixture", "cache"],
)
@pytest.mark.slow
def test_an_edit_that_runs_only_outside_the_counted_runs_is_named(library, decorator, tests):
    edited(library, f"{decorator}\ndef parse(): spin(<<10|20>>)", tests)
    gate(library).expect(0).says("Changed code that no test measured: parse")


@pytest.mark.parametrize("backend", EXACT)
@pytest.mark.slow
def test_accepting_the_greater_cause_in_a_test_does_not_accept_the_smaller(library, backend):
    module = "def load(): spin(<<10|3000>>)\ndef dump(): spin(<<10|300>>)"
    edited(library, module, "def test():\n    load()\n    dump()")
    result = gate(library, backend=backend).expect(1).says("load made 1 test", "dump made 1 test")
    assert "pmu.scaling" not in result.out
    lines = {
        name: f"--pmu-accept={line}"
        for line, name in re.findall(r"(?m)^(Pmu-Accept: in (\w+).*)", result.out)
    }
    gate(library, lines["load"], backend=backend).expect(1).says("dump made 1 test")
    gate(library, *lines.values(), backend=backend).expect(0)


@pytest.mark.slow
def test_verbosity_from_the_projects_settings_adds_no_table(library):
    with_tests(library).write("shelf/__init__.py", SHELF.format("item = +item"))
    assert "peak-rss" not in gate(library, "-o", "addopts=-vv").expect(0).out
    gate(library, "-vv").expect(0).says("peak-rss")


@pytest.mark.slow
def test_a_finding_is_told_by_a_test_that_has_replaced_the_environment(library):
    tests = """
    def test(monkeypatch):
        monkeypatch.setattr("os.environ", {"DEBUG": False, "API_TOKEN": 1})
        parse()
    """
    edited(library, "def parse(): spin(<<10|1000>>)", tests)
    assert "TypeError" not in gate(library).expect(1, failed=1).says("parse made 1 test slower").out
