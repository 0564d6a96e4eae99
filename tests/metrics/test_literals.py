import math
import os
import sys

import pytest

from pytest_pmu.events.catalog import EventCatalog
from pytest_pmu.metrics.catalog import MetricCatalog
from pytest_pmu.metrics.literals import LITERALS, read_literal
from pytest_pmu.model import Reading
from tests.events import machines


def test_two_packages_of_two_cores_with_two_threads_and_one_cpu_offline(tmp_path):
    cpus = "sys/devices/system/cpu"
    files = {
        f"{cpus}/present": "0-7",
        f"{cpus}/online": "0-6",
        f"{cpus}/smt/active": "1",
        "proc/cpuinfo": "flags\t: fpu constant_tsc\nbogomips\t: 4200.00",
        "sys/firmware/acpi/tables/NFIT": "",
    }
    for cpu in range(7):
        topology = {
            "physical_package_id": cpu // 4,
            "die_id": 0,
            "thread_siblings_list": f"{cpu & 6}-{cpu | 1}",
        }
        files |= {f"{cpus}/cpu{cpu}/topology/{name}": text for name, text in topology.items()}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    cores = EventCatalog(sysfs=machines.arm_core(tmp_path / "pmus")).devices.cores
    assert {name: read_literal(name, cores, tmp_path) for name in LITERALS} == {
        "#smt_on": 1,
        "#core_wide": 0,
        "#num_cpus": 8,
        "#num_cpus_online": 7,
        "#num_packages": 2,
        "#num_dies": 2,
        "#num_cores": 4,
        "#slots": 5,
        "#has_pmem": 1,
        "#system_tsc_freq": 2.1e9,
    }


def test_what_a_machine_does_not_say_is_not_guessed(tmp_path):
    known = {name for name in LITERALS if not math.isnan(read_literal(name, (), tmp_path))}
    assert known == {"#smt_on", "#core_wide", "#has_pmem"}
    catalog = MetricCatalog(EventCatalog(sysfs=machines.skylake(tmp_path)))
    (bound,) = catalog.request(bounds=["cycles / #slots < 5"]).bounds
    assert "#slots is not known on this machine" in bound.judge({"cycles": Reading("cycles", 1)}).message


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_this_machine():
    assert read_literal("#num_cpus_online", ()) == os.sysconf("SC_NPROCESSORS_ONLN")
