"""From a marked test to a session, and from there to `capture` and perf."""

import json

import pytest

from tests.perfdata.making import perf_report
from tests.symbols.compiling import HEAVY_LOOP, LIGHT_LOOP, compile_c

pytestmark = pytest.mark.needs("perf_event")

TESTS = """\
    import ctypes
    import time
    import pytest

    def heavy():
        for _ in range(30_000): pass

    def light():
        for _ in range(10_000): pass

    def repeat(*steps):
        end = time.thread_time() + 0.25
        while time.thread_time() < end:
            for step in steps: step()

    @pytest.mark.pmu(events="task-clock", sample="cpu-clock/period=250000/", warmup=0)
    def test_python():
        repeat(heavy, light)

    @pytest.mark.pmu(events="task-clock", warmup=0)
    def test_native():
        library = ctypes.CDLL("./libwork.so")
        repeat(lambda: library.work(5))
"""


def top_two(project, test):
    project.command("capture", "top", "s.pmu", "--test", test, "--format", "json", "-o", "top.json").expect(0)
    first, second, *_ = json.loads(project.read("top.json"))["functions"]
    assert first["period"] / (first["period"] + second["period"]) == pytest.approx(0.75, abs=0.08)
    return [(row["function"], row["file"], row["line"]) for row in (first, second)]


@pytest.mark.slow
@pytest.mark.needs("cc", "perf")
def test_a_session_shows_three_to_one_in_c_and_in_python_even_after_a_rebuild(project):
    project.write("test_it.py", TESTS)
    compile_c(project.path)
    project.pytest("--pmu-sample", "--pmu-record=s.pmu", "--pmu-max-time=1").expect(0, passed=2)
    project.command("capture", "export", "s.pmu", "--test", "test_native", "-o", "perf.data").expect(0)
    assert "[.] heavy" in perf_report(project.path / "perf.data")
    compile_c(project.path, source="int other;")
    assert top_two(project, "test_python") == [("heavy", "test_it.py", 5), ("light", "test_it.py", 8)]
    assert top_two(project, "test_native") == [
        ("heavy", "work.c", HEAVY_LOOP),
        ("light", "work.c", LIGHT_LOOP),
    ]
    project.command("capture", "top", "perf.data").expect(0).says("libwork.so has changed since the capture")


def test_sampling_leaves_the_gated_counts_alone(project):
    project.write(
        "test_it.py",
        """
        import pytest

        @pytest.mark.pmu(events="bytecodes")
        def test_plain():
            for _ in range(100_000): pass

        @pytest.mark.pmu(events="bytecodes", sample=True)
        def test_sampled():
            for _ in range(100_000): pass
        """,
    )
    project.pytest("--pmu-record=s.pmu").expect(0, passed=2)
    counts = project.values("s.pmu", "bytecodes")
    assert counts["test_sampled"] == counts["test_plain"] > 100_000
    project.command("capture", "top", "s.pmu").expect(0).says("test_sampled")
