import html
import re

import pytest
from markdown_it import MarkdownIt

from pytest_pmu.model import Note
from pytest_pmu.report.files import render
from pytest_pmu.report.text import printable
from tests.report.comparisons import MARKUP, compared, large
from tests.sessions.builders import count, measured, profile_of

GITHUB_COMMENT_LIMIT = 65_536
to_html = MarkdownIt("commonmark").enable("table").render


def test_the_verdict_is_first_and_the_rest_folded():
    text = render(large(20, profile=lambda value: profile_of({"parse": value})), "markdown")
    assert text.startswith("### ❌ Gate failed: 2 regressed, 18 unchanged\n")
    unfolded = re.sub(r"<details>.*?</details>", "", to_html(text), flags=re.DOTALL)
    assert unfolded.count("<tr>") == 1 + 2
    assert "+1,010  parse   src/lib.py:1" in text


@pytest.mark.parametrize("every_nth_regresses", [1, 10, 10_000])
def test_it_fits_a_comment_and_says_what_it_left_out(every_nth_regresses):
    outcome = large(3000, every_nth_regresses=every_nth_regresses, notes=(Note("", "長" * 5000),))
    for result in (outcome, outcome.comparison.new):
        text = render(result, "markdown")
        assert len(text.encode()) < GITHUB_COMMENT_LIMIT
        assert text.count("<details>") == text.count("</details>")
        left_out = sum(int(number.replace(",", "")) for number in re.findall(r"… and ([\d,]+) more", text))
        assert text.count("| `tests/") + left_out == 3000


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
    ours = {"h3", "p", "br", "code", "pre", "strong", "ul", "li", "details", "summary"}
    assert set(re.findall(r"<(\w+)", page)) <= ours | {"table", "thead", "tbody", "tr", "th", "td"}
    assert page.count("<details>") == page.count("</details>")
    cells = re.findall(r"<td.*?>(.*)</td>", page)
    shown = printable(text).replace("\\|", "\\\\|")  # a backslash before a bar is doubled, for safety
    assert html.unescape(cells[0]) == f"<code>x::{shown}</code>"
    assert cells[-1] == "<strong>regressed</strong>"
