"""All that a worker is started from."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Surroundings:
    interpreter: tuple[str, ...]
    """The executable and its options."""
    arguments: tuple[str, ...]
    """pytest's."""
    directory: Path
    environment: Mapping[str, str]
    sys_path: tuple[str, ...]
    root: Path
    """The project's folder, where test ids start."""
    rootdir: Path
    temporary: Path | None
    """Each worker gets a folder in it for `tmp_path`."""


def interpreter_options() -> list[str]:
    """Those that change what code does. -E and -I are left out: they would undo the pinning."""
    switches = {"-O": sys.flags.optimize, "-B": sys.dont_write_bytecode, "-s": sys.flags.no_user_site}
    options = [switch for switch, times in switches.items() for _ in range(times)]
    options += (f"-W{warning}" for warning in sys.warnoptions)
    return options + [
        f"-X{name}" if value is True else f"-X{name}={value}" for name, value in sys._xoptions.items()
    ]
