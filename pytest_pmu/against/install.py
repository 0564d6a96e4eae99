"""Running `--pmu-install` or `--pmu-build` for one side, in an environment ahead of the user's."""

import json
import os
import shlex
import subprocess
import sys
import sysconfig
import venv
from collections.abc import Callable, Iterable, Mapping
from importlib.util import find_spec
from pathlib import Path

from pytest_pmu.against import environment
from pytest_pmu.against.environment_copy import moved_script
from pytest_pmu.against.installed import Distribution, distributions
from pytest_pmu.against.installers import AUTO, install_script, installing_into
from pytest_pmu.against.invocation import Command
from pytest_pmu.against.relocation import Relocation
from pytest_pmu.against.scratch import Scratch
from pytest_pmu.copying import complete, remove
from pytest_pmu.errors import PmuError

# Python reads path files in the order of their names, and what the command installs must come first.
_PATH_FILE = "~pytest-pmu.pth"
_PIP_SCRIPT = '#!/bin/sh\nexec "${0%/*}/python" -m pip "$@"\n'
_TEST_RUNNER = ("pytest", "pluggy")


class Installation:
    """A virtual environment in the scratch folder, so that no installer touches the user's."""

    def __init__(self, scratch: Scratch, relocation: Relocation) -> None:
        self._scratch, self._relocation = scratch, relocation
        self.dest = scratch.folder("build/dest")
        self.prefix = scratch.folder("build") / "environment"
        self.python = self.prefix / "bin" / "python"
        self.site = Path(sysconfig.get_path("platlib", "venv", {"platbase": self.prefix}))

    def run(
        self, command: Command, folder: Path, variables: Mapping[str, str], tick: Callable[[], None]
    ) -> None:
        """`tick` is called every few seconds while it runs."""
        venv.create(self.prefix, symlinks=True)
        installs = command.option == "--pmu-install"
        if installs:  # pip would take the user's packages for installed already
            self._add_pip()
            if command.text == AUTO:
                command = command._replace(text=install_script(folder, variables))
        else:
            self.borrow()
        interpreter = self.python.resolve()
        self._run_shell(command, folder, variables, tick)
        if self.python.resolve() != interpreter or not self.site.is_dir():
            raise PmuError(
                f"{command.option} replaced its environment with that of another Python than "
                f"{sys.executable}. Have it install into the active environment, or start pytest with that "
                "other Python."
            )
        if installs and not any(
            entry.name != _PATH_FILE for each in self.folders() for entry in each.iterdir()
        ):
            raise PmuError(
                f"--pmu-install installed nothing into its environment.\n$ {command.text}\n"
                "Use the plain `pip`, `python` or `uv`, with no environment named. "
                "For a build in place, give --pmu-build instead."
            )

    def _run_shell(
        self, command: Command, folder: Path, variables: Mapping[str, str], tick: Callable[[], None]
    ) -> None:
        variables = installing_into(self.prefix, variables) | {
            "UV_LINK_MODE": "copy",  # or its files would be hard links to the user's
            "PMU_BUILD_DEST": os.fspath(self.dest),
        }
        expanded = command.text.replace("{dest}", shlex.quote(os.fspath(self.dest)))
        status, output = self._scratch.run(expanded, folder, variables, tick)
        if status:
            raise PmuError(
                f"{command.option} failed with status {status}. It runs in a fresh checkout, which has "
                f"none of the files that git ignores.\n$ {command.text}\n{output}"
            )

    def _add_pip(self) -> None:
        self._write_path_file(self._pip())
        for name in ("pip", "pip3", f"pip{sysconfig.get_python_version()}"):
            (self.prefix / "bin" / name).write_text(_PIP_SCRIPT, encoding="ascii")
            (self.prefix / "bin" / name).chmod(0o755)

    def folders(self) -> list[Path]:
        """Where it installed packages."""
        return [self.site, self.dest]

    def distributions(self) -> list[Distribution]:
        return [each for folder in self.folders() for each in distributions(folder)]

    def is_project(self, distribution: Distribution) -> bool:
        """Whether it was built from a folder of the checkout."""
        source = distribution.source
        return source is not None and source.is_relative_to(self._scratch.path) and source.is_dir()

    def remove_test_runner(self) -> None:
        """The measuring processes must have the pytest and the pytest-pmu of the process that starts them."""
        for each in self.distributions():
            if each.name == "pytest_pmu" or (each.name in _TEST_RUNNER and not self.is_project(each)):
                for path in each.all_paths():
                    remove(path)

    def shadowed(self) -> set[Path]:
        """All that the user's environment has of the packages that are installed here."""
        names = {each.name for each in self.distributions()}
        theirs = (each for site in environment.site_folders() for each in distributions(site))
        return {path for each in theirs if each.name in names for path in each.all_paths()}

    def complete_sources(self, roots: Iterable[Path]) -> None:
        """pytest often puts the checkout first on `sys.path`, so its packages get what was built for them."""
        for each in filter(self.is_project, self.distributions()):
            for entry in each.entries():
                for place in (root / entry.relative_to(each.metadata.parent) for root in roots):
                    if place.exists():
                        complete(place, entry)

    def borrow(self) -> None:
        """From here on, the copy of the user's environment supplies what was not installed."""
        sites = map(self._relocation.path, environment.site_folders())
        self._write_path_file([self.dest, *(f"import site; site.addsitedir({each!a})" for each in sites)])
        here = Relocation(dict.fromkeys(environment.prefixes(), self.prefix))
        for script in (each for folder in environment.script_folders() for each in folder.iterdir()):
            target = self.prefix / "bin" / script.name
            if not os.path.lexists(target) and (text := moved_script(script, here)):
                target.write_bytes(text)
                target.chmod(0o755)

    def import_path(self, variables: Mapping[str, str]) -> list[str]:
        """The `sys.path` that its Python starts with."""
        asked = [os.fspath(self.python), "-P", "-c", "import json, sys; print('\\n' + json.dumps(sys.path))"]
        answer = subprocess.run(asked, env=variables, stdin=subprocess.DEVNULL, capture_output=True)
        if answer.returncode:
            cause = answer.stderr.decode(errors="replace").strip()
            raise PmuError(f"Python does not start in the environment that the command filled:\n{cause}")
        return list(json.loads(answer.stdout.splitlines()[-1]))

    def _write_path_file(self, lines: Iterable[str | Path]) -> None:
        (self.site / _PATH_FILE).write_bytes(b"".join(os.fsencode(line) + b"\n" for line in lines))

    def _pip(self) -> list[Path]:
        """Where to import pip from: the user's, or else the wheel that comes with Python."""
        if (spec := find_spec("pip")) and spec.origin:
            folder = self._scratch.folder("build/pip")
            (folder / "pip").symlink_to(self._relocation.path(Path(spec.origin).parent))
            return [folder]
        bundled = Path(sysconfig.get_path("stdlib"), "ensurepip", "_bundled")
        folders = (bundled, Path(sysconfig.get_config_var("WHEEL_PKG_DIR") or bundled))
        return [wheel for folder in folders for wheel in folder.glob("pip-*.whl")][:1]
