"""Known work for both engines. Run as a program, this module is the process that is counted."""

import json
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from pytest_pmu.backends.allocator import allocator_check
from pytest_pmu.backends.checks import Check
from pytest_pmu.backends.valgrind import client
from pytest_pmu.backends.valgrind.callgrind.launch import Callgrind
from pytest_pmu.backends.valgrind.callgrind.store import take_dumps
from pytest_pmu.backends.valgrind.engine import Engine
from pytest_pmu.backends.valgrind.tool import layout_check
from pytest_pmu.backends.valgrind.tool.counting import Counted, RegionCounter
from pytest_pmu.backends.valgrind.tool.layout import find_layout
from pytest_pmu.counters.known_work import INSTRUCTIONS_PER_TURN, loop_of
from pytest_pmu.errors import PmuError
from pytest_pmu.model import Scope

_TURNS = 500_000
_WARM_UPS = 12


def checks(default: Engine) -> list[Check]:
    """The row "instructions" is that of the engine which a new recording gets."""
    loop = Check("instructions", "", INSTRUCTIONS_PER_TURN * _TURNS, None, 0.001, 0.001)
    callgrind = loop._replace(what="a loop in machine code, by callgrind", measure=lambda _: _by_callgrind())

    def refuse(_: object) -> int:
        raise PmuError(default.notes[0].text)

    if isinstance(default, Callgrind):
        return [callgrind, loop._replace(measure=refuse, name="the fast engine")]
    by_tool = cache(lambda: _by_tool(default))

    def lines_found(_: object) -> int:
        if (found := by_tool()[1]) < layout_check.PLACES:
            raise PmuError("they cannot be read from this Python, so culprits will name only functions.")
        return found

    return [
        loop._replace(what="a loop in machine code, by our tool", measure=lambda _: by_tool()[0]),
        Check("instructions", "lines with known work", layout_check.PLACES, lines_found, name="Python lines"),
        callgrind._replace(name="callgrind"),
        allocator_check(),
    ]


def _by_tool(engine: Engine) -> tuple[int, int]:
    with tempfile.TemporaryDirectory(prefix="pytest-pmu-") as folder:
        added, places = json.loads(_run_under(engine, Path(folder), folder))
    return added, places


def _by_callgrind() -> int:
    with tempfile.TemporaryDirectory(prefix="pytest-pmu-") as name:
        folder = Path(name)
        _run_under(Callgrind(), folder)
        short, long = (take_dumps(folder, f"dump.*.{_WARM_UPS + n}").adjusted["Ir"] for n in (1, 2))
    return long - short


def _run_under(engine: Engine, folder: Path, *arguments: str) -> str:
    command = [*engine.command(folder, folder), sys.executable, "-m", __name__, *arguments]
    run = subprocess.run(command, env={**os.environ, **engine.environment()}, capture_output=True, text=True)
    if run.returncode:
        said = run.stderr + "".join(log.read_text(errors="replace") for log in folder.glob("log.*"))
        raise PmuError(f"valgrind could not run this Python. Try a newer valgrind.\n{said[-1000:]}")
    return run.stdout.rstrip().rpartition("\n")[2]


def _run_loops(folder: Path | None) -> None:
    """The last is longer by `_TURNS`. The tool needs a folder, and callgrind's dumps are read outside."""
    loops = [loop_of(1000)] * (_WARM_UPS + 1) + [loop_of(1000 + _TURNS)]
    if folder is None:
        zero, dump = client.request(client.ZERO), client.request(client.DUMP)
        client.request(client.START)()
        for loop in loops:
            zero()
            loop()
            dump()
        return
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
    _run_loops(Path(sys.argv[1]) if sys.argv[1:] else None)
    os._exit(0)  # shutting down under instrumentation would take longer than all the rest
