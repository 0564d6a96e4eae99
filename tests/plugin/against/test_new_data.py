"""A new data file is a part of the change, unless it is a test's input."""

import pytest

from tests.plugin.against.library import MEASURE_ALL

pytestmark = [pytest.mark.needs("git"), pytest.mark.slow]

SHELF = """
    import glob

    def parse(file):
        for _ in range(len(open(file).read())):
            pass

    def work():
        return {"rules": len([parse(file) for file in glob.glob("rules/*.json")])}
"""
TEST = "import glob, pathlib, pytest, shelf\n@pytest.mark.pmu\ndef test_{}():\n    {}\n"
DATA = "x" * 200


@pytest.fixture
def with_data(library):
    library.write("shelf/__init__.py", SHELF)
    library.write("rules/a.json", DATA)
    library.write("samples/a.sql", DATA)
    return library


def verdicts(library, status):
    library.gate(MEASURE_ALL, "--pmu-report=report.json", "--pmu-also=none").expect(status)
    return library.verdicts()


def test_each_test_gets_only_what_it_lists_or_needs(with_data):
    bodies = {
        "rule": 'assert shelf.work()["rules"]',
        "rule_beside_a_listing": 'glob.glob("*.none")\n    assert shelf.work()["rules"]',
        "variable": 'folder = pathlib.Path("samples")\n    [shelf.parse(each) for each in folder.iterdir()]',
        "listing": 'shelf.work(), [shelf.parse(each) for each in pathlib.Path("samples").iterdir()]',
        "samples": '[shelf.parse(each) for each in glob.glob("samples/*.sql")]',
        "rewritten": 'shelf.parse("samples/a.sql")',
    }
    for name, body in bodies.items():
        with_data.write(f"tests/test_{name}.py", TEST.format(name, body))
    with_data.commit("First")
    for file in ("rules/b.json", "samples/b.sql", "corpus/deep/c.txt"):
        with_data.write(file, DATA)
    with_data.write("tests/test_rewritten.py", TEST.format("rewritten", 'shelf.parse("corpus/deep/c.txt")'))
    added = '[shelf.parse(each) for each in pathlib.Path("corpus").rglob("*.txt")]'
    with_data.write("tests/test_added.py", TEST.format("added", added))
    assert verdicts(with_data, 1) == {
        "test_rule": "regressed",
        "test_rule_beside_a_listing": "regressed",
        "test_variable": "unchanged",
        "test_listing": "regressed",
        "test_samples": "unchanged",
        "test_rewritten": "unchanged",
        "test_added": "unchanged",
    }


def test_the_failure_names_the_file_and_its_remedy_works(with_data):
    with_data.write("tests/test_shelf.py", TEST.format("rule", "shelf.work()"))
    with_data.commit("First")
    with_data.write("rules/b.json", DATA)
    with_data.gate().expect(1).says("edited rules/b.json", "list it in pmu_against_tests")
    with_data.write("pytest.ini", "[pytest]\npmu_against_tests = rules\n")
    assert verdicts(with_data, 0) == {"test_rule": "unchanged"}


def test_a_package_with_a_name_like_a_folder_of_benchmarks_is_code(library):
    library.write("performance/__init__.py", "def rank():\n    pass\n")
    test = TEST.format("rank", "performance.rank(), shelf.work()").replace("glob", "performance")
    library.write("performance/test_rank.py", test)
    library.flat().write("performance/__init__.py", "def rank():\n    [x for x in range(99)]\n")
    library.gate().expect(1, failed=1, passed=1).says("Pmu-Accept: in rank +")
