"""Running a whole program, and all that it starts, under callgrind."""

import errno
import platform
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from pytest_pmu.backends.protocol import ProcessContext
from pytest_pmu.backends.valgrind.callgrind.dump import Totals
from pytest_pmu.backends.valgrind.callgrind.store import ask_for_totals
from pytest_pmu.backends.valgrind.engine import Engine, check_status, command_environment
from pytest_pmu.unpatched import open, os, shutil, subprocess, tempfile, threading

# A fork would copy the counts so far, and an exec lose them. A libc without debug symbols has no `__spawni`.
_DUMP_BEFORE = ("fork", "vfork", "_Fork", "__spawni", "posix_spawn*", "execve")
# What valgrind's log says of an instruction that it lacks. On Arm, libraries try instructions and live on.
_UNKNOWN_INSTRUCTION = "Unrecognised instruction" if platform.machine() == "x86_64" else "(SIGILL)"


def run_under_callgrind(
    command_with: Callable[..., list[str]], context: ProcessContext, argv: Any, options: Mapping[str, Any]
) -> tuple[subprocess.CompletedProcess[Any], Totals | str]:
    """What `subprocess.run` gives, and the totals or the reason why there are none."""
    options = dict(options)
    words = _words(argv, options)
    check, timeout = options.pop("check", False), options.pop("timeout", None)
    options["env"] = command_environment(options.get("env"))
    with tempfile.TemporaryDirectory(dir=context.folder, ignore_cleanup_errors=True) as name:
        folder = Path(name)
        callgrind = command_with(
            folder,
            "--trace-children=yes",
            "--sigill-diagnostics=yes",
            *(f"--dump-before={function}" for function in _DUMP_BEFORE),
        )
        with _keeping_dumps(folder):
            pipe = subprocess.run(
                [*callgrind, "--", *words], timeout=timeout and timeout * Engine.slowdown, **options
            )
        totals = _totals(folder, context)
    completed = subprocess.CompletedProcess(argv, pipe.returncode, pipe.stdout, pipe.stderr)
    if check:
        check_status(completed, totals if isinstance(totals, str) else None)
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


def _totals(folder: Path, context: ProcessContext) -> Totals | str:
    for pid in (name.removeprefix("log.") for name in os.listdir(folder) if name.startswith("log.")):
        with open(folder / f"log.{pid}", errors="replace") as log:
            said = log.read().strip()
        if _UNKNOWN_INSTRUCTION in said:
            return (
                "a process of the command met an instruction that valgrind lacks, such as one of AVX-512, "
                "and got SIGILL. Build it for an older CPU, as with -march=x86-64-v3, or count it on a PMU."
            )
        last_dump = folder / f"dump.{pid}"
        if not os.path.exists(last_dump) or not os.path.getsize(last_dump):
            return (
                "a process of the command was killed, or outlived it, before valgrind could write its count. "
                f"Let the command wait for all that it starts.{said and ' valgrind said: '}{said[-500:]}"
            )
    return ask_for_totals(context, f"{folder.name}/dump.*")
