"""Which line a function's change in cost is given to."""

import pytest

from pytest_pmu.model import Frame, Line, Profile
from pytest_pmu.profiles.diff import NATIVE_INSTRUCTIONS, STUBS, culprits, edited_functions, extra_culprits
from pytest_pmu.profiles.lines import changed_lines, with_source
from pytest_pmu.sessions.fields import Malformed
from pytest_pmu.sessions.profile_codec import profile_to_json, profiles_from_json
from pytest_pmu.sessions.slimming import abridged


@pytest.fixture
def lines_of(tmp_path):
    """Each row is a cost and a line of source."""

    def make(*rows):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.py"
        path.write_text("\n".join(text for _, text in rows))
        return with_source((Line(n, cost, cost) for n, (cost, _) in enumerate(rows, 1)), path)

    return make


BEFORE = [(10, "total = 0"), (20, "for _ in range(2):"), (500, "    total += f()"), (900, "g(total)")]


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        pytest.param([(0, "# new"), *BEFORE[:3], (990, "g(total)")], [(5, 90)], id="shifted"),
        pytest.param([*BEFORE[:3], (40, "check()"), BEFORE[3]], [(4, 40)], id="inserted"),
        pytest.param(
            [(70, "total = h()"), *BEFORE[1:3], (930, "g(-total)")], [(1, 60), (4, 30)], id="rewritten"
        ),
        pytest.param([*BEFORE[:3], (100, "x = h(total)"), (900, "g(x)")], [(5, 90), (4, 10)], id="split"),
        pytest.param(
            [BEFORE[0], (30, "for _ in range(3):"), (750, "    total += f()"), BEFORE[3]],
            [(2, 260), (3, 250)],
            id="a longer loop answers for its body",
        ),
        pytest.param(
            [*BEFORE[:3], (5, "for _ in 'ab':"), (1800, "    g(total)")], [(4, 905), (5, 900)], id="indented"
        ),
        pytest.param(
            [(5, "total = []"), *BEFORE[1:3], (1500, "g(total)")],
            [(1, 600), (4, 600)],
            id="the only edit answers for the rest",
        ),
        pytest.param(
            [(10, "total = []"), *BEFORE[1:3], (1500, "g(total)"), (1, "log()")], [(4, 600)], id="two edits"
        ),
        pytest.param(
            [*BEFORE[:3], (0, "else:"), (0, "    check()"), (1500, "g(total)")],
            [(6, 600)],
            id="the only edit never ran",
        ),
        pytest.param(
            [(5, "total = []"), *BEFORE[1:3], (0, "else:"), (0, "    check()"), (1500, "g(total)")],
            [(1, 600), (6, 600)],
            id="the only edit that ran",
        ),
        pytest.param(
            [*BEFORE[:3], (0, "else:"), (1500, "    g(total)")], [(5, 600)], id="a header that is no code"
        ),
        pytest.param(
            [*BEFORE[:3], (0, "else:"), (30, "    check()"), (1500, "    g(total)")],
            [(5, 630), (6, 600)],
            id="an edit of which a part ran",
        ),
        pytest.param([*BEFORE[1:3], (1500, "g(total)")], [(3, 600)], id="deleted"),
        pytest.param([*BEFORE[1:3], (20, "    total = 0"), BEFORE[3]], [(3, 10)], id="moved"),
    ],
)
def test_lines_are_matched_by_their_text(lines_of, after, expected):
    found = changed_lines(lines_of(*BEFORE), lines_of(*after), edited=True, rising=True)
    assert [(line.number, line.delta) for line in found] == expected
    assert found[0].text == after[expected[0][0] - 1][1].strip()


def test_a_stray_sample_does_not_take_the_blame_for_other_lines():
    waits, header = Line(3, 5000, 5000, 1, "    line.recv(1)"), Line(1, 20, 20, 2, "def work(line):")

    def sampled(digest, *lines):
        frame = Frame("work", "", "app.py", 1, own=True, digest=digest)
        costs = {(frame,): sum(line.cost for line in lines)}
        return [Profile("wall-time", costs, lines={("work", "app.py"): lines})]

    after = sampled("new", header, waits._replace(cost=50_000, inclusive=50_000))
    (culprit,) = extra_culprits("wall-time", sampled("old", waits), after, 0, rising=True)
    assert culprit.lines == ((3, 45_000, "line.recv(1)"),)


def test_a_line_that_no_longer_runs_is_an_improvement(lines_of):
    after = lines_of(*BEFORE[:2], (0, BEFORE[2][1]), BEFORE[3])
    assert changed_lines(lines_of(*BEFORE), after, edited=False, rising=False) == ((3, -500, "total += f()"),)


def test_a_function_whose_edit_never_ran_yields_to_the_edited_caller(lines_of):
    def side(digest, outer_rows, inner_rows):
        outer, inner = (Frame(name, "", "f.py", 1, True, digest) for name in ("outer", "inner"))
        costs = {(outer,): outer_rows[0][0], (outer, inner): inner_rows[0][0]}
        lines = {("outer", "f.py"): lines_of(*outer_rows), ("inner", "f.py"): lines_of(*inner_rows)}
        return [Profile("instructions", costs, lines=lines)]

    base = side(1, [(10, "inner()")], [(500, "if ready(): return"), (0, "raise Early")])
    new = side(2, [(20, "inner(), inner()")], [(1000, "if ready(): return"), (0, "raise TooEarly")])
    found = [(each.frame.function, each.delta, each.lines[0].text) for each in culprits(base, new)]
    assert found == [("outer", 510, "inner(), inner()"), ("inner", 500, "if ready(): return")]
    assert [frame.function for frame in edited_functions(base, new)] == ["outer"]


def test_an_edit_that_ran_in_a_comprehension_is_its_functions(lines_of):
    def side(digest, condition, cost):
        outer = Frame("f", "", "f.py", 1, True, digest)
        inner = Frame("f.<locals>.<genexpr>", "", "f.py", 1, True)
        first, second = lines_of((10, "return sum(x for x in xs"), (0, f"    if {condition})"))
        lines = {
            ("f", "f.py"): (first._replace(inclusive=10 + cost), second),
            (inner.function, "f.py"): (second._replace(cost=cost, inclusive=cost),),
        }
        return [Profile("instructions", {(outer,): 10, (outer, inner): cost}, lines=lines)]

    first, _ = culprits(side(1, "x", 100), side(2, "slow(x)", 400))
    assert (first.frame.function, first.lines[0]) == ("f", (2, 300, "if slow(x))"))


def test_a_baseline_with_a_cython_functions_c_file_pairs_with_its_pyx_file():
    def side(file, line, cost):
        frames = (Frame(name, "k.so", file, line, True) for name in ("steady", "grows"))
        return [Profile(NATIVE_INSTRUCTIONS, dict(zip(zip(frames), (9000, cost), strict=True)))]

    (found,) = culprits(side("k.c", 2648, 100), side("k.pyx", 4, 300))
    assert (found.frame.function, found.frame.file, found.delta) == ("grows", "k.pyx", 200)


def test_a_tail_calling_interpreters_bytecodes_are_not_listed_beside_the_python_function():
    def side(cost):
        handler, python = Frame("_TAIL_CALL_BINARY_OP", "python3.14"), Frame("f", "", "f.py", 1, True)
        return [Profile(NATIVE_INSTRUCTIONS, {(handler,): cost}), Profile("instructions", {(python,): cost})]

    assert [each.frame.function for each in culprits(side(100), side(300))] == ["f"]


def test_an_improvement_lists_the_lines_that_fell(lines_of):
    after = lines_of((15, "total = 0"), *BEFORE[1:3], (200, "g(total, cached=True)"))
    assert changed_lines(lines_of(*BEFORE), after, edited=True, rising=False) == (
        (4, -700, "g(total, cached=True)"),
    )


def test_only_lines_of_a_python_file_are_kept(tmp_path):
    for name in ("page.html", "module.py"):
        (tmp_path / name).write_bytes("# coding: latin-1\nx = 'é'\n".encode("latin-1"))
    lines = [Line(number, 1, 1) for number in (0, 2, 3)]
    assert [line.text for line in with_source(lines, tmp_path / "module.py")] == ["x = 'é'"]
    assert with_source(lines, tmp_path / "page.html") == with_source(lines, tmp_path / "gone.py") == ()


def profile(lines, digest):
    frame = Frame("f", "", "f.py", 1, True, digest)
    return Profile("instructions", {(frame,): sum(line.cost for line in lines)}, lines={("f", "f.py"): lines})


@pytest.mark.parametrize("form", [lambda each: each, abridged], ids=["whole", "abridged"])
def test_a_stored_baseline_gives_lines(lines_of, form):
    base, new = form(profile(lines_of(*BEFORE), 1)), profile(lines_of((0, ""), (70, "h()"), *BEFORE), 2)
    (stored,) = profiles_from_json({"profiles": [profile_to_json(base)]})
    assert stored == base
    assert culprits([stored], [new])[0].lines == ((2, 70, "h()"),)
    assert culprits([stored._replace(lines=None)], [new])[0].lines == ()


@pytest.mark.parametrize("lines", [3, [3], [["f", "f.py"]], [["f", [], []]], [["f", "f.py", [[1, "2", 3]]]]])
def test_malformed_lines_are_refused(lines):
    with pytest.raises(Malformed, match="lines"):
        profiles_from_json({"profiles": [{"event": "x", "frames": [], "costs": [], "lines": lines}]})


def test_glue_is_listed_only_when_it_is_most_of_the_change():
    work = Frame("__pyx_pf_4fast_6Parser_2feed", "fast.so", own=True)
    glue = [Frame("__tls_get_addr", "ld-linux-x86-64.so.2"), Frame("(no symbol)", STUBS)]

    def listed(*deltas):
        sides = ({(f,): 1000 + n * d for f, d in zip([work, *glue], deltas, strict=True)} for n in (0, 1))
        return [each.frame.function for each in culprits(*([Profile(NATIVE_INSTRUCTIONS, s)] for s in sides))]

    assert listed(500, 300, 200) == ["Parser.feed"]
    assert listed(200, 700, 100) == ["Parser.feed", "__tls_get_addr"]


def test_an_edited_signature_does_not_answer_for_an_edit_of_the_body(lines_of):
    before = lines_of((1, "def f(x):"), (10, "    g(x)"), (10, "    h(x)"), (10, "    i(x)"))
    after = lines_of((1, "def f(x: int):"), (50, "    g(x)"), (10, "    h(x)"), (40, "    i(x, x)"))
    assert [each.number for each in changed_lines(before, after, edited=True, rising=True)] == [2, 4]
