"""The ids are those that pytest itself makes."""

import pytest

from pytest_pmu.sessions.ids import readable
from pytest_pmu.sessions.selection import select
from tests.sessions.builders import command, measured, saved

SHOWN = [
    ("naïve 日本語", "naïve 日本語"),
    ("é", "é"),
    ("ação £5 🙂", "ação £5 🙂"),
    ("a] [ü", "a] [ü"),
    ("é\n", r"é\n"),
    ("שלום", "שלום"),
    (r"C:\xefoo\u65e5", r"C:\\xefoo\\u65e5"),
    ("\\é", r"\\é"),
    ("日\u202e\x1b\u200b\x85\udc80", r"日\u202e\x1b\u200b\x85\udc80"),
    ("naïve".encode(), r"na\xc3\xafve"),
    ("日本".encode(), r"\xe6\x97\xa5\xe6\x9c\xac"),
    (b"\xff\xfe", r"\xff\xfe"),
    (b"\x00\xe9", r"\x00\xe9"),
    (b"\\d\xe9", r"\d\xe9"),
    (b"\\Uffffffff", r"\Uffffffff"),
]


@pytest.mark.parametrize(("parameter", "shown"), SHOWN)
def test_letters_are_shown_and_the_rest_stays_escaped(request, parameter, shown):
    first = readable(request.node.nodeid).partition("[")[2]
    assert first.startswith(f"{shown}-")
    assert readable(readable(request.node.nodeid)) == readable(request.node.nodeid)


def test_only_parameters_are_changed():
    assert readable(r"'\xe9' in a\xe9.py::test[\xe9]: \xe9") == r"'\xe9' in a\xe9.py::test[é]: \xe9"
    assert readable(r"a.py::test[日\xe9]") == r"a.py::test[日\xe9]"  # pytest's escaping is off


def test_an_id_is_selected_by_its_letters_or_as_pytest_wrote_it():
    naive, other = r"a.py::test_名[na\xefve \u65e5]", "a.py::test_名[plain]"
    for pattern in (naive, readable(naive), "NAÏVE", "日", r"na\xefve"):
        assert select(pattern, {naive, other}) == {naive}
    assert select("not 日", {naive, other}) == {other}


def test_the_terminal_shows_letters_and_json_the_raw_id(tmp_path):
    test = r"a.py::test[na\xefve]"
    base = saved(tmp_path / "a.pmu", measured(test, unpinned=("hash seed",)))
    new = saved(tmp_path / "b.pmu", measured(test, backend="perf"))
    for words in (("show", base), ("diff", base, new), ("history", tmp_path, "-k", "naïve")):
        out = command(*words).out
        assert "test[naïve]" in out and r"\xef" not in out
    assert command("diff", base, new, "--format", "json").json["rows"][0]["test"] == test
