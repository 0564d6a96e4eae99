import codecs
import zipfile

import pytest

from pytest_pmu.model import Status
from pytest_pmu.sessions.reader import read_session
from tests.sessions.builders import capture_of, command, count, measured, saved, session_of

BASE = [measured(name) for name in ("test_gone", "test_parse", "test_parse_all", "test_steady")]
NEW = [
    measured("test_added"),
    measured("test_parse", 1100),
    measured("test_parse_all", 1200),
    measured("test_steady", 1001),
]


@pytest.fixture
def base(tmp_path):
    return saved(tmp_path / "baseline.jsonl", *BASE)


@pytest.fixture
def new(tmp_path):
    return saved(tmp_path / "0007.pmu", *NEW, passed=False, created="2026-02-01T00:00:00Z")


def values(path):
    return {
        each.test.split("test_")[-1]: each.values["instructions"] for each in read_session(path).measurements
    }


@pytest.mark.parametrize(("start", "newline"), [(b"", b"\n"), (codecs.BOM_UTF8, b"\r\n")])
def test_an_exact_id_changes_that_line_and_no_other_byte(base, new, start, newline):
    # Keys from a later version must survive on the other lines too.
    edited = base.read_bytes().replace(b'steady",', b'steady", "later":1,').replace(b"\n", newline)
    base.write_bytes(start + edited)
    before = base.read_bytes().splitlines(True)
    outcome = command("accept", base, new, "-k", "test_x.py::test_parse")
    assert outcome.status == 0
    assert "test_x.py::test_parse instructions 1,000 1,100 +10% valgrind" in " ".join(outcome.out.split())
    before[3] = before[3].replace(b"1000", b"1100")
    assert base.read_bytes().splitlines(True) == before


def test_patterns_act_as_in_pytest_and_add_up(base, new):
    command("accept", base, new, "-k", "parse and not all", "-k", "STEADY")
    assert values(base) == {"gone": 1000, "parse": 1100, "parse_all": 1000, "steady": 1001}


def test_without_a_pattern_what_changed_is_moved_and_pruning_turns_the_gate_green(base, new):
    assert command("diff", base, new).status == 1
    out = command("accept", base, new).out
    assert values(base) == {"added": 1000, "gone": 1000, "parse": 1100, "parse_all": 1200, "steady": 1000}
    for phrase in ("Accepted 3 tests", "Kept 1 test", "Left 1 unchanged test"):
        assert phrase in out
    assert "Gate failed: 1 test not compared, 4 unchanged" in command("diff", base, new).out
    command("accept", base, new, "--prune")
    assert command("diff", base, new).status == 0
    assert read_session(base).passed


def test_prune_removes_what_the_run_lacks(base, new):
    assert "removed" in command("accept", base, new, "--prune", "-k", "gone").out
    assert values(base) == {"parse": 1000, "parse_all": 1000, "steady": 1000}


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("test_prase", "Did you mean 'test_parse'"),
        ("test_x.py::test_pars", "matches no test"),
        ("test_gone", "--prune"),
        ("parse and", "^"),
    ],
)
def test_a_pattern_that_moves_nothing_is_an_error(base, new, pattern, message):
    before = base.read_bytes()
    outcome = command("accept", base, new, "-k", "steady", "-k", pattern)
    assert (outcome.status, base.read_bytes()) == (2, before)
    assert message in outcome.err


def test_a_figure_that_was_not_counted_replaces_a_counted_one_only_on_request(base, new):
    before = base.read_bytes()
    saved(new, measured("test_parse", readings=[count(None, reason="no PMU")]), measured("test_steady", 5))
    outcome = command("accept", base, new)
    assert (outcome.status, base.read_bytes()) == (2, before)
    assert "no PMU" in outcome.err
    assert "not counted" in command("accept", base, new, "--allow-uncounted").out
    assert read_session(base).measurements[1].values == {}


def test_a_test_moves_whole_with_its_regions_back_end_and_conditions(tmp_path, new):
    base = saved(tmp_path / "b.jsonl", measured("a"), measured("a", region="old"))
    saved(new, now := measured("a", backend="perf", conditions={"CPU model": "Other"}))
    out = command("accept", base, new).out
    assert "was on valgrind" in out
    assert "removed" in out
    assert base.read_bytes() == saved(tmp_path / "fresh.jsonl", now).read_bytes()


def test_a_compressed_baseline_keeps_its_form_and_captures(tmp_path, new):
    kept, moved = measured("b", capture=capture_of(b"kept")), measured("a", 5, capture=capture_of(b"moved"))
    base = saved(tmp_path / "b.pmu", measured("a"), kept).rename(tmp_path / "misnamed.jsonl")
    command("accept", base, saved(new, moved))
    assert read_session(base) == session_of(moved, kept)
    assert [each.capture.load() for each in read_session(base).measurements] == [b"moved", b"kept"]


def test_it_accepts_from_a_zipped_artifact_but_never_into_one(base, new, tmp_path):
    with zipfile.ZipFile(artifact := tmp_path / "artifact.zip", "w") as archive:
        archive.write(new, ".pmu/0007.pmu")
    assert "cannot be changed in place" in command("accept", artifact, base).err
    assert command("accept", base, artifact).status == 0
    assert values(base)["parse"] == 1100


@pytest.mark.parametrize("name", ["base.pmu", "base.jsonl"])
def test_an_accepted_test_loses_its_status(tmp_path, new, name):
    skipped = Status("skipped", "no network")
    base = saved(tmp_path / name, *BASE, statuses={"test_x.py::test_added": skipped, "other": skipped})
    assert command("accept", base, new).status == 0
    assert read_session(base).statuses == {"other": skipped}
