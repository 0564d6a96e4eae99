"""The main job on hardware counters: directly where there is a PMU, and in the guest where there is none."""

import re

import pytest

from tests.guest.privileges import unprivileged
from tests.sessions.repository import Repository
from tests.support.needs import ROOT

pytestmark = pytest.mark.needs("pmu")

KNOWN_WORK = """
    import pytest
    from pytest_pmu.counters.known_work import loop_of

    short, long = loop_of(100_000), loop_of(600_000)

    @pytest.mark.pmu
    def test_empty_body(): pass

    @pytest.mark.pmu("instructions < 50", rounds=3, warmup=10)
    def test_empty_region(pmu):
        with pmu.measure() as counts: pass

    def test_loop(pmu):
        pmu.run(short, name="short")
        pmu.run(long, name="long")

    def test_command(pmu):
        pmu.command(["sh", "-c", "i=0; while [ $i -lt 100 ]; do i=$((i+1)); done"])

    SIXTEEN = ",".join(f"instructions/name=i{number}/" for number in range(16))

    @pytest.mark.pmu("1.2M < i15 < 1.21M", events=SIXTEEN, rounds=2, warmup=2)
    def test_sixteen_events(): long()
"""


@pytest.mark.needs("guest")
def test_known_work_is_counted(project):
    project.write("test_it.py", KNOWN_WORK)
    project.pytest("--pmu-record=a.pmu", "--pmu-max-time=1000").expect(0, passed=5)
    counts = project.values("a.pmu", "instructions")
    # The interpreter's call of the loop is in both, and differs by a few instructions with the heap.
    assert counts["test_loop/long"] - counts["test_loop/short"] == pytest.approx(1_000_000, abs=50)
    assert counts["test_empty_body"] <= 50 and counts["test_empty_region/region"] <= 50
    assert counts["test_command/sh"] > 100_000
    (sixteen,) = (each for each in project.measurements("a.pmu") if "sixteen" in each["test"])
    assert list(sixteen["values"]) == [f"i{number}" for number in range(16)]
    assert not any(reading["estimated"] for reading in sixteen["readings"])
    assert list(sixteen["values"].values()) == pytest.approx([1_200_000] * 16, rel=0.005)


@pytest.mark.parametrize("user", ["this", pytest.param("ordinary", marks=pytest.mark.needs("guest"))])
def test_the_readme_example_passes_and_ten_percent_more_work_fails(project, user):
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    library = "def parse(text):\n    return [int(word) for word in text.split()]\n"
    project.write("test_it.py", example + "\npytestmark = pytest.mark.pmu('IPC > 0.8')")
    project.write("mylib.py", library)
    options = unprivileged(project) if user == "ordinary" else {}
    project.pytest("--pmu-record=base.pmu", **options).expect(0, passed=1).says("IPC", "perf")
    project.pytest("--pmu-compare=base.pmu", **options).expect(0, passed=1)
    wasteful = "    return [int(word) for word in text.split()] + []\n"
    project.write(
        "mylib.py",
        f"def parse(text):\n    [int(word) for word in text[:len(text) // 10].split()]\n{wasteful}",
    )
    result = project.pytest("--pmu-compare=base.pmu", **options).expect(1, failed=1)
    assert 8 < float(re.search(r"instructions rose ([\d.]+)%", result.out)[1]) < 13
    result.says("parse", "mylib.py")


@pytest.mark.needs("git")
def test_an_unmarked_test_shows_a_slower_call_against_a_revision(project):
    library = "def prepare(): [n for n in range(5000)]\ndef find(): [n for n in range({})]\n"
    project.write("mylib.py", library.format(100))
    project.write(
        "test_it.py", "import mylib\ndef test_both(): mylib.prepare(), mylib.find()\ndef test_none(): pass"
    )
    Repository(project).commit("First")
    project.write("mylib.py", library.format(400))
    result = project.pytest("--pmu-all", "--pmu-against=HEAD", "--pmu-backend=perf", "--pmu-also=none")
    result.expect(1, failed=1, passed=1).says("find made 1 test slower", "its calls of find")
