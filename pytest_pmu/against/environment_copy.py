"""A copy of the Python environment, in which whatever pointed at the working tree points at the checkout.

Its packages are links to a lasting copy, so it costs little. An import hook would be simpler, but `python -I`
would escape it, and its own cost would count on one side only of a measured subprocess.
"""

import os
import re
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from pytest_pmu.against import environment
from pytest_pmu.against.copier import Copier
from pytest_pmu.against.relocation import Relocation, paths_replaced
from pytest_pmu.copying import copy_file, differs, is_real_folder, link, names_in, remove

_HOME = re.compile(r"(?<=^home = ).*", re.MULTILINE)
_LONGEST_SCRIPT = 64 * 1024


class EnvironmentCopier:
    def __init__(self, copier: Copier, relocation: Relocation, parts: Collection[Path]) -> None:
        """`parts` are as `environment.own_parts` gives them."""
        self._copier, self._relocation, self._parts = copier, relocation, parts
        self._executable = environment.interpreter().resolve()
        self._sites = environment.site_folders()
        self._scripts = [*environment.script_folders(), self._executable.parent]
        # Modules that lie directly in a site folder may differ between the sides, and so may their bytecode.
        self._caches = {site / "__pycache__" for site in self._sites}

    def stand_in(self, path: Path) -> Path | None:
        """The plain copy of a path in the environment. None if it is no part of that."""
        part = next((each for each in (path, *path.parents) if each in self._parts), None)
        return part and self._copier.copy_of(part) / path.relative_to(part)

    def create(self, original: Path, copy: Path, left_out: Collection[Path]) -> None:
        """Make the copy of a prefix, or put it right. The paths of `left_out` are left as they are there."""
        changing = [*self._sites, *self._scripts, *(path.parent for path in (*left_out, *self._parts))]
        real_folders = {each for folder in changing for each in (folder, *folder.parents)}
        self._fill(original, copy, real_folders, left_out)

    def _fill(self, original: Path, copy: Path, real_folders: set[Path], left_out: Collection[Path]) -> None:
        if not is_real_folder(copy):
            remove(copy)
            copy.mkdir(parents=True)
        names = names_in(copy) | (names_in(original) if original.is_dir() else set())
        names |= {path.name for path in real_folders if path.parent == original != path}
        for entry in (original / name for name in sorted(names) if original / name not in left_out):
            if entry in real_folders:
                self._fill(entry, copy / entry.name, real_folders, left_out)
            else:
                self._put(entry, copy / entry.name)

    def _put(self, entry: Path, target: Path) -> None:
        if entry in self._caches:
            if entry.is_dir() and not is_real_folder(target):
                remove(target)
                shutil.copytree(entry, target)
        elif entry == self._executable:  # outside a virtual environment, Python finds its prefix from it
            if target.is_symlink() or differs(entry, target):
                remove(target)
                copy_file(entry, target)
        elif text := self.moved_text(entry):
            if target.is_symlink() or not target.is_file() or target.read_bytes() != text:
                remove(target)
                target.write_bytes(text)
            shutil.copymode(entry, target)
        elif os.path.lexists(entry) and (stand_in := self.stand_in(entry)):
            link(target, self._moved_link(entry, target) or stand_in)
        else:
            remove(target)

    def _moved_link(self, entry: Path, target: Path) -> Path | None:
        """For such as lib64, python3, or a package that flit has linked."""
        if not entry.is_symlink():
            return None
        pointed_at = entry.parent / entry.readlink()
        moved = self._relocation.path(pointed_at)
        return None if moved in (str(pointed_at), str(target)) else Path(moved)

    def moved_text(self, entry: Path) -> bytes | None:
        """The new contents of a file that may name a place that has moved."""
        if entry.parent in self._scripts and entry.name.startswith("activate") and entry.is_file():
            return os.fsencode(paths_replaced(os.fsdecode(entry.read_bytes()), self._relocation.path))
        if entry.parent in self._scripts and entry.name != "pyvenv.cfg":
            return moved_script(entry, self._relocation)
        points_elsewhere = entry.parent in self._sites and environment.is_editable_hook(entry)
        if not (points_elsewhere or entry.name == "pyvenv.cfg"):
            return None
        text = os.fsdecode(entry.read_bytes())
        if entry.name == "pyvenv.cfg":  # its home matters if it includes the system's packages
            return os.fsencode(_HOME.sub(lambda home: self._relocation.path(home[0]), text))
        if entry.suffix == ".py":
            return os.fsencode(self._relocation.source(text))
        return os.fsencode("\n".join(self._pth_line(entry.parent, line) for line in text.split("\n")))

    def _pth_line(self, folder: Path, line: str) -> str:
        if line.startswith(("import ", "import\t")):
            return self._relocation.source(line)
        if line.startswith("#") or not line.strip():
            return line
        return self._relocation.path(folder / line.rstrip())


def moved_script(script: Path, relocation: Relocation) -> bytes | None:
    """The text of a script whose interpreter has moved."""
    with suppress(OSError):
        if script.is_file() and script.stat().st_size < _LONGEST_SCRIPT:
            text = os.fsdecode(script.read_bytes())
            if text.startswith("#!") and (moved := relocation.script(text)) != text:
                return os.fsencode(moved)
    return None
