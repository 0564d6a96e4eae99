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
    program: str = "pytest"
    """`sys.argv[0]`."""


def interpreter_options() -> list[str]:
    """Those of this process, with -I as -E, -P and -s. Only -i and -R are left out."""
    flags = sys.flags
    switches = {
        "-b": flags.bytes_warning,
        "-B": sys.dont_write_bytecode,
        "-d": flags.debug,
        "-E": flags.ignore_environment,
        "-O": flags.optimize,
        "-P": flags.safe_path,
        "-q": flags.quiet,
        "-s": flags.no_user_site,
        "-S": flags.no_site,
        "-u": getattr(sys.__stdout__, "write_through", False),
        "-v": flags.verbose,
    }
    options = [switch for switch, times in switches.items() for _ in range(times)]
    options += (f"-W{warning}" for warning in sys.warnoptions)
    return options + [
        f"-X{name}" if value is True else f"-X{name}={value}" for name, value in sys._xoptions.items()
    ]
