import pytest

from pytest_pmu.gate.judge import judge
from pytest_pmu.report.files import render
from tests.sessions.builders import measured, session_of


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
    assert "did not pass" not in red and "was partial" in red
    assert "did not pass" in render(judge(base, slower, ["200%"]), form)
    assert "did not pass" in render(judge(slower, session_of(measured("a", 3000))), form)
