"""`-o` means the same in every command."""

import json

import pytest

from pytest_pmu.cli import main
from tests.perfdata.making import capture, mapping, sample
from tests.sessions.builders import saved
from tests.sessions.sample import SAMPLE

PRINTING = [["eval", "1+1"], ["encode", "faults"], ["capture", "top", "perf.data"], ["show", "s.pmu"]]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "perf.data").write_bytes(capture([mapping("/gone/libx.so"), sample(0x1010)]))
    for name in ("s.pmu", "baseline.jsonl"):
        saved(tmp_path / name, *SAMPLE.measurements)
    return lambda: {path.name: path.read_bytes() for path in tmp_path.iterdir()}


@pytest.mark.parametrize("words", PRINTING, ids=" ".join)
def test_the_name_decides_the_form_unless_one_is_given(words, files):
    assert main([*words, "-o", "a.json"]) == main([*words, "-o", "b.json", "--format", "text"]) == 0
    assert isinstance(json.loads(files()["a.json"]), dict)
    assert not files()["b.json"].startswith(b"{")


@pytest.mark.parametrize("words", PRINTING, ids=" ".join)
def test_a_dash_is_standard_output(words, files, capsys):
    assert main([*words, "-o", "-"]) == 0
    assert capsys.readouterr().out
    assert "-" not in files()


@pytest.mark.parametrize("words", [["merge", "s.pmu"], ["capture", "export", "perf.data"]], ids=" ".join)
def test_a_dash_is_refused_for_what_is_no_text(words, capsys):
    with pytest.raises(SystemExit):
        main([*words, "-o", "-"])
    assert "/dev/stdout" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("capture top perf.data -o perf.data", "being read"),
        ("capture stats perf.data -o ./perf.data", "being read"),
        ("capture diff s.pmu perf.data -o s.pmu", "being read"),
        ("accept baseline.jsonl s.pmu -k parse -o copy.jsonl", "writes no session"),
        ("show s.pmu -o baseline.jsonl", "pytest-pmu merge -o"),
        ("capture export perf.data -o s.pmu", "writes no session"),
        ("capture export perf.data -o flame.svg", "cannot be exported as .svg"),
    ],
)
def test_a_slip_changes_no_file(words, complaint, files, capsys):
    before = files()
    assert main(words.split()) == 2
    assert complaint in capsys.readouterr().err
    assert files() == before


def test_accept_says_in_json_what_it_moved(tmp_path, capsys):
    parse, serve = SAMPLE.measurements
    saved(tmp_path / "new.pmu", parse)
    assert main(["accept", "baseline.jsonl", "new.pmu", "-k", "", "--prune", "--format", "json"]) == 0
    assert json.loads(capsys.readouterr().out) == {"accepted": [parse.test], "removed": [serve.test]}
