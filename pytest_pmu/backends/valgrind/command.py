"""Running a whole program, and all that it starts, under callgrind."""

import errno
import os
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from pytest_pmu.backends.protocol import ProcessContext
from pytest_pmu.backends.valgrind.dump import Totals
from pytest_pmu.backends.valgrind.launch import Callgrind, ask_for_totals
from pytest_pmu.events.event import Pass
from pytest_pmu.model import Scope

# A fork would copy the counts so far, and an exec lose them.
_DUMP_BEFORE = ("fork", "vfork", "_Fork", "__spawni", "execve")


def run_under_callgrind(
    groups: Pass, scope: Scope, context: ProcessContext, argv: Any, options: Mapping[str, Any]
) -> tuple[subprocess.CompletedProcess[Any], Totals | str]:
    """What `subprocess.run` gives, and the totals or the reason why there are none."""
    options = dict(options)
    words = _words(argv, options)
    check, timeout = options.pop("check", False), options.pop("timeout", None)
    with tempfile.TemporaryDirectory(dir=context.folder, ignore_cleanup_errors=True) as name:
        folder = Path(name)
        callgrind = Callgrind.of(groups, Scope()).command_with(
            folder, "--trace-children=yes", *(f"--dump-before={function}" for function in _DUMP_BEFORE)
        )
        with _keeping_dumps(folder):
            pipe = subprocess.run(
                [*callgrind, "--", *words], timeout=timeout and timeout * Callgrind.slowdown, **options
            )
        totals = _totals(folder, scope, context)
    completed = subprocess.CompletedProcess(argv, pipe.returncode, pipe.stdout, pipe.stderr)
    if check:
        completed.check_returncode()
    return completed, totals


@contextmanager
def _keeping_dumps(folder: Path) -> Iterator[None]:
    """After an exec, callgrind numbers a process's dumps from 1 again, so each is moved out of its way.

    Valgrind takes ten times as long to start the new program as this waits.
    """
    done, numbers = threading.Event(), count()

    def keep() -> None:
        while not done.wait(0.01):
            for name in os.listdir(folder):
                if name.startswith("dump.") and name.count(".") == 2:
                    os.rename(folder / name, folder / f"{name}.{next(numbers)}")

    keeper = threading.Thread(target=keep)
    keeper.start()
    try:
        yield
    finally:
        done.set()
        keeper.join()


def _words(argv: Any, options: dict[str, Any]) -> list[str]:
    single = isinstance(argv, str | bytes | os.PathLike)
    words = [os.fsdecode(word) for word in ([argv] if single else argv)]
    program = options.pop("executable", None)
    if options.pop("shell", False):
        return [os.fsdecode(program or "/bin/sh"), "-c", *words]
    words[0] = os.fsdecode(program or words[0])
    # valgrind would turn a missing program into an exit status, where subprocess raises.
    place = os.path.join(os.fsdecode(options.get("cwd") or "."), words[0]) if os.sep in words[0] else words[0]
    found = shutil.which(place, path=os.pathsep.join(os.get_exec_path(options.get("env"))))
    if found is None:
        code = errno.EACCES if os.sep in place and os.path.exists(place) else errno.ENOENT
        raise OSError(code, os.strerror(code), words[0])
    return [os.path.abspath(found), *words[1:]]


def _totals(folder: Path, scope: Scope, context: ProcessContext) -> Totals | str:
    if not scope.threads or not scope.children:
        return "valgrind counts a command with all its threads and children. Remove threads= and children=."
    for log in folder.glob("log.*"):
        last_dump = folder / f"dump{log.suffix}"
        if not last_dump.exists() or not last_dump.stat().st_size:
            said = log.read_text(errors="replace").strip()[-500:]
            return (
                "a process of the command was killed, or outlived it, before valgrind could write its count. "
                f"Let the command wait for all that it starts.{said and ' valgrind said: '}{said}"
            )
    return ask_for_totals(context, f"{folder.name}/dump.*")
