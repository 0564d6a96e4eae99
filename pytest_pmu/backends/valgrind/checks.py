"""Known work for our valgrind tool. Run as a program, this module is the process that is counted."""

import json
import os
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from subprocess import PIPE

from pytest_pmu.backends.allocator import allocator_check
from pytest_pmu.backends.checks import Check
from pytest_pmu.backends.valgrind.failures import explain_death
from pytest_pmu.backends.valgrind.tool import layout_check
from pytest_pmu.backends.valgrind.tool.counting import Counted, RegionCounter
from pytest_pmu.backends.valgrind.tool.launch import CountingTool
from pytest_pmu.backends.valgrind.tool.layout import find_layout
from pytest_pmu.counters.known_work import PER_TURN, loop_of
from pytest_pmu.errors import PmuError
from pytest_pmu.model import Scope
from pytest_pmu.programs import running

_TURNS = 500_000
_WARM_UPS = 12


def checks(launcher: Callable[[], CountingTool]) -> list[Check]:
    counted = cache(lambda: _count_under(launcher()))

    def lines_found(_: object) -> int:
        if (found := counted()[1]) < layout_check.PLACES:
            raise PmuError("they cannot be read from this Python, so culprits will name only functions.")
        return found

    per_turn, error = PER_TURN["instructions"]
    expected = per_turn * _TURNS
    return [
        Check("instructions", "a loop in machine code", expected, lambda _: counted()[0], error, error),
        Check("instructions", "lines with known work", layout_check.PLACES, lines_found, name="Python lines"),
        allocator_check(),
    ]


def _count_under(tool: CountingTool) -> tuple[int, int]:
    """What the longer loop added, and how many lines with known work were found."""
    with tempfile.TemporaryDirectory(prefix="pytest-pmu-") as name:
        folder = Path(name)
        command = [*tool.command(folder, folder), sys.executable, "-m", __name__, name]
        environment = {**os.environ, **tool.environment()}
        with running(command, grace=0, env=environment, stdout=PIPE, stderr=PIPE) as process:
            output, errors = (each.decode(errors="replace") for each in process.communicate())
        if process.returncode:
            # Status 1 is an exception here, which standard error shows.
            cause = explain_death(folder, process.pid, min(process.returncode, 0), errors)
            raise PmuError(
                f"valgrind could not run this Python. Try a newer valgrind.\n{errors[-1000:]}{cause}"
            )
    added, places = json.loads(output.splitlines()[-1])
    return added, places


def _run_loops(folder: Path) -> None:
    """The last is longer by `_TURNS`."""
    loops = [loop_of(1000)] * (_WARM_UPS + 1) + [loop_of(1000 + _TURNS)]
    counter = RegionCounter(Scope(), folder, profile=False)
    counts = []
    for loop in loops:
        counter.prepare()
        counter.begin()
        loop()
        counter.end()
        counted = counter.collect()
        counts.append(counted.counts["Ir"] if isinstance(counted, Counted) else 0)
    print(json.dumps([counts[-1] - counts[-2], layout_check.places_found(find_layout(), folder)]), flush=True)


if __name__ == "__main__":
    _run_loops(Path(sys.argv[1]))
    os._exit(0)  # shutting down under instrumentation would take longer than all the rest
