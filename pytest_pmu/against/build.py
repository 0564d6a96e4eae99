"""Running `--pmu-build`, and putting what it made where today's counterparts are."""

import os
import shlex
import shutil
import sysconfig
import venv
from collections.abc import Callable, Mapping
from pathlib import Path

from pytest_pmu.against import environment
from pytest_pmu.against.installed import ProjectCode, distributions, import_places
from pytest_pmu.against.relocation import Relocation
from pytest_pmu.against.scratch import Scratch
from pytest_pmu.errors import PmuError

_BORROWED = "pytest-pmu-borrowed.pth"
# Each would send an installer to the user's environment, or a compiler to the user's build folder.
_DESTINATIONS = (
    *("PIP_TARGET", "PIP_PREFIX", "PIP_USER", "PIP_PYTHON", "UV_PYTHON", "UV_SYSTEM_PYTHON"),
    *("UV_PROJECT_ENVIRONMENT", "CONDA_PREFIX", "CARGO_TARGET_DIR"),
)


class Build:
    """A build in a virtual environment of its own that sees the user's packages, so `pip install` is safe."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._dest = scratch.folder("build/dest")
        self.prefix = scratch.folder("build") / "environment"
        self._site = Path(sysconfig.get_path("platlib", "venv", {"platbase": self.prefix}))
        self._tools: set[Path] = set()

    def run(self, command: str, folder: Path, variables: Mapping[str, str], tick: Callable[[], None]) -> None:
        """`tick` is called every few seconds while the command runs."""
        self._create_environment()
        variables = {name: value for name, value in variables.items() if name not in _DESTINATIONS}
        variables |= {
            "PATH": f"{self.prefix / 'bin'}{os.pathsep}{variables.get('PATH', os.defpath)}",
            "VIRTUAL_ENV": os.fspath(self.prefix),
            "PMU_BUILD_DEST": os.fspath(self._dest),
        }
        expanded = command.replace("{dest}", shlex.quote(os.fspath(self._dest)))
        status, output = self._scratch.run(
            ["/bin/sh", "-c", expanded], folder, variables, tick, interval=5, grace=2
        )
        if status:
            raise PmuError(
                f"--pmu-build failed with status {status}. It runs in a fresh checkout of the revision, "
                f"which has no ignored or untracked files.\n$ {command}\n{output}"
            )

    def _create_environment(self) -> None:
        venv.create(self.prefix, symlinks=True)
        borrowed = "".join(f"{folder}\n" for folder in environment.site_folders())
        (self._site / _BORROWED).write_bytes(os.fsencode(borrowed))
        here = Relocation(dict.fromkeys(environment.prefixes(), self.prefix))
        for script in (each for folder in environment.script_folders() for each in folder.iterdir()):
            target = self.prefix / "bin" / script.name
            if not os.path.lexists(target) and environment.moved_script(script, here):
                environment.copy_program(script, target, here)
        self._tools = {*(self.prefix / "bin").iterdir()}

    def programs(self) -> dict[str, Path]:
        """The programs that the build installed, by name."""
        found = (*self.prefix.glob("bin/*"), *self._dest.glob("bin/*"))
        return {
            program.name: program for program in found if program not in self._tools and program.is_file()
        }

    def place(self, code: ProjectCode, top: Path, relocation: Relocation) -> dict[Path, Path | None]:
        """Complete the checkout's packages, and return what is to change in the site folders."""
        sites = environment.site_folders()
        main_site = next(iter(sites), Path(sysconfig.get_path("platlib")).resolve())
        todays = {each.name: each for site in reversed(sites) for each in distributions(site)}
        replaced: dict[Path, Path | None] = {}
        for folder in (self._site, self._dest):
            entries = {
                entry for entry in folder.iterdir() if entry.name not in (_BORROWED, "bin", "__pycache__")
            }
            for built in distributions(folder):
                today = todays.get(built.name)
                own = built.entries()
                entries -= {folder / entry.relative_to(folder).parts[0] for entry in own} | {built.metadata}
                # A dependency that came along stays today's, so that only the project differs.
                if today is None or built.source or code.is_built_from(today):
                    entries |= {*own, built.metadata}
                    replaced |= {today.metadata: None} if today else {}
            for entry in entries:
                relative = entry.relative_to(folder)
                # Where the working tree has this package. There, paths and culprits match today's.
                roots = {
                    *code.import_roots,
                    *(each.parent for each in import_places(Path(relative.parts[0]))),
                }
                places = [root / relative for root in roots - {*sites} if root.is_relative_to(top)]
                places = [place for place in places if place.exists()]
                for place in places:
                    _complete(Path(relocation.path(place)), entry)
                installed = next((site for site in sites if (site / relative).exists()), None)
                if installed or not places:
                    replaced[(installed or main_site) / relative] = entry
        return replaced


def _complete(target: Path, built: Path) -> None:
    if built.name == "__pycache__" or target.is_symlink():
        return
    if built.is_dir():
        for entry in built.iterdir():
            _complete(target / entry.name, entry)
    elif not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(built, target)
