"""The commands see the settings that pytest sees."""

import pytest

from tests.events import machines
from tests.sessions.builders import command, measured, saved

INI = """
pmu_storage = kept 100%
pmu_tables = tables
pmu_metrics =
    # a comment
    odd = page-faults % 2

    twice = 2 * odd
"""
TOML = """
pmu_storage = "kept 100%"
pmu_tables = "tables"
pmu_metrics = ["odd = page-faults % 2", "twice = 2 * odd"]
"""
FILES = [
    ("pytest.toml", "[pytest]" + TOML),
    (".pytest.toml", "[pytest]" + TOML),
    ("pytest.ini", "[pytest]" + INI),
    (".pytest.ini", "\ufeff[pytest]" + INI.replace("\n", "\r\n")),
    ("pyproject.toml", "[tool.pytest]" + TOML),
    ("pyproject.toml", "[tool.pytest.ini_options]" + TOML),
    ("tox.ini", "[tox]\nenv_list = py\n[pytest]" + INI),
    ("setup.cfg", "[metadata]\nname = x\n[tool:pytest]" + INI),
]
MEASURED_TEST = "import pytest\n@pytest.mark.pmu(events=['bytecodes'])\ndef test_it(): sum(range(9))\n"


@pytest.fixture
def root(tmp_path, monkeypatch):
    """A project's folder. The commands run in one below it."""
    (tmp_path / "tests").mkdir()
    monkeypatch.chdir(tmp_path / "tests")
    machines.write_table(tmp_path / "tables", {"MetricName": "vendors", "MetricExpr": "3 * cycles"})
    return tmp_path


@pytest.mark.parametrize(("name", "text"), FILES, ids=[name for name, _ in FILES])
def test_each_kind_of_file_gives_tables_metrics_and_storage(root, name, text):
    (root / name).write_bytes(text.encode())
    saved(root / "kept 100%" / "0001.pmu", measured("a", 1000))
    listed = command("list", "--format", "json").json["metrics"]
    assert {"odd", "twice", "vendors"} <= {metric["name"] for metric in listed}
    assert command("eval", "twice + vendors", "page-faults=7", "cycles=10").out == "32\n"
    assert "names metrics, not an event" in command("encode", "twice").err
    assert len(command("history", "--format", "json").json["series"]) == 1


def test_encode_takes_events_from_pmu_tables_unless_it_is_given_others(root):
    (root / "pytest.ini").write_text("[pytest]\npmu_tables = tables\n")
    for folder, code in (("tables", "0x11"), ("others", "0x22")):
        machines.write_table(root / folder, {"EventName": "some.event", "EventCode": code})
    words = ("encode", "some.event", "--cpuid", "GenuineIntel-6-5E-3")
    assert "config=0x11" in command(*words).out
    assert "config=0x22" in command(*words, "--tables", root / "others").out


@pytest.mark.parametrize(
    ("files", "storage"),
    [
        ({"pytest.ini": "", "tox.ini": "[pytest]\npmu_storage = no"}, ".pmu"),
        ({"pyproject.toml": "[project]", "setup.cfg": "[tool:pytest]\npmu_storage: yes"}, "yes"),
        ({"tests/pyproject.toml": "", "tests/tox.ini": "[tox]", "tox.ini": "[pytest]\npmu_storage=a"}, "a"),
        ({"tests/tox.ini": "[pytest]\npmu_storage = b", "pytest.ini": "[pytest]"}, "tests/b"),
        ({"tox.ini": "[DEFAULT]\npmu_storage = no\n[pytest]"}, ".pmu"),
        ({"pyproject.toml": "[project]"}, ".pmu"),
        ({"setup.py": ""}, ".pmu"),
        ({".git/HEAD": ""}, ".pmu"),
        ({"pytest.ini": "[pytest]\nPMU_STORAGE = no"}, ".pmu"),
    ],
)
def test_history_looks_where_pytest_records(project, monkeypatch, files, storage):
    (project.path / "pytest.ini").unlink()
    for name, text in {**files, "tests/test_it.py": MEASURED_TEST}.items():
        project.write(name, text)
    project.pytest("--pmu-record", "--pmu-backend=python", cwd="tests").expect(0)
    assert (project.path / storage / "0001.pmu").exists()
    monkeypatch.chdir(project.path / "tests")
    history = command("history", "-v")
    assert history.status == 0 and "test_it" in history.out


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("pytest.ini", b"pmu_tables = x", "no section headers"),
        ("pytest.ini", b"[pytest]\n\xff", "utf-8"),
        ("pytest.ini", b"[pytest]\npmu_metrics = cycles / 2", "NAME = FORMULA"),
        ("pytest.ini", b"[pytest]\npmu_tables = gone", "which is no folder"),
        ("pyproject.toml", b"[tool.pytest", "Expected ']'"),
        ("pyproject.toml", b"tool = 1", "tool must be a table"),
        ("pyproject.toml", b"[tool.pytest]\nini_options = 1", "ini_options must be a table"),
        ("pytest.toml", b"[pytest]\npmu_tables = ['a']", "must be a path"),
        ("pytest.toml", b"[pytest]\npmu_metrics = {a = 'b'}", "must be a list of strings"),
    ],
)
def test_a_faulty_file_is_named_with_the_cause(root, name, content, cause):
    (root / name).write_bytes(content)
    outcome = command("list")
    assert (outcome.status, outcome.out) == (2, "")
    assert str(root / name) in outcome.err
    assert cause in outcome.err


def test_history_of_a_named_folder_reads_no_configuration(root):
    (root / "pytest.ini").write_text("not an ini file")
    saved(root / "runs" / "0001.pmu", measured("a", 1000))
    assert command("history", root / "runs").status == 0
