"""Inside a worker under --pmu-against: keeping a test from running the working tree's programs.

A test may name one by its absolute path, and both sides would then run today's.
"""

import os
import re
import subprocess
from collections.abc import Callable
from typing import Any

from pytest_pmu import unpatched

_STARTERS = ("system", "execv", "execve", "posix_spawn", "posix_spawnp")


def redirect_programs(working_tree: str, checkout: str) -> None:
    """From here on, a path in the working tree that a command is given leads to the checkout."""
    path = re.compile(rf"""(?<![\w./-]){re.escape(working_tree)}(?:/[^\s"';&|:]*)?(?![\w./-])""")
    real = unpatched.os.path

    def in_checkout(found: re.Match[str]) -> str:
        # It may be a part of a URL, or lead to our own folder, if TMPDIR is in the working tree.
        if not real.lexists(found[0]) or len(real.commonpath([found[0], checkout])) > len(working_tree):
            return found[0]
        return checkout + found[0].removeprefix(working_tree)

    def moved(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(moved, value))
        if type(value) is dict:
            return dict(map(moved, value.items()))
        if isinstance(value, str | bytes | os.PathLike) and working_tree in os.fsdecode(value):
            return path.sub(in_checkout, os.fsdecode(value))
        return value

    def redirected(start: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *arguments, **options: start(*moved(arguments), **options)

    popen: Any
    for popen in (subprocess.Popen, unpatched.subprocess.Popen):  # `pmu.command` uses the second
        popen._execute_child = redirected(popen._execute_child)
    for name in _STARTERS:
        setattr(os, name, redirected(getattr(os, name)))
