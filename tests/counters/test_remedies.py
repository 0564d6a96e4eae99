"""Each remedy for a missing privilege, carried out on Debian's kernel."""

import json
import re
import subprocess
import sys

import pytest

from tests.guest.init import UNPRIVILEGED_ID
from tests.guest.privileges import paranoid

pytestmark = pytest.mark.needs("guest")

SYS_ADMIN, PERFMON = 21, 38
# Becomes an ordinary user who keeps the given capabilities, and prints why each case is not counted.
AS_A_USER = f"""
import ctypes, json, os, sys
from pytest_pmu import Counters

libc, kept = ctypes.CDLL(None), sum(1 << int(number) for number in sys.argv[2:])
PR_SET_KEEPCAPS, CAPABILITY_VERSION_3 = 8, 0x20080522
libc.prctl(PR_SET_KEEPCAPS, 1)
os.setgroups([])
os.setgid({UNPRIVILEGED_ID})
os.setuid({UNPRIVILEGED_ID})
low, high = kept % 2**32, kept >> 32
words = ctypes.c_uint32 * 6
assert libc.capset(words(CAPABILITY_VERSION_3), words(low, low, 0, high, high, 0)) == 0

reasons = []
for event, scope in json.loads(sys.argv[1]):
    with Counters(event, **scope) as counts:
        pass
    reasons.append(counts.reading(event).reason)
print(json.dumps(reasons))
"""
IN_USER_SPACE, IN_THE_KERNEL, WHOLE_CPU = (
    ("page-faults", {}),
    ("page-faults:k", {}),
    ("page-faults", {"cpus": [0]}),
)
ALL = (IN_USER_SPACE, IN_THE_KERNEL, WHOLE_CPU)


def reasons(cases, *capabilities):
    argv = [sys.executable, "-c", AS_A_USER, json.dumps(cases), *map(str, capabilities)]
    return json.loads(subprocess.run(argv, stdout=subprocess.PIPE, check=True).stdout)


def test_cap_perfmon_lifts_level_2():
    assert reasons(ALL, PERFMON) == [None] * 3


def test_only_cap_sys_admin_lifts_level_3():
    with paranoid(3):
        assert all("CAP_SYS_ADMIN" in reason for reason in reasons(ALL, PERFMON))
        assert reasons(ALL, SYS_ADMIN) == [None] * 3


@pytest.mark.parametrize(("case", "level"), [(IN_THE_KERNEL, 1), (WHOLE_CPU, 0)])
def test_the_level_that_a_reason_names_is_enough(case, level):
    assert f"kernel.perf_event_paranoid={level}" in reasons([case])[0]
    with paranoid(level):
        assert reasons([case]) == [None]


def test_the_command_for_tracefs_lets_a_group_count_tracepoints():
    with paranoid(1):
        (command,) = re.findall(r"`sudo (mount -o remount.*?)`", reasons([("syscalls", {})])[0])
        subprocess.run(command.replace("GROUP", str(UNPRIVILEGED_ID)).split(), check=True)
        try:
            assert reasons([("syscalls", {})]) == [None]
        finally:
            subprocess.run(["mount", "-o", "remount,mode=700,gid=0", "/sys/kernel/tracing"], check=True)
