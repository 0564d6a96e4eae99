import pytest

from pytest_pmu.gate.judge import judge
from pytest_pmu.model import Acceptance, Status
from pytest_pmu.report.files import render
from tests.sessions.builders import command, measured, saved, session_of


@pytest.mark.parametrize("form", ["markdown", "html"])
def test_a_header_names_the_hosts_only_if_they_differ(form):
    base = session_of(measured("a"))
    assert "on builder" not in render(judge(base, base), form)
    text = render(judge(base, session_of(measured("a"), machine={"host": "laptop"})), form)
    assert "on builder" in text and "on laptop" in text


@pytest.mark.parametrize("form", ["markdown", "html"])
def test_a_header_tells_of_a_failed_run_only_if_the_verdict_does_not(form):
    base, slower = session_of(measured("a")), session_of(measured("a", 2000), passed=False, partial=True)
    red = render(judge(base, slower), form)
    assert "did not pass" not in red and "its run left out some tests" in red
    assert "did not pass" in render(judge(base, slower, ["200%"]), form)
    assert "did not pass" in render(judge(slower, session_of(measured("a", 3000))), form)


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
def test_a_test_that_was_deleted_is_called_removed_and_its_run_is_not_blamed(tmp_path, form):
    base = saved(tmp_path / "base.pmu", measured("a"), measured("gone"))
    excuse = (Acceptance("gone not-compared", "commit 3f2a9c1"),)
    new = saved(tmp_path / "new.pmu", measured("a"), acceptances=excuse, partial=True)
    out = command("diff", base, new, "--format", form).out
    assert "1 removed, 1 unchanged" in out and "missing" not in out and "its run" not in out
    assert command("diff", base, new, "--format", "json").json["rows"][0]["verdict"] == "missing"


def test_a_test_that_both_sides_skip_is_not_called_removed():
    skipped = {"test_x.py::b": Status("skipped")}
    base = session_of(measured("a"), measured("b"), statuses=skipped)
    text = render(judge(base, session_of(measured("a"), statuses=skipped)), "markdown")
    assert "1 not measured" in text and "removed" not in text
