"""Sessions that earlier releases wrote (see record_sessions.sh) open whole."""

import json
from pathlib import Path

import pytest

from tests.sessions.builders import command

DATA = Path(__file__).with_name("data")
SHOWN_BY_THE_RELEASE = json.loads((DATA / "base.json").read_text())


def within(earlier, later):
    """`later` cut down to the keys that `earlier` has."""
    if isinstance(earlier, dict):
        return {key: within(value, later[key]) for key, value in earlier.items()}
    if isinstance(earlier, list):
        return [within(*pair) for pair in zip(earlier, later, strict=True)]
    return later


def shown(path):
    return command("show", path, "--format", "json").json


def exact_figures(session):
    return {
        (each["test"], each["region"], name): each["values"].get(name)
        for each in session["measurements"]
        for name in ("bytecodes", "allocations")
    }


def test_the_compressed_form_shows_as_it_did():
    assert within(SHOWN_BY_THE_RELEASE, shown(DATA / "base.pmu")) == SHOWN_BY_THE_RELEASE


def test_a_session_of_the_second_release_shows_as_it_did_and_gates():
    as_it_was = json.loads((DATA / "15ec570/base.json").read_text())
    assert within(as_it_was, shown(DATA / "15ec570/base.pmu")) == as_it_was
    assert exact_figures(shown(DATA / "15ec570/base.jsonl")) == exact_figures(as_it_was)
    outcome = command("diff", DATA / "15ec570/base.jsonl", DATA / "15ec570/slower.pmu", "--format", "json")
    (row,) = (row for row in outcome.json["rows"] if row["name"] == "instructions")
    assert (outcome.status, row["verdict"]) == (1, "regressed")
    assert row["culprits"][0]["function"].startswith("total")


def test_the_plain_form_has_the_same_figures():
    assert exact_figures(shown(DATA / "base.jsonl")) == exact_figures(SHOWN_BY_THE_RELEASE)


def test_a_journal_gives_the_tests_that_finished(tmp_path):
    assert command("merge", "-o", tmp_path / "s.pmu", DATA / "killed.journal").status == 0
    recovered = shown(tmp_path / "s.pmu")
    finished = {
        key: value for key, value in exact_figures(SHOWN_BY_THE_RELEASE).items() if "last" not in key[0]
    }
    assert exact_figures(recovered) == finished
    assert (recovered["passed"], recovered["partial"]) == (False, True)


@pytest.mark.parametrize("name", ["base.pmu", "base.jsonl"])
def test_its_valgrind_profiles_name_the_culprit(name):
    outcome = command("diff", DATA / name, DATA / "slower.pmu", "--format", "json")
    (row,) = (row for row in outcome.json["rows"] if row["name"] == "instructions")
    assert (outcome.status, row["verdict"], row["tolerance"]) == (1, "regressed", "1%")
    assert row["culprits"][0]["function"].startswith("total")


def test_its_capture_has_every_sample():
    (capture,) = filter(None, (each["capture"] for each in SHOWN_BY_THE_RELEASE["measurements"]))
    (event,) = command("capture", "stats", DATA / "base.pmu", "--format", "json").json["events"]
    assert event["samples"] == capture["samples"] > 0


@pytest.mark.parametrize("name", ["base.pmu", "base.jsonl"])
def test_strict_mode_refuses_its_lazy_iterator_and_its_uncounted_figure(name):
    assert command("diff", DATA / name, DATA / name).status == 0
    outcome = command("diff", DATA / name, DATA / name, "--strict", "--format", "json")
    objections = " ".join(outcome.json["objections"])
    assert outcome.status == 1
    assert "test_lazy" in objections
    assert "test_uncounted" in objections
