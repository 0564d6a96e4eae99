import pytest

from pytest_pmu.model import Note, Status
from pytest_pmu.sessions.reader import read_session
from tests.sessions.builders import MACHINE, capture_of, command, measured, saved, session_of


@pytest.fixture
def merge(tmp_path):
    def run(*second, **fields):
        first = saved(tmp_path / "1.pmu", measured("b", capture=capture_of(b"B")), revision={"commit": "abc"})
        other = saved(tmp_path / "2.pmu", *second, **{"revision": {"commit": "abc"}, **fields})
        outcome = command("merge", "-o", out := tmp_path / "out.pmu", first, other)
        assert out.exists() == (outcome.status == 0)
        return read_session(out) if out.exists() else outcome.err

    return run


def test_shards_become_one_session_with_their_captures(merge):
    merged = merge(first := measured("a", capture=capture_of(b"A")))
    assert merged == session_of(first, measured("b", capture=capture_of(b"B")), revision={"commit": "abc"})
    assert [each.capture.load() for each in merged.measurements] == [b"A", b"B"]


def test_one_failed_or_partial_shard_marks_the_whole(merge):
    assert not merge(measured("a"), passed=False).passed
    assert merge(measured("a"), partial=True).partial


def test_what_differs_between_machines_is_kept_apart(merge):
    machine = merge(measured("a"), machine=MACHINE | {"host": "other"}).machine
    assert "host" not in machine
    assert (machine["cpus"], machine["shards"]) == (2, [{"host": "builder"}, {"host": "other"}])


def test_the_same_result_twice_is_no_conflict(merge):
    assert len(merge(measured("b", capture=capture_of(b"B"))).measurements) == 1


def test_conflicts_are_refused(merge):
    assert "'test_x.py::b' was measured in both" in merge(measured("b", 5))
    assert "measured in both" in merge(measured("b", region="other"))
    assert "not shards of one run" in merge(measured("a"), revision={"commit": "def"})
    assert "same --pmu-tolerance" in merge(measured("a"), tolerances=("1%",))


def test_nothing_never_replaces_a_baseline(tmp_path):
    before = saved(out := tmp_path / "base.pmu", measured("a")).read_bytes()
    assert command("merge", "-o", out, saved(tmp_path / "empty.pmu")).status == 2
    assert out.read_bytes() == before


def test_a_test_takes_its_status_from_the_shard_that_ran_it(tmp_path):
    left_out, failed, skipped = Status("deselected"), Status("failed", "boom"), Status("skipped", "slow")
    ran = saved(tmp_path / "1.pmu", measured("::a"), measured("::b"), statuses={"c": failed, "d": skipped})
    rest = saved(
        tmp_path / "2.pmu", statuses=dict.fromkeys(("::a", "c", "d", "e"), left_out) | {"::b": skipped}
    )
    for shards in ((ran, rest), (rest, ran)):
        assert command("merge", "-o", tmp_path / "out.pmu", *shards).status == 0
        assert read_session(tmp_path / "out.pmu").statuses == {"c": failed, "d": skipped, "e": left_out}


def test_strictness_and_each_error_survive(tmp_path):
    one, two = Note("one", "1"), Note("two", "2")
    first = saved(tmp_path / "1.pmu", measured("a"), errors=(one,))
    second = saved(tmp_path / "2.pmu", errors=(one, two), strict=True)
    command("merge", "-o", tmp_path / "out.pmu", first, second)
    merged = read_session(tmp_path / "out.pmu")
    assert (merged.strict, merged.errors) == (True, (one, two))
