from dataclasses import replace

from pytest_pmu.model import Culprit, Frame, Note, Row
from pytest_pmu.report.failure import failure_message

PARSE = Culprit(Frame("parse_header", file="src/http/parse.py", line=88, own=True), 47_900, "instructions")
MEMCPY = Culprit(Frame("memcpy", "libc.so.6", "string/memcpy.S", 3), 1310, "instructions")
ROW = Row("t", None, "valgrind", "instructions", 1_204_331, 1_253_710, "regressed", "", "0.5%", 0.005, 0.0002)


def test_a_regression_names_its_functions():
    assert failure_message([replace(ROW, culprits=(PARSE, MEMCPY))]).splitlines() == [
        "instructions rose 4.1%: 1,204,331 → 1,253,710 (tolerance 0.5%, noise 0.02%, valgrind)",
        "  +47,900  parse_header   src/http/parse.py:88",
        "   +1,310  memcpy         libc.so.6",
    ]


def test_a_delta_that_is_not_an_exact_share_says_what_it_is():
    culprit = replace(PARSE, event="bytecodes", sampled=True, at_least=True)
    assert failure_message([replace(ROW, culprits=(culprit,))]).endswith("(or more, bytecodes, sampled)")


def test_what_rows_share_is_said_once():
    row = replace(ROW, culprits=(PARSE,), notes=(Note("", "a note"),))
    message = failure_message([row, replace(row, name="branches")])
    assert (message.count("parse_header"), message.count("a note"), message.count("rose")) == (1, 1, 2)


def test_the_other_ways_to_fail():
    def message(**changes):
        return failure_message([replace(ROW, **changes)])

    assert "instructions in 'lex' rose from zero: 0 → 5" in message(base=0, new=5, region="lex")
    assert "IPC fell 25%: 2 → 1.5" in message(name="IPC", base=2.0, new=1.5)
    assert "is no longer measurable: no PMU" in message(new=None, reason="no longer measurable: no PMU")
    assert "not comparable (valgrind): libc differs" in message(
        verdict="not-comparable", reason="libc differs"
    )
    assert "smallest detectable change is 6%" in message(verdict="inconclusive", noise=0.06)
