import subprocess

import pytest

from pytest_pmu import PmuError
from pytest_pmu.abi import constants
from pytest_pmu.abi.attr import pack_attr, unpack_attr

# Fields and constants that Linux 5.4's header already has, so that any build machine can check them.
FIELDS = {
    "type": 4,
    "config": 0x1122334455667788,
    "sample_period": 1000,
    "sample_type": 7,
    "read_format": 11,
    "inherit": 1,
    "exclude_kernel": 1,
    "enable_on_exec": 1,
    "precise_ip": 2,
    "exclude_callchain_kernel": 1,
    "use_clockid": 1,
    "wakeup_events": 9,
    "bp_type": 4,
    "config1": 12,
    "config2": 8,
    "sample_stack_user": 2048,
    "clockid": -3,
    "sample_max_stack": 127,
}


@pytest.mark.needs("cc", "perf_event")
def test_layout_and_constants_are_those_of_the_kernels_header(tmp_path):
    with open("/usr/include/linux/perf_event.h") as header:
        declared = header.read()
    names = [name for name in vars(constants) if name.startswith("PERF_") and name in declared]
    source = tmp_path / "attr.c"
    initialisers = ", ".join(f".{name} = {value}" for name, value in FIELDS.items())
    source.write_text(
        "#include <linux/perf_event.h>\n#include <stdio.h>\n"
        f"struct perf_event_attr attr = {{.size = 112, {initialisers}}};"
        'int main(void) { for (int i = 0; i < 112; i++) printf("%02x", ((unsigned char *)&attr)[i]);'
        + "".join(f'printf(" %llu", (unsigned long long){name});' for name in names)
        + "}"
    )
    subprocess.run(["cc", source, "-o", tmp_path / "attr"], check=True)
    packed, *values = subprocess.check_output([tmp_path / "attr"], text=True).split()
    assert pack_attr({**FIELDS, "size": 112}).hex() == packed
    assert len(names) > 30
    assert {name: getattr(constants, name) for name in names} == dict(
        zip(names, map(int, values), strict=True)
    )


@pytest.mark.parametrize("fields", [FIELDS, {"freq": 1, "sample_freq": 99}, {"config3": 5}])
def test_round_trip(fields):
    unpacked = unpack_attr(pack_attr(fields))
    assert {name: value for name, value in unpacked.items() if value and name != "size"} == fields
    assert pack_attr(unpacked) == pack_attr(fields)


def test_older_and_newer_structures_are_read():
    packed = pack_attr(FIELDS)
    assert unpack_attr(packed[:64])["config1"] == 12
    assert unpack_attr(packed[:64])["config2"] == 0
    assert unpack_attr(packed.ljust(136, b"\0") + b"\xff" * 64) == unpack_attr(packed)


@pytest.mark.parametrize("fields", [{"precise_ip": 4}, {"config": 2**64}, {"type": -1}])
def test_a_value_that_does_not_fit_is_refused(fields):
    with pytest.raises(PmuError):
        pack_attr(fields)
