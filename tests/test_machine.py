import json
import os

import pytest

from pytest_pmu import machine


def test_the_description_is_plain_data():
    description = machine.describe_machine()
    assert json.loads(json.dumps(description)) == description
    assert description["cpus"] == os.cpu_count()
    assert all(description[name] for name in ("system", "kernel", "architecture", "cpu", "python"))


def test_the_settings_that_move_figures(tmp_path, monkeypatch):
    files = {
        "cpufreq/policy0/scaling_governor": "powersave",
        "cpufreq/policy1/scaling_governor": "performance",
        "intel_pstate/no_turbo": "1",
        "smt/active": "1",
    }
    monkeypatch.setattr(machine, "_CPUS", tmp_path)
    assert machine.describe_machine().keys().isdisjoint({"governor", "turbo", "smt"})
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert machine.describe_machine().items() >= {
        ("governor", "performance, powersave"),
        ("turbo", False),
        ("smt", True),
    }


def x86(model, megahertz):
    return f"cpu family\t: 25\nmodel\t\t: {model}\nmodel name\t: AMD  EPYC\ncpu MHz\t\t: {megahertz}\n\n"


def arm(part):
    return f"processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: {part}\n\n"


@pytest.mark.parametrize(
    ("cpuinfo", "model"),
    [
        (x86(1, 2400) + x86(1, 3100), "AMD EPYC (family 25, model 1)"),
        (x86(17, 2400), "AMD EPYC (family 25, model 17)"),
        (
            arm("0xd0b") + arm("0xd05") * 2,
            "Arm implementer 0x41 part 0xd05 + Arm implementer 0x41 part 0xd0b",
        ),
        ("", ""),
    ],
)
def test_the_cpu_model_tells_generations_apart_and_ignores_the_rest(cpuinfo, model):
    assert machine.cpu_model_in(cpuinfo) == model
