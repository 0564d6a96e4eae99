"""A virtual environment in the scratch folder, where the user's build or install command runs."""

import os
import shlex
import sysconfig
from collections.abc import Callable, Mapping
from pathlib import Path

from pytest_pmu.against import environment
from pytest_pmu.against.environment_copy import copy_script
from pytest_pmu.against.relocation import Relocation
from pytest_pmu.against.scratch import Scratch
from pytest_pmu.errors import PmuError

# Each would send an installer to the user's environment, or a compiler to the user's build folder.
_DESTINATIONS = (
    *("PIP_TARGET", "PIP_PREFIX", "PIP_USER", "PIP_PYTHON", "UV_PYTHON", "UV_SYSTEM_PYTHON"),
    *("UV_PROJECT_ENVIRONMENT", "CONDA_PREFIX", "CARGO_TARGET_DIR"),
)


class PrivateEnvironment:
    def __init__(self, scratch: Scratch, relocation: Relocation) -> None:
        self._scratch, self._relocation = scratch, relocation
        self.dest = scratch.folder("build/dest")
        self.prefix = scratch.folder("build") / "environment"
        self.python = self.prefix / "bin" / "python"
        self.site = Path(sysconfig.get_path("platlib", "venv", {"platbase": self.prefix}))

    def run_shell(
        self, option: str, command: str, folder: Path, variables: Mapping[str, str], tick: Callable[[], None]
    ) -> None:
        """`option` is the one that gave the command. `tick` is called every few seconds while it runs."""
        variables = {name: value for name, value in variables.items() if name not in _DESTINATIONS}
        variables |= {
            "PATH": f"{self.prefix / 'bin'}{os.pathsep}{variables.get('PATH', os.defpath)}",
            "VIRTUAL_ENV": os.fspath(self.prefix),
            "UV_PROJECT_ENVIRONMENT": os.fspath(self.prefix),
            "UV_PYTHON": os.fspath(self.python),  # or uv would follow a .python-version
            "UV_LINK_MODE": "copy",  # or its files would be hard links to the user's
            "PMU_BUILD_DEST": os.fspath(self.dest),
        }
        expanded = command.replace("{dest}", shlex.quote(os.fspath(self.dest)))
        status, output = self._scratch.run(
            ["/bin/sh", "-c", expanded], folder, variables, tick, interval=5, grace=2
        )
        if status:
            raise PmuError(
                f"{option} failed with status {status}. It runs in a fresh checkout, which has none of the "
                f"files that git ignores.\n$ {command}\n{output}"
            )

    def borrow_scripts(self) -> None:
        """Add the user's console scripts that are not here, made to start this environment's Python."""
        here = Relocation(dict.fromkeys(environment.prefixes(), self.prefix))
        for script in (each for folder in environment.script_folders() for each in folder.iterdir()):
            target = self.prefix / "bin" / script.name
            if not os.path.lexists(target):
                copy_script(script, target, here)
