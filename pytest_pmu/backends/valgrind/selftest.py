"""Callgrind held against a loop whose length is known."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from pytest_pmu.backends.valgrind import client
from pytest_pmu.backends.valgrind.launch import ENVIRONMENT, Simulation
from pytest_pmu.backends.valgrind.store import DumpStore
from pytest_pmu.counters.known_work import INSTRUCTIONS_PER_TURN, loop_of
from pytest_pmu.errors import PmuError

_TURNS = 500_000
_WARM_UPS = 12


def count_known_loop() -> tuple[int, int]:
    """How many instructions a longer loop adds, and how many valgrind says that it adds."""
    with tempfile.TemporaryDirectory(prefix="pytest-pmu-") as name:
        folder = Path(name)
        command = [*Simulation().command(folder, "--instr-atstart=no"), sys.executable, "-m", __name__]
        run = subprocess.run(command, env=os.environ | ENVIRONMENT, capture_output=True, text=True)
        if run.returncode:
            said = run.stderr + "".join(log.read_text(errors="replace") for log in folder.glob("log.*"))
            raise PmuError(f"valgrind could not run this Python. Try a newer valgrind.\n{said[-1000:]}")
        store = DumpStore(folder)
        short, long = (store.take(folder, f"dump.*.{_WARM_UPS + n}").adjusted["Ir"] for n in (1, 2))
    return INSTRUCTIONS_PER_TURN * _TURNS, long - short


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
