"""Running a whole program, and all that it starts, under callgrind."""

import errno
import platform
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from pytest_pmu.backends.protocol import ProcessContext
from pytest_pmu.backends.valgrind.callgrind.dump import Totals
from pytest_pmu.backends.valgrind.callgrind.launch import Callgrind, ask_for_totals
from pytest_pmu.events.event import Pass
from pytest_pmu.model import Scope
from pytest_pmu.unpatched import environment_at_start, open, os, shutil, subprocess, tempfile, threading

# A fork would copy the counts so far, and an exec lose them. A libc without debug symbols has no `__spawni`.
_DUMP_BEFORE = ("fork", "vfork", "_Fork", "__spawni", "posix_spawn*", "execve")
# What valgrind's log says of an instruction that it lacks. On Arm, libraries try instructions and live on.
_UNKNOWN_INSTRUCTION = "Unrecognised instruction" if platform.machine() == "x86_64" else "(SIGILL)"


def run_under_callgrind(
    groups: Pass, scope: Scope, context: ProcessContext, argv: Any, options: Mapping[str, Any]
) -> tuple[subprocess.CompletedProcess[Any], Totals | str]:
    """What `subprocess.run` gives, and the totals or the reason why there are none."""
    options = dict(options)
    words = _words(argv, options)
    check, timeout = options.pop("check", False), options.pop("timeout", None)
    options["env"] = _environment(options.get("env"))
    with tempfile.TemporaryDirectory(dir=context.folder, ignore_cleanup_errors=True) as name:
        folder = Path(name)
        callgrind = Callgrind.of(groups, Scope()).command_with(
            folder,
            "--trace-children=yes",
            "--sigill-diagnostics=yes",
            *(f"--dump-before={function}" for function in _DUMP_BEFORE),
        )
        with _keeping_dumps(folder):
            pipe = subprocess.run(
                [*callgrind, "--", *words], timeout=timeout and timeout * Callgrind.slowdown, **options
            )
        totals = _totals(folder, scope, context)
    completed = subprocess.CompletedProcess(argv, pipe.returncode, pipe.stdout, pipe.stderr)
    if check and completed.returncode:
        error = subprocess.CalledProcessError(completed.returncode, argv, completed.stdout, completed.stderr)
        if isinstance(totals, str):
            error.add_note(f"It was not counted: {totals}")
        raise error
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


def _environment(given: Mapping[str, str] | None) -> Mapping[str, str] | None:
    """The command's, without what valgrind must not see and with what it needs. None inherits."""
    wanted = os.environ if given is None else given
    environment = {name: value for name, value in wanted.items() if name not in Callgrind.withheld}
    if tools := environment_at_start.get("VALGRIND_LIB"):
        environment["VALGRIND_LIB"] = tools
    return given if environment == wanted else environment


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
