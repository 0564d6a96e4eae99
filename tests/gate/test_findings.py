"""The verdicts of unmarked tests, and the grouping of rises by their cause."""

import pytest

from pytest_pmu.errors import SpecError
from pytest_pmu.gate.acceptance import parse_terms
from pytest_pmu.model import UNREACHED, Acceptance
from tests.report.comparisons import against_a_revision, as_evidence
from tests.sessions.builders import command, own, saved


def sides(*costs, **options):
    """Each cost is that of one test's line, before and after."""
    return [
        [as_evidence(f"test_{n}", each[side], **options) for n, each in enumerate(costs)] for side in (0, 1)
    ]


@pytest.mark.parametrize(
    ("before", "after", "passed", "reported"),
    [
        (10_000, 14_100, False, 1),
        (10_000, 14_000, True, 1),
        (100_000, 105_000, True, 0),
        (500, 1900, True, 0),
    ],
)
def test_a_line_fails_from_two_fifths_more_and_is_reported_from_a_tenth(before, after, passed, reported):
    outcome = against_a_revision(*sides((before, after)))
    assert (outcome.passed, len(outcome.findings)) == (passed, reported)


@pytest.mark.parametrize(("tests", "passed"), [(4, True), (5, False)])
def test_a_smaller_rise_in_many_tests_fails(tests, passed):
    assert against_a_revision(*sides(*[(100_000, 130_000)] * tests, rest=0)).passed == passed


def test_rises_are_grouped_by_culprit_and_the_worst_leads():
    base, new = sides((10_000, 20_000), (10_000, 30_000))
    base.append(as_evidence("test_lex", 10_000, function="lex"))
    new.append(as_evidence("test_lex", 90_000, function="lex"))
    outcome = against_a_revision(base, new)
    assert [(each.cause.function, each.tests) for each in outcome.findings] == [
        ("lex", ["test_x.py::test_lex"]),
        ("parse", ["test_x.py::test_1", "test_x.py::test_0"]),
    ]
    lines = [Acceptance(line.removeprefix("Pmu-Accept: "), "a commit") for line in outcome.to_accept]
    assert [line.text.split()[:2] for line in lines] == [["in", "lex"], ["in", "parse"]]
    assert against_a_revision(base, new, acceptances=tuple(lines)).passed
    assert not against_a_revision(base, new, acceptances=tuple(lines[:1])).passed
    assert not against_a_revision(base, new, acceptances=(lines[0], Acceptance("in parse +150%", ""))).passed


def test_a_function_cannot_leave_the_gate():
    with pytest.raises(SpecError, match="it names a function"):
        parse_terms("in parse not-compared")


def test_diff_gives_the_outcome_of_the_run(tmp_path):
    base, new = sides((10_000, 20_000))
    fields = {"statuses": {"test_x.py::test_far": UNREACHED}, "unmeasured_changes": (own("lex", 9),)}
    files = saved(tmp_path / "a.pmu", *base), saved(tmp_path / "b.pmu", *new, against="3f2a9c1", **fields)
    document = command("diff", *files, "--format=json").json
    assert (document["outcome"], document["tests"]["unreached"]) == ("failed", 1)
    assert document["unmeasured_changes"] == [{"function": "lex", "file": "src/lib.py", "line": 9}]
    (finding,) = document["findings"]
    assert (finding["culprit"]["function"], finding["worst"]["change"]) == ("parse", 1.0)
