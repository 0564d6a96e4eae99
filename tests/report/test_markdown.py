import html
import re

import pytest
from markdown_it import MarkdownIt

from pytest_pmu.model import Note
from pytest_pmu.report.files import render
from pytest_pmu.report.markdown import prose
from pytest_pmu.report.text import printable
from tests.report.comparisons import MARKUP, accepting, compared, large, with_extras, with_lines
from tests.sessions.builders import count, measured, profile_of

GITHUB_COMMENT_LIMIT = 65_536
to_html = MarkdownIt("commonmark").enable("table").render


def test_the_verdict_is_first_and_the_rest_folded():
    text = render(large(20, profile=lambda value: profile_of({"parse": value})), "markdown")
    assert text.startswith("### ❌ Gate failed: 2 regressed, 18 unchanged\n")
    unfolded = re.sub(r"<details>.*?</details>", "", to_html(text), flags=re.DOTALL)
    assert (
        unfolded.count("<strong>regressed")
        == unfolded.partition("If the change is intended")[0].count("test_case")
        == 2
    )
    assert "<table>" not in unfolded  # which a phone would cut off
    assert "+1,010 in <code>parse</code>, <code>src/lib.py:1</code>" in unfolded
    assert "Detects: " in text


@pytest.mark.parametrize("every_nth_regresses", [1, 10, 10_000])
def test_it_fits_a_comment_and_says_what_it_left_out(every_nth_regresses):
    outcome = large(3000, every_nth_regresses=every_nth_regresses, notes=(Note("", "長" * 5000),))
    for result in (outcome, outcome.comparison.new):
        text = render(result, "markdown")
        assert len(text.encode()) < GITHUB_COMMENT_LIMIT
        assert text.count("<details>") == text.count("</details>")
        left_out = sum(int(number.replace(",", "")) for number in re.findall(r"… and ([\d,]+) more", text))
        assert text.count("| `tests/") + text.count("** `tests/") + left_out == 3000


@pytest.mark.parametrize("text", [MARKUP, "a|b", "```", "</details>"])
def test_users_text_stays_text(text):
    def run(value):
        reading = count(value, text, unit=text)
        return [
            measured(
                f"x::{text}",
                readings=[reading],
                notes=(Note("", text),),
                profiles=(profile_of({text: value}, text),),
            )
        ]

    page = to_html(render(compared(run(1), run(2)), "markdown"))
    ours = {"h3", "p", "br", "code", "pre", "strong", "ul", "li", "details", "summary", "sub", "blockquote"}
    assert set(re.findall(r"<(\w+)", page)) <= ours | {"table", "thead", "tbody", "tr", "th", "td"}
    assert page.count("<details>") == page.count("</details>")
    assert f"</strong> <code>x::{printable(text)}</code>" in html.unescape(page)
    cells = re.findall(r"<td.*?>(.*)</td>", to_html(render(compared(run(1), run(1)), "markdown")))
    shown = printable(text).replace("\\|", "\\\\|")  # a backslash before a bar is doubled, for safety
    assert (html.unescape(cells[0]), cells[-1]) == (f"<code>x::{shown}</code>", "<code>valgrind</code>")


def test_the_few_lines_that_matter_are_shown_in_the_order_of_the_file():
    new = with_lines("a", {5: 400, 9: 200, 20: 4660, 22: 900})
    text = render(compared([with_lines("a", {})], [new]), "markdown")
    assert re.findall(r"(\S+) on line (\d+)<br>`(.*)`", text) == [
        ("+300", "5", "step_5(text)"),
        ("+4,560", "20", "step_20(text)"),
        ("+800", "22", "step_22(text)"),
    ]
    assert "overlap" in text
    assert "<pre>" not in to_html(
        text.partition("If the change is intended")[0]
    )  # whose lines a phone would cut off


def test_an_extra_figure_is_mentioned_only_if_it_moved():
    base = [with_extras(name) for name in ("green", "streamed")]
    text = render(
        compared(base, [with_extras("green"), with_extras("streamed", 2000, 40_000_000)]), "markdown"
    )
    assert text.startswith("### ❌ Gate failed: 1 regressed, 1 unchanged\n")
    assert "1 MB → 40 MB" in text and "fell, but peak-memory rose" in text and "improved" not in text
    assert text.count("::green") == 1 and "syscalls" not in text


def test_an_acceptance_and_the_line_to_paste_are_not_folded():
    outcome = accepting()
    text = render(outcome, "markdown").partition("<details>")[0]
    assert "by 10%, which is accepted**" in text and "test_a +20%" in text and "test_typo" in text
    assert "```text\n" + "\n".join(outcome.to_accept) + "\n```" in text
    assert "`test_x.py::test_b[é]`" in text and r"test_x.py::test_b[\xe9] +" in text


def test_a_note_is_ordinary_text():
    note = Note("", "it rose 1,000.5% (or more), so give `warmup` to first(cycles) in 'a b'.")
    text = render(compared([measured("a")], [measured("a", notes=(note,))]), "markdown")
    assert "- it rose 1,000.5% (or more), so give `warmup` to `first(cycles)` in `'a b'`.<br>" in text


@pytest.mark.parametrize(
    "text",
    [
        MARKUP,
        "ask @octocat (@org/team) about #12, GH-12 or !12 :tada:",
        "see www.example.com, https://example.com or a@example.com",
        "*a* _b_ ~~c~~ $d$ &amp; ![e](f) <b>",
        "a` @b `c ``@d`` '` @e' `",
        "1. one",
        "    # - > /close",
    ],
)
def test_users_words_in_a_note_make_no_markup_link_or_mention(text):
    page = to_html(f"- {prose(text)}")
    inside = re.fullmatch(r"<ul>\n<li>(.*)</li>\n</ul>\n", page)[1]
    assert re.fullmatch(r"[a-z (),.:;]*", re.sub("<code>.*?</code>", "", inside))
    shown = html.unescape(re.sub("</?code>", "", inside))
    assert shown.replace("`", "").split() == printable(text).replace("`", "").split()
