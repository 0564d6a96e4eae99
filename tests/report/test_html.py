"""The report in a real browser. Each test also holds it to no request and nothing on the console."""

import pytest

from pytest_pmu.model import Note
from pytest_pmu.report.files import write_report
from pytest_pmu.report.text import printable
from tests.report.browser import Browser
from tests.report.comparisons import MARKUP, compared, large
from tests.sessions.builders import command, count, measured, profile_of, saved
from tests.sessions.sample import SAMPLE

pytestmark = pytest.mark.needs("chromium")


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.close()


@pytest.fixture
def show(browser, tmp_path):
    path = tmp_path / "report.html"

    def open_report(result=None, **options):
        if result is not None:
            write_report(path, result, storage=tmp_path)
        return browser.open(path, **options)

    yield open_report
    assert browser.complaints == []
    assert browser.requests == [path.as_uri()]


def profile(value):
    return profile_of(
        {"test;parse;split": value - 70_000, "test;parse": 20_000, "test;render;libc.memcpy": 50_000}
    )


@pytest.fixture
def mixed():
    values = {"slower": 110_000, "faster": 90_000, "same": 100_100, "noisy": 102_000}
    base = [
        measured(
            name,
            readings=[count(100_000, noise=3000 if name == "noisy" else 20)],
            profiles=(profile(100_000),),
        )
        for name in values
    ]
    new = [measured(name, value, profiles=(profile(value),)) for name, value in values.items()]
    return compared(base, [*new, measured("added", 5)])


def names(page):
    return [text.partition("::")[2] for text in page.texts(".opener")]


def frame_widths(page):
    share = "Math.round(100 * e.offsetWidth / e.parentNode.offsetWidth)"
    return dict(page.each(".frame", f"[e.ariaLabel.split(' · ')[0], {share}]"))


def test_it_opens_on_the_verdict_and_the_worst_test(show, mixed):
    page = show(mixed)
    assert page.texts("h1") == ["Gate failed"]
    assert names(page) == ["slower", "noisy", "faster", "added", "same"]
    assert (page.texts(".function"), page.texts(".delta")) == (["split"], ["+10,000"])
    assert page.texts(".badge") == ["▲regressed", "?inconclusive", "▼improved", "+new", "=unchanged"]


def test_each_change_is_drawn_against_its_tolerance_and_noise(show, mixed):
    def within(band):
        box = f"e.querySelector('.{band}').getBBox()"
        dot = "e.querySelector('.dot').cx.baseVal.value"
        return f"{box}.x <= {dot} && {dot} <= {box}.x + {box}.width"

    drawn = show(mixed).each("td .gauge", f"[{within('tolerance')}, {within('noise')}]")
    assert drawn == [[False, False], [False, True], [False, False], [True, False]]


def test_it_sorts_by_number_with_missing_figures_last(show, mixed):
    page = show(mixed)
    page.click("th.change button")
    assert names(page) == ["slower", "noisy", "same", "faster", "added"]
    page.click("th.change button")
    assert names(page) == ["faster", "same", "noisy", "slower", "added"]
    page.click("th.label button")
    assert names(page) == ["added", "faster", "noisy", "same", "slower"]


def test_it_filters_by_text_and_by_verdict(show, mixed):
    page = show(mixed)
    page.press("/")
    page.type("ER")
    assert names(page) == ["slower", "faster"]
    page.click("[data-status=improved]")
    assert names(page) == ["faster"]


def test_the_flame_graph_zooms_searches_and_shows_either_side(show, mixed):
    page = show(mixed)
    whole = {"all": 100, "test": 100, "render": 45, "memcpy": 45, "parse": 55, "split": 36}
    assert frame_widths(page) == whole
    assert page.texts(".grew span") == ["all", "test", "parse", "split"]
    page.click(".frame[aria-label^=parse]")
    assert frame_widths(page) == {"all": 100, "test": 100, "parse": 100, "split": 67}
    page.click(".reset")
    assert frame_widths(page) == whole
    page.click(".detail input")
    page.type("libc")
    assert (page.texts(".match"), page.texts(".found")) == (["memcpy"], ["45% matched"])
    page.click(".switcher button:last-child")
    assert frame_widths(page)["split"] == 30


def test_a_culprit_leads_to_the_graph_of_its_own_event(show):
    def run(value):
        profiles = (profile_of({"libc.memcpy": value}), profile_of({"test;parse": value // 10}, "bytecodes"))
        return [measured("a", value, profiles=profiles)]

    page = show(compared(run(1000), run(2000)))
    assert page.texts(".function") == ["parse", "memcpy"]
    assert "parse" in frame_widths(page)
    page.click(".culprits li:last-child .function")
    assert page.texts(".match span") == ["memcpy"]


def test_the_keyboard_reaches_rows_and_frames(show, mixed):
    page = show(mixed)

    def tab_to(selector):
        for _ in range(30):
            page.press("Tab")
            if page.texts(f"{selector}:focus"):
                return
        pytest.fail(f"Tab never reaches {selector}")

    tab_to(".frame")
    page.press("ArrowDown", "ArrowDown", "Enter")
    assert "render" not in frame_widths(page)
    page.press("Escape")
    assert "render" in frame_widths(page)
    tab_to(".opener")
    page.press("Enter")
    assert "smallest detectable change is 3%" in page.texts(".story")[1]


def test_it_follows_the_colour_scheme_and_can_be_switched(show, mixed):
    def background(page):
        return page.each("body", "getComputedStyle(e).backgroundColor")

    light = background(show(mixed))
    page = show(scheme="dark")
    assert background(page) != light
    page.click("#theme")
    assert background(page) == light


def test_two_thousand_tests_are_all_within_reach(show, tmp_path):
    page = show(large(2000, profile=profile))
    assert (tmp_path / "report.html").stat().st_size < 1_500_000
    assert len(names(page)) == 200
    page.click("#more")
    assert page.texts("#count") == ["Showing 400 of 2,000"]
    page.click("th.label button")
    assert names(page)[:2] == ["test_case[0000]", "test_case[0007]"]
    page.click("#filter")
    page.type("[1999]")
    page.click(".opener")
    assert names(page) == ["test_case[1999]"]
    assert frame_widths(page)["split"] == 30


def test_users_text_stays_text(show):
    def run(value):
        profiles = (profile_of({MARKUP: value}),)
        return [
            measured(
                f"x::{MARKUP}",
                value,
                notes=(Note("", MARKUP), Note("", "<!--<script>\udc80")),
                profiles=profiles,
            )
        ]

    page = show(compared(run(1), run(2)))
    assert names(page) == page.texts(".function") == [printable(MARKUP)]
    assert page.texts("img") == []


def test_a_session_alone_has_a_plain_flame_graph(show):
    page = show(SAMPLE)
    assert "not counted" in page.texts("td.new")
    page.click(".opener")
    assert "parse_header" in frame_widths(page)
    assert page.texts(".grew") == []


def test_history_is_charted_by_itself_and_beside_a_comparison(show, tmp_path, mixed):
    for number in range(11):
        revision = {"commit": f"c{number:06}"}
        saved(tmp_path / f"{number:04}.pmu", measured("slower", 100_000 + 300 * number), revision=revision)
    assert command("history", tmp_path, "-o", tmp_path / "report.html").status == 0
    for result in (None, mixed):
        page = show(result)
        assert page.each(".chart .drift text", "e.lastChild.data") == ["drift +3%"]
        assert len(page.texts(".point")) == 11
        page.evaluate("document.querySelector('.chart').focus()")
        page.press("ArrowLeft")
        assert page.texts(".chart + .readout")[0].startswith("102,700 · 0009.pmu · c000009")
