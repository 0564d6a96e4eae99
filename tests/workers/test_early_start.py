"""The worker that starts while pytest collects."""

import pytest

pytestmark = pytest.mark.needs("valgrind")
TESTS = """
    import os, pytest
    from pytest_pmu.counters.tasks import descendants_of

    if "PYTHONHASHSEED" not in os.environ:  # in pytest's own process
        open("early.txt", "w").write(" ".join(map(str, descendants_of(os.getpid()))))
        if "CHANGE" in os.environ:
            os.environ["SET_ON_IMPORT"] = "1"

    @pytest.mark.pmu(rounds=1, warmup=0)
    def test_it():
        changed = "CHANGE" in os.environ
        assert (str(os.getpid()) in open("early.txt").read().split()) != changed
        assert ("SET_ON_IMPORT" in os.environ) == changed
"""


@pytest.mark.parametrize("variables", [{}, {"CHANGE": "1"}], ids=["kept", "changed"])
def test_under_valgrind_it_serves_unless_collecting_changed_the_environment(project, variables):
    project.env.pop("PYTHONHASHSEED", None)
    project.env.update(variables)
    project.write("test_it.py", TESTS)
    project.pytest("--pmu-backend=valgrind", "--pmu-record").expect(0, passed=1)
