import json

import pytest

from pytest_pmu.cli import main
from tests.events import machines


def listing(capsys, *words):
    assert main(["list", *map(str, words), "--format", "json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_portable_names_are_always_there(capsys):
    found = listing(capsys)
    assert {"instructions", "page-faults", "bytecodes", "duration_time"} <= {
        e["name"] for e in found["events"]
    }
    (ipc,) = [metric for metric in found["metrics"] if metric["name"] == "IPC"]
    assert (ipc["formula"], ipc["events"]) == ("instructions / cycles", ["instructions", "cycles"])


@pytest.mark.parametrize("pattern", ["CAS_count", "cas_*_read", "uncore_imc"])
def test_patterns(capsys, tmp_path, pattern):
    events = listing(capsys, pattern, "--sysfs", machines.skylake(tmp_path), "--cpuid", "none")["events"]
    assert {(e["name"], e["pmu"]) for e in events} == {
        ("cas_count_read", f"uncore_imc_{n}") for n in (0, 1, 10)
    }


def test_calls_of_a_function_are_listed_with_an_example_that_encodes(capsys):
    (row,) = [event for event in listing(capsys, "calls")["events"] if event["name"] == "calls(SYMBOL)"]
    assert "calls(malloc)" in row["description"]
    assert main(["encode", "calls(malloc)"]) == 0


def test_no_match_gets_the_nearest_names(capsys):
    assert main(["list", "instrucions"]) == 0
    assert "Did you mean 'instructions'" in capsys.readouterr().err


def test_a_table_cannot_drive_the_terminal_and_one_bad_formula_spoils_nothing(capsys, tmp_path):
    machines.write_table(
        tmp_path, {"MetricName": "odd", "MetricExpr": "1 +", "BriefDescription": "\x1b[2Jgone"}
    )
    assert main(["list", "--tables", str(tmp_path)]) == 0
    out = capsys.readouterr().out
    assert "\x1b" not in out
    assert "problem: in the metric odd: expected a number" in out


@pytest.mark.needs("corpus")
def test_another_machine(capsys, corpus):
    words = ["--tables", corpus / "pmu-events", "--cpuid", "GenuineIntel-6-97-2"]
    found = listing(capsys, *words)
    assert {e["pmu"] for e in found["events"] if e["name"] == "inst_retired.any"} == {"cpu_core", "cpu_atom"}
    assert [metric["name"] for metric in found["metrics"] if metric["problem"]] == []
    assert len(listing(capsys, "TopdownL1", *words)["metrics"]) == 8


@pytest.mark.needs("corpus")
@pytest.mark.parametrize(("cpuid", "says"), [("Z80", "has a row for"), ("GenuineIntel-6-3F", "haswellx")])
def test_a_cpu_without_tables(capsys, corpus, cpuid, says):
    assert main(["list", "--tables", str(corpus / "pmu-events"), "--cpuid", cpuid]) == 2
    assert says in capsys.readouterr().err
