"""The report in a real browser. Each test also holds it to no request and nothing on the console."""

import re

import pytest

from pytest_pmu.gate.judge import judge
from pytest_pmu.model import UNREACHED, Note, Status
from pytest_pmu.report.files import render
from pytest_pmu.report.text import printable
from tests.report.browser import Chromium
from tests.report.comparisons import (
    MARKUP,
    SOURCE,
    accepting,
    against_a_revision,
    as_evidence,
    compared,
    large,
    with_extras,
    with_lines,
)
from tests.sessions.builders import command, count, measured, own, profile_of, saved, session_of
from tests.sessions.sample import SAMPLE

pytestmark = pytest.mark.needs("chromium")


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Chromium(tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.close()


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
    page.click("[aria-label=Widths] :last-child")
    assert frame_widths(page)["split"] == 30


def test_a_culprit_leads_to_the_graph_of_its_own_event(show):
    def run(value):
        profiles = (profile_of({"libc.memcpy": value}), profile_of({"test;parse": value // 10}, "bytecodes"))
        return [measured("a", value, profiles=profiles)]

    page = show(compared(run(1000), run(2000)))
    assert page.texts(".function") == ["parse", "memcpy"]
    assert "memcpy" in frame_widths(page)
    page.click(".function")
    assert page.texts(".match span") == ["parse"]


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
    assert (tmp_path / "report.html").stat().st_size < 1_600_000
    assert len(names(page)) == 200
    page.click("#more")
    assert page.texts("#count") == ["Showing 400 of 2,000 tests"]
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
    page.click(".opener")
    assert "not counted" in page.texts("td.new")
    assert "parse_header" in frame_widths(page)
    assert page.texts(".grew") == []


def test_history_is_charted_by_itself_and_beside_a_comparison(show, tmp_path, mixed):
    for number in range(11):
        revision = {"commit": f"c{number:06}"}
        saved(tmp_path / f"{number:04}.pmu", measured("slower", 100_000 + 300 * number), revision=revision)
    assert command("history", tmp_path, "-o", tmp_path / "report.html").status == 0
    for result in (None, mixed):
        page = show(result)
        assert ("step +6.8%" if result else "drift +3%") in page.texts(".chart .caption")
        assert len(page.texts(".chart .drift")) == 1
        assert len(page.texts(".point")) == (12 if result else 11)  # with the run that is not stored
        page.evaluate("document.querySelector('.chart').focus()")
        page.press(*["ArrowLeft"] * (2 if result else 1))
        assert page.texts(".chart + .readout")[0].startswith("102,700 · 0009.pmu · c000009")


def test_a_test_is_one_row_and_its_other_figures_are_inside(show):
    base = [with_extras(name) for name in ("green", "streamed")]
    page = show(
        compared(base, [with_extras("green", memory=1_001_000), with_extras("streamed", 102_000, 40_000_000)])
    )
    assert page.texts(".row > .name") == ["peak-memory", "instructions"]
    assert page.texts(".row .badge") == ["▲regressed", "=unchanged"]
    assert page.texts(".also") == ["also instructions\xa0+2%"]
    assert page.texts(".figures td.new") == ["40 MB", "102,000"]
    assert "Not gated:" not in page.evaluate("document.body.innerText")
    page.click(".all-figures")
    assert page.texts(".figures td.name") == ["peak-memory", "instructions", "allocations", "syscalls"]
    assert "Detects: " in page.texts(".figures + p")[0] and "Not gated: " in page.texts(".figures + p")[0]
    page.click(".figures tbody tr:nth-child(2)")
    assert page.texts(".story")[0].startswith("instructions rose 2%")


def test_the_source_has_the_change_beside_each_line_and_folds_the_rest(show):
    page = show(compared([with_lines("a", {})], [with_lines("a", {20: 4660, 22: 400})]))
    changed = page.each(".source .changed", "[...e.children].map(cell => cell.textContent)")
    assert changed == [["+4,560", "20", "step_20(text)"], ["+300", "22", "step_22(text)"]]
    assert page.texts(".source .number") == ["1", *map(str, range(17, 26))]
    assert page.texts(".overlap")
    page.click(".gap")
    page.click(".gap")
    assert page.texts(".source code") == [line.strip() for line in SOURCE]


def test_a_session_shows_what_each_line_costs(show):
    page = show(session_of(with_lines("a", {2: 900}, SOURCE[:3])))
    page.click(".opener")
    assert page.texts(".source .delta") == ["100", "900", "100"]


def test_an_acceptance_and_the_line_to_paste_are_in_sight(show):
    outcome = accepting()
    page = show(outcome, width=390)
    assert page.texts(".row .badge") == ["▲regressed", "✓accepted"]
    assert page.texts("#accept code") == ["\n".join(outcome.to_accept)]
    assert "test_a +20%" in page.texts(".remarks li")[0] and "test_typo" in page.texts(".remarks li")[1]


def test_a_red_test_without_a_comparison_is_a_red_row(show):
    base = session_of(measured("same"), statuses={"test_x.py::b": Status("unrunnable", "it did not build")})
    new = session_of(measured("same"), measured("b"), statuses={"test_x.py::a": Status("failed", "assert 0")})
    page = show(judge(base, new))
    assert page.texts(".row.bad .badge") == ["≠not compared"] * 2
    assert page.texts(".cause") == ["Not compared: assert 0"]
    page.click("th.change button")
    assert names(page) == ["same", "a", "b"]


def test_against_a_revision_it_leads_with_each_cause_as_text(show):
    source = f"for x in {MARKUP[:37]}"
    base, new = as_evidence("test_a", 10_000), as_evidence("test_a", 40_000, source=source)
    page = show(against_a_revision([base], [new], unmeasured_changes=(own("lex", 9),)))
    assert page.texts(".finding h2") == ["parse made 1 test slower, by a factor of 4.0"]
    assert page.texts(".finding dd code")[:4] == ["src/lib.py:7", source, "test_x.py:2", "parse(text)"]
    assert page.texts("#unmeasured") == ["Changed code that no test measured: lex (src/lib.py:9)"]
    (text,) = page.texts("main")
    assert text.count("Pmu-Accept: in parse +") == text.count("pmu.scaling(") == 1


@pytest.fixture
def history(show, tmp_path):
    """Opens the history of sessions that are each {test: count, or its status}."""

    def open_history(*sessions):
        for number, tests in enumerate(sessions):
            counts = {test: each for test, each in tests.items() if isinstance(each, int)}
            saved(
                tmp_path / f"{number:04}.pmu",
                *(measured(*pair) for pair in counts.items()),
                statuses={f"test_x.py::{test}": tests[test] for test in tests.keys() - counts.keys()},
                revision={"commit": f"c4{number:05}", "subject": f"Step {number}"},
            )
        assert command("history", tmp_path, "-o", tmp_path / "report.html").status == 0
        return show()

    return open_history


def filtered(page, text):
    page.click("#filter")
    page.evaluate("document.activeElement.select()")
    page.type(text)
    return names(page)


def test_a_drift_runs_from_the_first_commit_that_added_to_the_last(history):
    page = history(*({"a": value} for value in (1000, 1003, 1006, 1009, 1012, 1012, 1012)))
    assert page.texts(".row .also") == ["drift +1.2% from c400001 to c400004"]
    assert page.each(".drift rect", "[e.x, e.width].map(each => Math.round(6 * each.baseVal.value))") == [
        [0, 4]
    ]
    assert [bool(filtered(page, f"Step {n}")) for n in range(7)] == [False, *[True] * 4, False, False]


def test_a_history_has_no_latest_figure_or_change_that_it_does_not_know(history):
    always = {"broken": 100, "deleted": 200, "old_name": 300}
    page = history(always, always, {"broken": Status("failed", "assert 0"), "once": 400, "new_name": 300})
    cells = "['.base', '.new', '.change', '.badge'].map(kind => e.querySelector(kind).textContent)"
    assert dict(zip(names(page), page.each(".row", cells), strict=True)) == {
        "broken": ["100", "-", "-", "✕failing"],
        "new_name": ["300", "300", "0%", "=steady"],
        "once": ["-", "400", "-", "·measured once"],
        "deleted": ["200", "-", "-", "∅not measured"],
    }
    assert page.texts(".row .also") == [
        "last measured at c400001 (2026-01-05): 100",
        "failed at c400002: assert 0",
        "renamed from test_x.py::old_name at c400002",
        "last measured at c400002 (2026-01-05)",
        "last measured at c400001 (2026-01-05): 200",
    ]
    assert page.texts(".glossary dt") == ["failing", "steady", "measured once", "not measured"]
    assert filtered(page, "old_name") == ["new_name"]


def test_a_subject_finds_only_the_tests_that_its_commit_moved(history):
    steps = {"a": 4, "b": 14, "c": 41, "d4": 2}
    page = history(*({test: 1000 + 1000 * (n >= at) for test, at in steps.items()} for n in range(42)))
    assert filtered(page, "Step 4") == filtered(page, "c400004") == ["a"]
    assert filtered(page, "Step 1") == []
    assert page.texts("#count") == ["Nothing found among 4 tests"]


def test_a_rise_from_zero_sorts_first_and_is_drawn_far_out(show):
    others = [f"t{number:03}" for number in range(221)]
    base = [measured("zero", 0), *map(measured, others)]
    page = show(compared(base, [measured("zero", 50), *(measured(each, 1002) for each in others)]))
    page.click("th.change button")
    assert names(page)[0] == "zero"
    assert page.each(".row.bad .dot", "e.cx.baseVal.value") == [212]


def test_a_gauge_of_bytes_is_far_outside_a_tolerance_that_dwarfs_the_baseline(show):
    page = show(compared([with_extras("a", memory=1200)], [with_extras("a", memory=1_769_200)]))
    assert page.each(".row .gauge title", "e.textContent") == ["change +1.768 MB, tolerance 256.2 kB"]
    (dot,), (band,) = (
        page.each(f".row .{kind}", "e.getBoundingClientRect()") for kind in ("dot", "tolerance")
    )
    assert dot["left"] - band["right"] > band["width"] / 2
    assert page.texts(".row .detects") == ["256.2 kB"]


def test_a_native_culprit_leads_to_itself_in_the_native_graph(show):
    def run(value):
        native = {"libz.deflate": value, "libz.deflate_slow": 1000, "libz.__pyx_pf_1k_pack": value // 2}
        profiles = (profile_of({"test;pack_all": value + 1000}), profile_of(native, "native instructions"))
        return [measured("a", value, profiles=profiles)]

    page = show(compared(run(1000), run(2000)))
    graphs = []
    for number, name in enumerate(page.texts(".function"), start=1):
        page.click(f".functions li:nth-child({number}) .function")
        assert page.texts(".match span") == [name]
        graphs += page.texts(".tools h3")
    assert graphs == ["instructions by function", *["instructions by native function"] * 2]
    assert "under its library or file" in page.texts(".readout + .caveat")[0]


def test_a_culprit_is_shown_though_it_is_narrow_outside_the_zoom_or_gone(show):
    def run(costs):
        return [measured("a", sum(costs.values()), tolerances=("0%",), profiles=(profile_of(costs),))]

    small, rest = {"test;outer;small": 900}, {"test;big": 1_000_000, "test;outer": 5000}
    for base, new in ((rest, rest | small), (rest | small, rest)):
        page = show(compared(run(base), run(new)))
        if not page.texts(".flame"):
            page.click(".opener")
        assert page.texts(".hint") == ["Click a function to zoom in."]
        page.click(".frame[aria-label^=big]")
        page.click(".function")
        assert page.texts(".match span") == ["small"]


def test_a_session_is_listed_by_cost_and_filters_by_any_function_in_its_graphs(show, tmp_path):
    costly = {f"test;f{number}": 1000 for number in range(4)}
    session = session_of(
        measured("a", 10, profiles=(profile_of(costly | {"test;f0;fold": 20}),)),
        measured("b", 30, profiles=(profile_of(costly | {"test;f0;fold_all": 20}),)),
        measured("c", 20),
        measured("d", readings=[count(None)]),
    )
    page = show(session)
    assert names(page) == ["d", "b", "c", "a"]
    assert (filtered(page, "fold"), filtered(page, "fol")) == (["a"], ["b", "a"])
    assert re.findall(r"::(\w)` \|", render(session, "markdown")) == ["d", "b", "c", "a"]


def test_the_copy_button_says_what_it_did_and_then_offers_to_copy_again(show, mixed):
    page = show(mixed)
    page.evaluate(
        "(window.said = [], new MutationObserver((changes) => said.push(changes[0].target.textContent))"
        ".observe(document.querySelector('#accept button'), {childList: true}))"
    )
    page.click("#accept button")
    page.wait_until("said.length === 2")
    assert page.evaluate("said") in (["Copied", "Copy"], ["Selected", "Copy"])


def test_a_page_explains_the_tests_that_it_leaves_out_and_those_without_a_marker(show):
    statuses = {"test_x.py::b": UNREACHED}
    page = show(against_a_revision([], [], statuses=statuses))
    assert (page.texts(".glossary dt"), page.texts("table")) == (["not reached"], [])
    page = show(against_a_revision([as_evidence("test_a", 10_000)], [as_evidence("test_a", 40_000)]))
    assert "no pmu marker" in page.texts(".unmarked")[0]


def test_an_unmarked_test_whose_rise_passes_is_not_called_unchanged(show):
    page = show(against_a_revision([as_evidence("test_a", 10_000)], [as_evidence("test_a", 12_500)]))
    assert (page.texts("h1"), page.texts(".row .badge")) == (["Gate passed"], ["△slightly worse"])
