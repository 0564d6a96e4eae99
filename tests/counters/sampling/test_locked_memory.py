"""Many CPUs and a low locked-memory limit. The limit is the real kernel's; only the extra CPUs are not."""

import ctypes
import json
import os
import sys

import pytest

from tests.support.needs import ROOT

pytestmark = pytest.mark.needs("perf_event")

SCRIPT = """
    import json, os, signal
    from pytest_pmu.abi import syscall
    from pytest_pmu.abi.attr import pack_attr, unpack_attr
    from pytest_pmu.counters import tasks
    from pytest_pmu.counters.sampling import rings
    from tests.counters.sampling.sampling import Taken, fault, sampler_of

    real, real_open = tasks.online_cpus(), syscall.perf_event_open

    def open_with_idle_cpus(attr, pid=0, cpu=-1, group=-1):
        if cpu > max(real):
            attr, cpu = pack_attr(unpack_attr(attr) | {"config": 9, "mmap": 0, "mmap2": 0}), real[0]
        return real_open(attr, pid, cpu, group)

    syscall.perf_event_open = open_with_idle_cpus
    tasks.online_cpus = lambda: real + [max(real) + n + 1 for n in range(7 * len(real))]
    rings._ALL_RINGS_SIZE = 1 << 40
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    with sampler_of("page-faults/period=1/") as sampling:
        os.kill(sampling._rings.helper_pid, signal.SIGSTOP)  # as on a machine too busy to run it
        try:
            sampling.start()
            fault(10_000)
            sampling.stop()
        finally:
            os.kill(sampling._rings.helper_pid, signal.SIGCONT)
        taken = Taken(*sampling.finish(), sampling.notes)
    open("perf.data", "wb").write(taken.perf_data)
    print(json.dumps([taken.capture.samples, taken.capture.lost, taken.notes]))
"""


def low_limit():
    import resource

    pr_capbset_drop, cap_ipc_lock = 24, 14
    ctypes.CDLL(None).prctl(pr_capbset_drop, cap_ipc_lock, 0, 0, 0)  # or the limit would not bind root
    limit = min(os.cpu_count() * 128 << 10, resource.getrlimit(resource.RLIMIT_MEMLOCK)[1] % 2**63)
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (limit, limit))
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)


def test_buffers_shrink_and_lost_samples_are_counted_and_shown(project):
    with open("/proc/sys/kernel/perf_event_paranoid") as setting:
        if int(setting.read()) < 0:
            pytest.skip("needs a kernel that limits locked memory (perf_event_paranoid from 0)")
    project.write("run.py", SCRIPT)
    project.env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), project.env.get("PYTHONPATH")]))
    samples, lost, notes = json.loads(
        project.run(sys.executable, "run.py", preexec_fn=low_limit).expect(0).out
    )
    assert "small-buffers" in dict(notes)
    assert 0 < samples < 5000
    assert samples + lost == pytest.approx(10_000, abs=100)
    project.command("capture", "stats", "perf.data").expect(0).says(f"lost {lost:,}")
    project.command("capture", "top", "perf.data").expect(0).says(f"{lost:,} samples were lost")
