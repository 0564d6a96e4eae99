"""Inside a worker under --pmu-against: keeping a test from running the working tree's programs.

A test may name one by its absolute path, and both sides would then run today's.
"""

import re
import subprocess
from typing import Any

from pytest_pmu import unpatched
from pytest_pmu.unpatched import os


def redirect_programs(working_tree: str, checkout: str) -> None:
    """From here on, a file of the working tree that a command names is taken from the checkout."""
    path = re.compile(rf"""(?<![\w./-]){re.escape(working_tree)}(?:/[^\s"';&|:]*)?(?![\w./-])""")

    def in_checkout(found: re.Match[str]) -> str:
        moved = checkout + found[0].removeprefix(working_tree)
        return moved if os.path.lexists(found[0]) else found[0]  # it may be a part of a URL

    def moved(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [moved(word) for word in value]
        if isinstance(value, str | os.PathLike) and working_tree in os.fsdecode(value):
            return path.sub(in_checkout, os.fsdecode(value))
        return value

    def redirect(popen: Any) -> None:
        start = popen._execute_child

        def start_moved(process: Any, args: Any, executable: Any, *others: Any) -> Any:
            return start(process, moved(args), moved(executable), *others)

        popen._execute_child = start_moved

    redirect(subprocess.Popen)
    redirect(unpatched.subprocess.Popen)  # that of `pmu.command`
