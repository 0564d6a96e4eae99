"""`peak-memory` under the `python` back end, in a process that uses tracemalloc itself."""

import pytest

TEST = """
    import pytest

    HELD = bytearray(30_000_000)

    @pytest.mark.pmu(events="bytecodes")
    def test_it():
        bytearray(SIZE)
"""


@pytest.mark.slow
def test_a_rise_fails_although_tracemalloc_was_on_already(project):
    project.env["PYTHONTRACEMALLOC"] = "1"
    project.write("test_it.py", TEST.replace("SIZE", "1000"))
    project.pytest("--pmu-record=base.pmu").expect(0, passed=1)
    project.pytest("--pmu-compare=base.pmu").expect(0, passed=1)
    project.write("test_it.py", TEST.replace("SIZE", "20_000_000"))
    project.pytest("--pmu-compare=base.pmu").expect(1, failed=1).says("peak-memory rose by 20 MB")
