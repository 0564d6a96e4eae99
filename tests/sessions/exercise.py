"""All that the commands do with a file, for the property tests and the fuzzer."""

import json

from pytest_pmu.errors import PmuError
from pytest_pmu.gate.judge import judge
from pytest_pmu.report.files import render
from pytest_pmu.report.table import Terminal
from pytest_pmu.report.terminal import comparison_lines, session_lines
from pytest_pmu.sessions.reader import read_session, recover
from pytest_pmu.sessions.writer import write_session
from tests.sessions.sample import SAMPLE


def exercise(path):
    """Whatever the file holds, it is refused with a PmuError or is reported in inert text."""
    try:
        session = recover(path).session
        comparisons = [judge(SAMPLE, session), judge(session, SAMPLE)]
        write_session(path.with_name("copy.pmu"), session, level=1)
    except PmuError as error:
        assert str(error).replace("\n", "").isprintable()
        return
    assert len(read_session(path.with_name("copy.pmu")).measurements) == len(session.measurements)
    lines = session_lines(session, Terminal(80, False))
    for comparison in comparisons:
        lines += comparison_lines(comparison, Terminal(80, False))
    for result in (session, *comparisons):
        json.loads(render(result, "json"))
        lines += render(result, "markdown").split("\n")
        render(result, "html").encode()
    assert "".join(lines).isprintable()
