"""Running `--pmu-build`, and putting what it made where today's counterparts are."""

import os
import sysconfig
import venv
from collections.abc import Callable, Mapping
from pathlib import Path

from pytest_pmu.against import environment
from pytest_pmu.against.copying import complete
from pytest_pmu.against.installed import ProjectCode, distributions, import_places
from pytest_pmu.against.private_environment import PrivateEnvironment
from pytest_pmu.against.relocation import Relocation
from pytest_pmu.against.scratch import Scratch

_BORROWED = "pytest-pmu-borrowed.pth"


class Build(PrivateEnvironment):
    """A build in a virtual environment of its own that sees the user's packages, so `pip install` is safe."""

    def __init__(self, scratch: Scratch, relocation: Relocation) -> None:
        super().__init__(scratch, relocation)
        self._tools: set[Path] = set()
        self.unused: list[str] = []
        """The dependencies that it installed in other versions than today's, which both sides use."""

    def run(self, command: str, folder: Path, variables: Mapping[str, str], tick: Callable[[], None]) -> None:
        venv.create(self.prefix, symlinks=True)
        borrowed = "".join(f"{self._relocation.path(folder)}\n" for folder in environment.site_folders())
        (self.site / _BORROWED).write_bytes(os.fsencode(borrowed))
        self.borrow_scripts()
        self._tools = {*(self.prefix / "bin").iterdir()}
        self.run_shell("--pmu-build", command, folder, variables, tick)

    def programs(self) -> dict[str, Path]:
        """The programs that the build installed, by name."""
        found = (*self.prefix.glob("bin/*"), *self.dest.glob("bin/*"))
        return {
            program.name: program for program in found if program not in self._tools and program.is_file()
        }

    def place(self, code: ProjectCode, top: Path) -> dict[Path, Path | None]:
        """Complete the checkout's packages, and return what is to change in the site folders."""
        sites = environment.site_folders()
        main_site = next(iter(sites), Path(sysconfig.get_path("platlib")).resolve())
        todays = {each.name: each for site in reversed(sites) for each in distributions(site)}
        replaced: dict[Path, Path | None] = {}
        for folder in (self.site, self.dest):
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
                elif built.version != today.version:
                    self.unused.append(f"{built.name} {built.version} (yours is {today.version})")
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
                    complete(Path(self._relocation.path(place)), entry)
                installed = next((site for site in sites if (site / relative).exists()), None)
                if installed or not places:
                    replaced[(installed or main_site) / relative] = entry
        return replaced
