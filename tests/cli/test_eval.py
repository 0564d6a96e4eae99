import json

import pytest

from pytest_pmu.cli import main
from tests.events.machines import write_table

N2_COUNTS = ["STALL_SLOT_FRONTEND=300", "CPU_CYCLES=100", "BR_MIS_PRED=0", "#slots=5"]


def evaluate(capsys, *words):
    assert main(["eval", *map(str, words), "--format", "json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(
    ("words", "value"),
    [
        (["(FOO-1)*2 + (BAR/2)%2 - -4", "FOO=1", "BAR=2"], 5),
        (["ipc", "Instructions=3M", "cpu-cycles=2e6"], 1.5),
        (["page-faults - a-b", "faults=5", "a-b=-1"], 6),
        ([r"cpu@A.B\,cmask\=1@ * 2", "cpu/a.b,cmask=1/=4"], 8),
        (["64 * fills / 1000000000 / duration_time", "fills=4000000", "duration_time=200000000"], 1.28),
        (["duration_time", "duration_time=200ms"], 0.2),
        (["a if #smt_on else b", "a=1", "b=2", "#SMT_on=1"], 1),
        (["source_count(a)", "source_count(a)=4"], 4),
        (["d_ratio(2.5, 0)"], 0),
        (["FOO/0", "FOO=1"], None),
        (["UNKNOWN + 1"], None),
        (["NaN"], None),
        (["1e308 * 10"], None),
    ],
)
def test_value(capsys, words, value):
    assert evaluate(capsys, *words)["value"] == pytest.approx(value)


def test_a_missing_count_is_named(capsys):
    assert main(["eval", "IPC", "cycles=2"]) == 0
    out, err = capsys.readouterr()
    assert out == "NaN\n"
    assert "no count was given for instructions" in err


@pytest.mark.parametrize(
    ("words", "says"),
    [
        (["BAR/"], "found the end"),
        (["5 % 0"], "follows '%'"),
        (["IPCC"], "Did you mean 'IPC'"),
        (["a", "a"], "NAME=VALUE"),
        (["a", "a=1,5"], "decimal point"),
        (["a", "a=many"], "must be a number"),
        (["a", "a=1", "A=2"], "given twice"),
        (["a", "a=1", "--tables", "/no/such/folder"], "is no folder"),
    ],
)
def test_bad_input(capsys, words, says):
    assert main(["eval", *words]) == 2
    out, err = capsys.readouterr()
    assert (out, "Traceback" in err) == ("", False)
    assert says in err


def test_scale_threshold_and_group(capsys, tmp_path):
    shared = {"MetricGroup": "Shares", "ScaleUnit": "100%"}
    write_table(
        tmp_path,
        {
            "MetricName": "busy",
            "MetricExpr": "WORK / ALL",
            "MetricThreshold": "busy > 0.2 & idle > 0.1",
            **shared,
        },
        {"MetricName": "idle", "MetricExpr": "1 - busy", **shared},
    )
    words = ["--tables", str(tmp_path), "work=1", "all=4"]
    assert main(["eval", "shares", *words]) == 0
    assert capsys.readouterr().out == "busy = 0.25 (25 %), over its threshold\nidle = 0.75 (75 %)\n"
    result = evaluate(capsys, "BUSY", *words)
    assert (result["value"], result["scale"], result["unit"], result["over_threshold"]) == (
        0.25,
        100,
        "%",
        True,
    )


@pytest.mark.needs("corpus")
@pytest.mark.parametrize(
    ("cpuid", "words", "value"),
    [
        (
            "GenuineIntel-6-5E-3",
            ["tma_retiring", "UOPS_RETIRED.RETIRE_SLOTS=100", "CPU_CLK_UNHALTED.THREAD=50", "#smt_on=0"],
            0.5,
        ),
        (
            "GenuineIntel-6-97-2",
            ["tma_info_thread_ipc", "INST_RETIRED.ANY=3", "CPU_CLK_UNHALTED.THREAD=2"],
            1.5,
        ),
        ("AuthenticAMD-25-11-1", ["branch_misprediction_ratio", "ex_ret_brn_misp=5", "ex_ret_brn=100"], 0.05),
        ("0x410fd0c0", ["ipc", "INST_RETIRED=3", "CPU_CYCLES=2"], 1.5),
        ("0x410fd0c0", ["slc_miss_rate", "hnf_cache_miss=1", "hnf_slc_sf_cache_access=4"], 0.25),
        # Early revisions of Neoverse N2 count one stalled slot too many in each cycle.
        ("0x410fd490", ["frontend_bound", *N2_COUNTS], 40),
        ("0x410fd493", ["frontend_bound", *N2_COUNTS], 60),
    ],
)
def test_another_machines_metrics(capsys, corpus, cpuid, words, value):
    result = evaluate(capsys, *words, "--tables", corpus / "pmu-events", "--cpuid", cpuid)
    assert result["value"] == pytest.approx(value)


def test_a_chain_is_not_read_from_left_to_right(capsys):
    assert main(["eval", "1 < a < 3", "a=5"]) == 2
    assert "(1 < x) & (x < 4)" in capsys.readouterr().err
    assert evaluate(capsys, "(1 < a) & (a < 3)", "a=5")["value"] == 0
    assert evaluate(capsys, "(1 < a) < 3", "a=5")["value"] == 1
