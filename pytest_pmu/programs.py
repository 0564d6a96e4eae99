"""Running a long program so that nothing of it outlives this process, however this process ends."""

import os
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

# Its input is the program's process group, and closes when we end, even by SIGKILL.
_KILL_AFTER_US = 'read -r group || exit; read -r _; kill -s KILL -- "-$group"'


@contextmanager
def running(argv: Sequence[str], *, grace: float, **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    """The options are `Popen`'s. Ctrl-C is passed on, and the program then has `grace` seconds to tidy up."""
    if os.name != "posix":
        with subprocess.Popen(argv, stdin=subprocess.DEVNULL, **options) as process:
            yield process
        return
    with (
        subprocess.Popen(
            ["/bin/sh", "-c", _KILL_AFTER_US],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ) as killer,
        subprocess.Popen(argv, stdin=subprocess.DEVNULL, start_new_session=True, **options) as process,
    ):
        assert killer.stdin
        try:
            killer.stdin.write(b"%d\n" % process.pid)
            yield process
        except KeyboardInterrupt:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGINT)  # a shell would wait for its command
                process.wait(grace)
            raise
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            killer.kill()
