"""The report as a reviewer meets it: in Chromium and Firefox, on a phone and on a desktop."""

import shutil
from functools import partial

import pytest

from tests.report.browser import Chromium, Firefox
from tests.report.comparisons import compared, large, with_extras
from tests.sessions.builders import command, count, measured, profile_of, saved, session_of
from tests.support.project import Project

LIBRARY = """
    def fold(word):
        return word.lower()

    def index(text):
        return [{} for word in text.split() * 50]
"""
TESTS = r"""
    import pytest
    from library import index

    @pytest.mark.parametrize("text", ["naïve 日本語", "plain", "C:\\xefoo", b"\xc3\xaf"])
    @pytest.mark.pmu
    def test_index(text):
        index(text)
"""
RAW_ID = r"test_it.py::test_index[na\xefve \u65e5\u672c\u8a9e]"


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(Chromium, marks=pytest.mark.needs("chromium")),
        pytest.param(Firefox, marks=[pytest.mark.needs("firefox"), pytest.mark.slow]),
    ],
)
def browser(request, tmp_path_factory):
    browser = request.param(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture(params=[390, 1280])
def show(show, request):
    return partial(show, width=request.param)


@pytest.fixture(scope="module")
def real_report(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project"))
    project.write("test_it.py", TESTS)
    project.write("library.py", LIBRARY.format("fold(word)"))
    project.pytest("--pmu-backend=python", "--pmu-record").expect(0)
    project.write("library.py", LIBRARY.format("fold(fold(word))"))
    project.pytest("--pmu-backend=python", "--pmu-compare", "--pmu-report=r.html").expect(1)
    return project.path / "r.html"


@pytest.fixture
def failed(show, real_report, tmp_path):
    shutil.copy(real_report, tmp_path / "report.html")
    return show()


@pytest.fixture
def store(tmp_path):
    """Sessions 0000.pmu and on, each from {test: count}. A test's cost is all in one function."""

    def write(*sessions):
        for number, counts in enumerate(sessions):
            measurements = (
                measured(test, value, profiles=(profile_of({f"work_{test}": value}),))
                for test, value in counts.items()
            )
            revision = {"commit": f"c0ffe{number:02}" + "9" * 33, "subject": f"Change no.{number}"}
            saved(tmp_path / f"{number:04}.pmu", *measurements, revision=revision)
        assert command("history", tmp_path, "-o", tmp_path / "report.html").status == 0

    return write


def names(page):
    return [text.partition("::")[2] for text in page.texts(".opener")]


def filtered(page, text):
    page.click("#filter")
    page.evaluate("document.activeElement.select()")
    page.type(text)
    return names(page)


def assert_nothing_is_cut_off(page):
    width = page.evaluate("document.documentElement.clientWidth")
    assert page.evaluate("document.documentElement.scrollWidth") == width
    for selector in (
        ".row .opener",
        ".row .change",
        ".row .badge",
        ".chart text",
        ".detail :is(td, code, button)",
    ):
        boxes = page.each(selector, "e.getBoundingClientRect()")
        assert boxes and all(box["left"] >= 0 and box["right"] <= width for box in boxes), selector
    assert min(page.each(".chart text", "e.getBoundingClientRect().height")) >= 10
    # A frame's figure is whole, or has wrapped out of sight.
    in_sight = "e.offsetTop < e.parentNode.offsetHeight - 2"
    is_cut = f"{in_sight} && e.offsetLeft + e.scrollWidth > e.parentNode.offsetWidth + 1"
    assert not any(page.each(".frame small", is_cut))


def test_ids_read_and_filter_as_letters_and_the_raw_one_is_kept(failed):
    shown = {"naïve 日本語", "plain", r"C:\\xefoo", r"\xc3\xaf"}
    assert set(names(failed)) == {f"test_index[{text}]" for text in shown}
    assert filtered(failed, r"C:\xefoo") == [r"test_index[C:\\xefoo]"]
    for text in ("NAÏVE", "日本", r"\u65e5"):
        assert filtered(failed, text) == ["test_index[naïve 日本語]"]
    if not failed.texts(".id code"):
        failed.click(".opener")
    assert failed.texts(".id code") == [RAW_ID]


def test_a_real_failure_shows_its_source_and_fits(failed):
    assert "def index(text):" in failed.texts(".source code")
    assert_nothing_is_cut_off(failed)


def test_name_change_and_verdict_are_in_sight_together(show, store):
    test = "tests/integration/test_a_module_with_a_long_name.py::test_" + "long_" * 20

    def run(value, memory):
        costs = {f"main;function_{n}_{'x' * n}": value // (n + 7) for n in range(6)}
        return [with_extras(test, value, memory, profiles=(profile_of(costs),), cached=True)]

    store({test: 10**11}, {test: 2 * 10**11})
    page = show(compared(run(10**11, 10**9), run(123_456_789_012, 10**6)))
    page.click(".all-figures")
    for width in {390: (320, 390, 768), 1280: (861, 1101, 1280)}[page.evaluate("innerWidth")]:
        page.resize(width)
        assert_nothing_is_cut_off(page)
        assert (page.texts(".row .change"), page.texts(".row .badge")) == (["+23.5%"], ["▲regressed"])


def test_a_drift_that_a_fall_has_undone_is_an_improvement(show, store):
    store(
        *(
            {"fell": value, "rose": 1000 + 50 * (value == 200)}
            for value in (100_000, 100_400, 100_800, 101_000, 200)
        )
    )
    page = show()
    assert names(page) == ["rose", "fell"]
    assert page.texts(".row.good .badge") == ["▼improved"]
    assert_nothing_is_cut_off(page)


def test_the_chart_marks_the_reports_own_session(show, store, tmp_path):
    store({"a": 1000}, {"a": 1000}, {"a": 2550})
    first, second = tmp_path / "0000.pmu", tmp_path / "0001.pmu"
    for words in (("show", second), ("diff", first, second)):
        assert command(*words, "-o", tmp_path / "report.html").status == 0
        page = show()
        page.click(".opener")
        assert page.texts(".chart + .readout")[0].startswith("1,000 · this run · 0001.pmu")
        assert page.each(".point", "e.classList.contains('current')") == [False, True, False]
        assert page.texts(".chart .caption") == []
    assert "baseline" in page.texts(".chart .session")


def test_the_graph_and_its_readout_are_of_the_chosen_figure_and_side(show):
    def run(calls):
        totals = {"bytecodes": 10 * calls + 500, "python-calls": calls + 100, "branches": 7}
        profiles = (
            profile_of({"index;fold": 10 * calls, "index": 500}, "bytecodes"),
            profile_of({"index;fold": calls, "index": 100}, "python-calls"),
        )
        return [measured("a", readings=[count(*each[::-1]) for each in totals.items()], profiles=profiles)]

    def choose(figure):
        page.click(f".figures tbody tr:nth-child({page.texts('.figures td.name').index(figure) + 1})")

    page = show(compared(run(100), run(300)))
    choose("python-calls")
    page.click(".frame[aria-label^=fold]")
    assert page.texts(".flame + .readout")[0].endswith("300 python-calls (75%) · +200 from 100")
    page.click("[aria-label=Widths] :last-child")
    assert page.texts(".flame + .readout")[0].endswith("100 python-calls in the baseline (50%) · +200 to 300")
    choose("branches")
    assert page.texts(".flame") == []


def test_history_filters_by_function_and_commit_and_back_keeps_the_filter(show, store):
    store(
        {"a": 1000, "b": 1000, "c": 1000},
        {"a": 2000, "b": 1000, "c": 1000},
        {"a": 2000, "b": 1500, "c": 1000},
    )
    page = show()
    assert filtered(page, "work_a") == filtered(page, "c0ffe01999") == ["a"]
    assert filtered(page, "change no.2") == ["b"]
    page.click("[data-status=stepped]")
    page.click(".opener")
    page.leave_and_come_back()
    assert (names(page), page.each("#filter", "e.value")) == (["b"], ["change no.2"])
    assert page.each(".chip", "e.ariaPressed") == ["true", "false"] and page.texts(".shifts li")


def test_escape_zooms_out_wherever_the_focus_is_and_the_theme_lasts(failed):
    failed.click(".frame[aria-label^=index]")
    failed.click("[aria-label=Widths] :last-child")
    assert failed.texts(".reset:enabled")
    failed.press("Escape")
    assert failed.texts(".reset:disabled")
    background = partial(failed.each, "body", "getComputedStyle(e).backgroundColor")
    light = background()
    failed.click("#theme")
    dark = background()
    failed.reload()
    assert background() == dark != light


def test_the_date_after_a_subject_is_the_commits(show):
    revision = {"commit": "3f2a9c1", "subject": "Parse faster"}
    for known, date in (
        ({"date": "2021-05-31T23:30:00+00:00"}, "committed 2021-05-31"),
        ({}, "measured on 2026-01-05"),
    ):
        page = show(session_of(measured("a"), revision=revision | known))
        assert page.texts("header dd")[0].startswith(f"3f2a9c1 Parse faster, {date}")


def test_failing_tests_come_before_all_advice_and_a_link_leads_to_it(show):
    page = show(large(30, every_nth_regresses=30), height=500)
    top = "e.getBoundingClientRect().top"
    (failing,) = page.each(".row.bad", top)
    assert failing < 400 and failing < min(page.each(".remarks", top))
    assert page.texts("nav button") == ["How to accept"]
    page.click("nav button")
    assert 0 <= round(page.each("#accept", top)[0]) < 450


def test_back_returns_to_a_row_that_was_opened_past_the_first_page(show):
    page = show(large(222, every_nth_regresses=1000))
    assert page.texts("#more") == ["Show 22 more"]
    page.click("#more")
    page.click(".row:nth-last-child(3) .opener")
    opened = ".opener[aria-expanded=true]"
    before = page.texts(opened)
    page.leave_and_come_back()
    assert page.texts(opened) == before and len(before) == 2
    assert page.texts("#count") == ["Showing 222 of 222 tests"]
    page.wait_until(
        f"[...document.querySelectorAll('{opened}')][1].getBoundingClientRect().top < innerHeight"
    )


def test_one_point_makes_no_chart(show, store):
    store({"a": 1000}, {"a": 1000})
    for test, charts in (("b", 0), ("a", 1)):
        page = show(compared([measured(test, 1000)], [measured(test, 2000)]))
        assert page.texts(".story") and len(page.texts(".chart")) == charts
