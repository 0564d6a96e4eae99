"""A loop of known length for valgrind. Run as a program, this module is the process that is counted."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from pytest_pmu.backends.allocator import allocator_check
from pytest_pmu.backends.checks import Check
from pytest_pmu.backends.valgrind import client
from pytest_pmu.backends.valgrind.callgrind.launch import ENVIRONMENT, Callgrind
from pytest_pmu.backends.valgrind.callgrind.store import take_dumps
from pytest_pmu.counters.known_work import INSTRUCTIONS_PER_TURN, loop_of
from pytest_pmu.errors import PmuError

_TURNS = 500_000
_WARM_UPS = 12


def checks() -> list[Check]:
    added = INSTRUCTIONS_PER_TURN * _TURNS
    return [
        Check("instructions", "a loop in machine code", added, lambda _: _count_added_turns(), 0.001, 0.001),
        allocator_check(),
    ]


def _count_added_turns() -> int:
    """How many instructions valgrind counts for `_TURNS` more turns of the loop."""
    with tempfile.TemporaryDirectory(prefix="pytest-pmu-") as name:
        folder = Path(name)
        command = [*Callgrind().command(folder), sys.executable, "-m", __name__]
        run = subprocess.run(command, env=os.environ | ENVIRONMENT, capture_output=True, text=True)
        if run.returncode:
            said = run.stderr + "".join(log.read_text(errors="replace") for log in folder.glob("log.*"))
            raise PmuError(f"valgrind could not run this Python. Try a newer valgrind.\n{said[-1000:]}")
        short, long = (take_dumps(folder, f"dump.*.{_WARM_UPS + n}").adjusted["Ir"] for n in (1, 2))
    return long - short


def _run_loops() -> None:
    loops = [loop_of(1000)] * (_WARM_UPS + 1) + [loop_of(1000 + _TURNS)]
    zero, dump = client.request(client.ZERO), client.request(client.DUMP)
    client.request(client.START)()
    for loop in loops:
        zero()
        loop()
        dump()


if __name__ == "__main__":
    _run_loops()
    os._exit(0)  # shutting down under instrumentation would take longer than all the rest
