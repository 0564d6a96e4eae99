import re

import pytest

from pytest_pmu.model import Note
from pytest_pmu.report.table import Terminal
from pytest_pmu.report.terminal import comparison_lines, session_lines
from pytest_pmu.report.text import columns
from tests.report.comparisons import MARKUP, compared, large, with_extras
from tests.sessions.builders import count, measured, session_of


def lines_of(comparison, width=140, **options):
    return comparison_lines(comparison, Terminal(width, options.pop("colour", False)), **options)


def test_the_worst_comes_first_and_the_verdict_last():
    base = [measured(name) for name in "abcd"] + [measured("e", readings=[count(1000, noise=80)])]
    new = [measured(name, value) for name, value in zip("abcde", (1000, 900, 1010, 1500, 1020), strict=True)]
    _, *rows, _, verdict = lines_of(compared(base, new))
    assert [row.split()[0][-1] for row in rows] == list("dceba")
    assert rows[2].split()[-4:] == ["+2%", "8%", "valgrind", "inconclusive"]
    assert verdict == "Gate failed: 2 regressed, 1 inconclusive, 1 improved, 1 unchanged"


def test_a_thousand_tests_stay_short_and_share_their_note():
    comparison = large(1000, unpinned=("hash seed",))
    for lines in (lines_of(comparison), session_lines(comparison.comparison.new, Terminal(140, False))):
        assert len(lines) < 40
        assert "\n".join(lines).count("hash seed") == 1
        assert "and 998 more" in "\n".join(lines)
    left_out = "… and 970 more figures: 80 regressed, 890 unchanged (smallest detectable change 0.5%)"
    assert left_out in "\n".join(lines_of(comparison))
    assert len(lines_of(comparison, verbose=True)) > 1000


@pytest.mark.parametrize("width", [80, 100, 120, 200])
def test_long_ids_fit_and_stay_distinct(width):
    tests = [
        f"tests/integration/{folder}/test_streaming.py::test_名前[{n}]" for folder in "ab" for n in (1, 2)
    ]
    lines = lines_of(compared(*([measured(test, 12_000_000, cached=True) for test in tests],) * 2), width)
    assert max(map(columns, lines)) <= width
    assert len({line.split()[0] for line in lines if "test_名前" in line.split()[0]}) == 4


def test_wide_characters_keep_the_columns_straight():
    lines = session_lines(session_of(measured("名前"), measured("e\u0301")), Terminal(100, False))
    assert len({columns(line) for line in lines}) == 1


def test_colour_is_ours_alone():
    def run(value):
        return [
            measured(
                f"x.py::{MARKUP}", readings=[count(value, MARKUP, unit=MARKUP)], notes=(Note("", MARKUP),)
            )
        ]

    comparison = compared(run(1), run(2))
    plain, coloured = lines_of(comparison), lines_of(comparison, colour=True)
    assert "".join(plain).isprintable()
    assert coloured != plain
    assert [re.sub(r"\x1b\[\d+m", "", line) for line in coloured] == plain


def test_the_reason_for_not_counting_is_never_crowded_out():
    noted = [measured(f"t{n}", notes=tuple(Note("", text) for text in "abcdefghijkl")) for n in range(3)]
    session = session_of(*noted, measured("z", readings=[count(None, reason="no PMU")]))
    assert "note: not counted: instructions: no PMU" in session_lines(session, Terminal(100, False))


def test_doubts_about_the_baseline_are_shown_too():
    base = measured("a", readings=[count(1000, enabled=4, running=1)], unpinned=("address layout",))
    text = "\n".join(lines_of(compared([base], [measured("a")])))
    assert "baseline estimate (ran 25%)" in text
    assert "in the baseline, unpinned" in text


def test_a_green_run_does_not_mention_a_still_figure_that_no_test_named():
    outcome = compared([with_extras("a")], [with_extras("a"), with_extras("new")])
    assert len(lines_of(outcome)) == 4  # the heads, two tests and the verdict
    assert "allocations" in "\n".join(lines_of(outcome, verbose=True))
    named = [measured("a", readings=[count(1000), count(1000, "cycles", kind="varying")])]
    assert "… and 1 more figure: 1 not gated; -v shows all" in lines_of(compared(named, named))


@pytest.mark.parametrize(
    ("instructions", "cycles", "key"),
    [
        (1000, 1000, []),
        (1000, 2000, ["not gated"]),
        (1020, 1000, ["detects"]),
        (2000, 2000, ["detects", "not gated"]),
    ],
)
def test_the_tables_words_are_explained_in_one_line_where_they_matter(instructions, cycles, key):
    def run(instructions, cycles):
        unnamed = count(cycles, "cycles", kind="varying", incidental=True)
        return [measured("a", readings=[count(instructions, noise=80), unnamed])]

    lines = lines_of(compared(run(1000, 1000), run(instructions, cycles)), width=80)
    found = [words for line in lines if (words := re.findall("(detects|not gated):", line))]
    assert found == ([key] if key else [])
