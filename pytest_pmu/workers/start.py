"""How pytest was started, and so how a worker is."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, cast

_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class Start:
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
    program: str = "pytest"
    """`sys.argv[0]`."""
    copies: Mapping[str, str] = field(default_factory=dict)
    """The user's folders for which the worker has a copy, each with its copy."""

    def copy_of(self, file: Path) -> str:
        real = file.parent.resolve() / file.name
        inside = [folder for folder in self.copies if real.is_relative_to(folder)]
        if not inside:
            return os.fspath(file)
        folder = max(inside, key=len)
        return os.path.join(self.copies[folder], real.relative_to(folder))

    def with_users_paths(self, value: _T) -> _T:
        """What a worker said, with the user's folders in the place of their copies in every string."""
        return cast(_T, self._mapped(value)) if self.copies else value

    def _mapped(self, value: Any) -> Any:
        if isinstance(value, str):
            for folder, copy in self.copies.items():
                if copy in value:
                    value = value.replace(copy, folder)
                if "../" in value and not self.directory.is_relative_to(copy):  # pytest shortens paths
                    value = value.replace(os.path.relpath(copy, self.directory) + "/", folder + "/")
            return value
        if isinstance(value, dict):
            return dict(map(self._mapped, value.items()))
        if isinstance(value, list | tuple):
            return getattr(value, "_make", type(value))(map(self._mapped, value))
        return value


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
