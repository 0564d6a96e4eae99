"""A plain run keeps only what its table shows."""

import re

TESTS = """
    import pytest

    @pytest.mark.parametrize("n", range(450))
    @pytest.mark.pmu("bytecodes < 10k")
    def test_it(n, pmu):
        with pmu.measure():
            for _ in range({7: 5000, 300: 500}.get(n, n % 50)): pass
        if n == 9:
            pmu.run(lambda: iter(""), name="iter")
"""


def table(result):
    return result.out[result.out.index("= pmu =") : result.out.index("short test summary")]


def test_the_table_is_the_same_as_when_everything_is_kept(project):
    project.write("test_it.py", TESTS)
    plain = project.pytest().expect(1, passed=449, failed=1)
    whole = project.pytest("--pmu-report=all.json").expect(1, passed=449, failed=1)
    assert table(plain) == table(whole).replace("wrote all.json\n", "")
    assert re.findall(r"test_it\[(\d+)\]", table(plain))[:2] == ["7", "300"]
    plain.says("421 more measurements", "iter returned an iterator")


def test_verbose_shows_every_test(project):
    project.write("test_it.py", TESTS)
    assert len(set(re.findall(r"test_it\[(\d+)\]", table(project.pytest("-v"))))) == 450
