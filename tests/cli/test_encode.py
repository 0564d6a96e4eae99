import json

from pytest_pmu.cli import main
from tests.events import machines


def test_one_row_for_each_device(capsys, tmp_path):
    sysfs = str(machines.skylake(tmp_path))
    specs = ["{cycles,mem-loads}:u,faults", "--sysfs", sysfs, "uncore_imc/cas_count_read/", "duration_time"]
    assert main(["encode", "--format", "json", *specs]) == 0
    rows = json.loads(capsys.readouterr().out)["events"]
    assert [
        tuple(row[key] for key in ("name", "type", "config", "config1", "config2", "group")) for row in rows
    ] == [
        ("cycles:u", 0, 0, 0, 0, 0),
        ("mem-loads:u", 4, 0x1CD, 3, 0, 0),
        ("faults", 1, 2, 0, 0, None),
        *(("uncore_imc/cas_count_read/", type_, 0x304, 0, 0, None) for type_ in (20, 21, 30)),
        ("duration_time", None, None, None, None, None),
    ]


def test_text_for_a_cpu_whose_sysfs_is_not_at_hand(capsys):
    assert main(["encode", "cpu/event=0x1c1,umask=2/k", "--cpuid", "AuthenticAMD-25-11-1"]) == 0
    expected = "cpu/event=0x1c1,umask=2/k: type=4 config=0x1000002c1 exclude_user=1 exclude_hv=1 pmu=cpu\n"
    assert capsys.readouterr().out == expected


def test_what_has_no_encoding_is_an_error(capsys, tmp_path):
    assert main(["encode", "cpu/event=1/", "--sysfs", str(machines.arm_core(tmp_path))]) == 2
    assert "has no 'cpu' PMU" in capsys.readouterr().err
    assert main(["encode", "cycles", "--sysfs", str(tmp_path / "gone")]) == 2
    assert "holds no PMU" in capsys.readouterr().err


def test_a_metric_is_not_called_unknown(capsys):
    assert main(["encode", "IPC"]) == 2
    assert "`pytest-pmu list IPC`" in capsys.readouterr().err
