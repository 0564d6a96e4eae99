"""A test's verdict does not depend on what ran before it, in memory or on disk."""

import pytest

from tests.plugin.against.library import MEASURE_ALL, code

pytestmark = pytest.mark.needs("git")

GATE_EACH = ("--pmu-all", MEASURE_ALL, "--pmu-tolerance=0.5%")
SHARES_A_TABLE = """
    import functools

    @functools.cache
    def table():
        return [n * n for n in range(1000)]

    def a():
        table()

    def b():
        table()
"""
IN_MEMORY = """
    import shelf

    def test_a(): shelf.a()
    def test_b(): shelf.b()
"""


@pytest.mark.slow
def test_a_test_that_stops_filling_a_cache_does_not_turn_the_next_red_in_either_order(library):
    library.write("shelf/__init__.py", SHARES_A_TABLE)
    library.write("tests/test_shelf.py", IN_MEMORY)
    library.commit("First")
    library.write("shelf/__init__.py", SHARES_A_TABLE.replace("a():\n        table()", "a():\n        pass"))
    figures = []
    for order in ("ab", "ba"):
        named = (f"tests/test_shelf.py::test_{name}" for name in order)
        library.gate(*named, *GATE_EACH, "--pmu-report=report.json").expect(0, passed=2)
        assert library.verdicts() == {"test_a": "improved", "test_b": "unchanged"}
        figures.append(
            [(row["test"], row["name"], row["base"], row["new"]) for row in library.report()["rows"]]
        )
    assert figures[0] == figures[1]


COMPUTES_ONCE = """
    def once(file):
        if not file.exists() or file.read_text() != "result":
            work()
            file.write_text("result")
"""
ON_DISK = """
    import pathlib, tempfile, pytest, shelf

    @pytest.mark.pmu(rounds=1, warmup=0)
    @pytest.mark.parametrize("turn", ["first", "second"])
    @pytest.mark.parametrize("place", ["temporary", "checkout", "pytest", "tracked", "linked"])
    def test_cached(place, turn, cache):
        files = {
            "temporary": pathlib.Path(tempfile.gettempdir(), "result"),
            "checkout": pathlib.Path("result"),
            "pytest": cache.mkdir("shelf") / "result",
            "tracked": pathlib.Path("shelf/tracked.txt"),
            "linked": pathlib.Path("outside/file"),
        }
        shelf.once(files[place])
"""


@pytest.mark.parametrize(
    "options", [(), pytest.param(("-p", "xdist", "-n2"), marks=pytest.mark.slow)], ids=["plain", "xdist"]
)
@pytest.mark.slow
def test_no_test_finds_what_another_process_has_cached_on_disk(library, options):
    library.write("shelf/__init__.py", code(2000))
    library.write("shelf/tracked.txt", "absent")
    library.write("shelf/caching.py", "\n    from shelf import work" + COMPUTES_ONCE)
    library.write("tests/test_shelf.py", ON_DISK.replace("pytest, shelf", "pytest, shelf.caching as shelf"))
    (library.project.path / "outside").symlink_to(library.write("../outside/file", "absent").parent)
    library.commit("First")
    library.write("shelf/__init__.py", code(20_000))
    before = library.state(), library.state("../outside")
    library.gate("--pmu-report=../report.json", *options).expect(1, failed=10)
    rows = [row for row in library.report("..")["rows"] if row["name"] == "bytecodes"]
    assert all(row["base"] > 6000 and row["new"] > 60_000 for row in rows), rows
    assert (library.state(), library.state("../outside")) == before
