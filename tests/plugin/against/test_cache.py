"""The cache in real runs. tests/against/test_cache_folder.py has its logic."""

import pytest

from tests.plugin.against.library import MEASURE_ALL, code
from tests.support.project import NO_NATIVE_CHECK

pytestmark = pytest.mark.needs("git")

READS_ITS_INPUT = """
    import os, pathlib

    def count(rows):
        for _ in range(rows * FACTOR):
            pass

    def from_variable():
        count(int(os.environ["CI_ROWS"]))

    def from_file():
        count(int(pathlib.Path(os.environ["FOLDER"], "rows").read_text()))

    def work():
        pass

    FACTOR = 1
"""
LOGS_ITS_RUNS = """
    import os, pytest, shelf

    @pytest.mark.pmu(rounds=1, warmup=0)
    @pytest.mark.parametrize("name", ["from_variable", "from_file", "work"])
    def test(name):
        with open(os.environ["FOLDER"] + "/log", "a") as log:
            log.write(f"{name} {shelf.SIDE}\\n")
        getattr(shelf, name)()
"""
MEASURED = "pmu: measuring today's tests"


@pytest.mark.slow
def test_without_the_native_check_a_cache_that_confirms_every_test_spares_the_checkout(library):
    library.project.env["PYTEST_ADDOPTS"] = f"{NO_NATIVE_CHECK} {MEASURE_ALL}"
    library.flat().write("shelf/__init__.py", code(100) + "\n        # A remark.")
    library.project.env.update(GITHUB_RUN_ID="1")
    library.gate("--pmu-build=true").expect(0, passed=1).says(MEASURED, "pmu: building main")
    library.git("clean", "-xdff", "--exclude=.pmu/cache")
    library.project.env.update(GITHUB_RUN_ID="22")
    result = library.gate("--pmu-build=true", "-v").expect(0, passed=1)
    result.says("come from the cache", "confirmed 1 of 1", "changed since: shelf/__init__.py")
    assert MEASURED not in result.out and "building main" not in result.out
    library.gate("--pmu-build=true", "--pmu-no-cache").expect(0, passed=1).says(MEASURED)


@pytest.mark.slow
def test_an_input_that_the_key_lacks_neither_hides_a_slowdown_nor_makes_one_up(library):
    rows, log = library.write("../rows", "1000"), library.write("../log", "")
    library.project.env.update(CI_ROWS="1000", FOLDER=str(rows.parent))
    library.write("shelf/__init__.py", READS_ITS_INPUT + "    SIDE = 'revision'")
    library.write("tests/test_shelf.py", LOGS_ITS_RUNS)
    library.commit("First")

    def gate(size, factor):
        """The verdicts, and the tests that ran on the revision."""
        library.write("shelf/__init__.py", READS_ITS_INPUT + f"    SIDE, FACTOR = 'today', {factor}")
        rows.write_text(size)
        log.write_text("")
        library.project.env["CI_ROWS"] = size
        library.gate("--pmu-report=report.json", NO_NATIVE_CHECK).expect(0 if factor == 1 else 1)
        runs = map(str.split, log.read_text().splitlines())
        return list(library.verdicts().values()), {name for name, side in runs if side == "revision"}

    doubted = {"from_variable", "from_file"}
    assert gate("1000", 1) == (["unchanged"] * 3, {*doubted, "work"})
    assert gate("3000", 1) == (["unchanged"] * 3, doubted)
    assert gate("500", 2) == (["regressed", "regressed", "unchanged"], doubted)


@pytest.mark.slow
def test_a_base_that_was_once_not_counted_is_measured_again_and_a_slowdown_stays_red(library):
    trouble = library.write("../trouble", "")
    tests = f"""
        import os, pytest, shelf

        @pytest.mark.pmu
        def test_work():
            if os.path.exists({str(trouble)!r}) and shelf.STEPS == 100:
                os._exit(1)
            shelf.work()

        @pytest.mark.pmu
        def test_steady():
            shelf.STEPS
    """
    library.flat().write("tests/test_shelf.py", tests)
    library.commit("More tests")
    library.write("shelf/__init__.py", code(1000))
    library.gate().expect(1, failed=1, passed=1).says("not compared")
    trouble.unlink()
    for _ in range(2):
        library.gate().expect(1, failed=1, passed=1).says("come from the cache", "bytecodes rose", MEASURED)


@pytest.mark.slow
def test_a_run_that_could_not_repeat_leaves_no_cold_figure_in_the_cache(library):
    def shelf(turns, repeats):
        return f"""
            import functools
            calls = []

            @functools.cache
            def table(): return [n for n in range(200_000)]

            def work():
                assert {repeats} or not calls
                calls.append(table())
                for _ in range({turns}): pass
        """

    library.flat().write("shelf/__init__.py", shelf(100, True))
    library.commit("Cached")
    library.write("shelf/__init__.py", shelf(110, False))
    for _ in range(2):
        library.gate().expect(1, failed=1).says("it ran only once")
    library.write("shelf/__init__.py", shelf(110, True))
    library.gate().expect(1, failed=1).says("bytecodes rose")
