import pytest

from pytest_pmu.model import Measurement, Reading
from tests.sessions.builders import command, measured, saved
from tests.sessions.sample import SAMPLE


@pytest.fixture
def sample(tmp_path):
    return saved(tmp_path / "s.pmu", *SAMPLE.measurements, revision=SAMPLE.revision, passed=False)


def test_json_has_the_promised_keys_and_no_value_for_what_was_not_counted(sample):
    document = command("show", sample, "--format", "json").json
    assert document["machine"]["host"] == "builder"
    parse, serve = document["measurements"]
    assert [parse[key] for key in ("test", "region", "backend", "values")] == [
        "tests/test_http.py::test_parse[größe]",
        None,
        "valgrind",
        {"instructions": 1204331, "allocations": 12},
    ]
    assert "cycles" not in serve["values"]
    assert serve["readings"][2]["reason"] == "this machine has no PMU"


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
def test_every_reason_for_doubt_is_shown(sample, form):
    out = command("show", sample, "--format", form).out
    for phrase in (
        "3f2a9c1 (main) Parse faster",
        "did not pass",
        "valgrind",
        "2.5 ms",
        "estimate (ran 50%)",
        "system-wide",
        "not counted: cycles: this machine has no PMU",
        "cached (first 9,000,000)",
        "hash seed",
        "a note",
        "2 samples were lost",
        "throttled",
    ):
        assert phrase in out


@pytest.mark.parametrize(
    ("name", "start"), [("r.html", "<!doctype"), ("r.md", "###"), ("r.json", "{"), ("r", "2 ")]
)
def test_the_output_name_implies_the_format(sample, tmp_path, name, start):
    assert command("show", sample, "-o", tmp_path / name).out == ""
    assert (tmp_path / name).read_text(encoding="utf-8").startswith(start)


def test_a_report_never_replaces_its_session(sample):
    before = sample.read_bytes()
    assert command("show", sample, "-o", sample).status == 2
    assert sample.read_bytes() == before


def test_it_prints_any_id_in_an_ascii_locale(project):
    saved(project.path / "s.pmu", measured("größe\udcff"))
    project.env["PYTHONIOENCODING"] = "ascii"
    project.command("show", "s.pmu").expect(0).says(r"gr\xf6\xdfe\udcff")


def test_a_metric_shares_the_note_of_the_event_that_it_lacks(tmp_path):
    readings = (
        Reading("cycles", reason="no PMU"),
        Reading("IPC", reason="cycles was not counted: no PMU", kind="metric"),
    )
    out = command("show", saved(tmp_path / "s.pmu", Measurement("t", None, "perf", readings))).out
    assert out.count("note:") == 1
    assert "not counted: cycles, IPC: no PMU" in out
