"""A twin of the Python environment, in which whatever pointed at the working tree points at the checkout.

It is made of links, so it costs little. An import hook would be simpler, but `python -I` would escape it, and
its own cost would count on one side only of a measured subprocess.
"""

import os
import re
import shutil
import site
import sys
import sysconfig
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from pytest_pmu.against.relocation import Relocation

_HOME = re.compile(r"(?<=^home = ).*", re.MULTILINE)
_LONGEST_SCRIPT = 64 * 1024


def site_folders() -> list[Path]:
    """With those of other environments that this one is layered on, as by `uv run --with`."""
    layered = (entry for entry in sys.path if os.path.basename(entry) == "site-packages")
    return _existing([*site.getsitepackages(), *filter(None, [user_base() and site.USER_SITE]), *layered])


def user_base() -> Path | None:
    used = site.ENABLE_USER_SITE and os.path.isdir(site.getusersitepackages())
    return Path(site.getuserbase()).resolve() if used else None


def script_folders() -> list[Path]:
    others = (prefix / "bin" for prefix in prefixes()[1:])
    return _existing([os.path.dirname(sys.executable), sysconfig.get_path("scripts"), *others])


def prefixes() -> list[Path]:
    """Those that packages come from, the interpreter's own first."""
    found = _existing([sys.prefix, *site.PREFIXES, *filter(None, [user_base()])])
    for folder in site_folders():
        if not any(map(folder.is_relative_to, found)):
            found.append(folder.parents[2] if folder.match("lib*/python*/*") else folder)
    return found


def _existing(folders: Iterable[str | Path]) -> list[Path]:
    return list(dict.fromkeys(Path(folder).resolve() for folder in folders if os.path.isdir(folder)))


def interpreter() -> Path:
    """Within the prefix, though it may have been started through a link from elsewhere."""
    named = Path(os.path.dirname(sys.executable)).resolve() / os.path.basename(sys.executable)
    return named if named.is_relative_to(prefixes()[0]) else named.resolve()


class Mirror:
    def __init__(self, relocation: Relocation, replaced: Mapping[Path, Path | None]) -> None:
        """`replaced` gives what stands in for entries of the site and script folders; None hides one."""
        self._relocation = relocation
        self._replaced = replaced
        self._executable = interpreter().resolve()
        self._sites = site_folders()
        self._scripts = [*script_folders(), self._executable.parent]
        self._opened = _with_parents([*self._sites, *self._scripts, *(path.parent for path in replaced)])
        # Modules that lie directly in a site folder may differ between the sides, and so may their bytecode.
        self._caches = {site / "__pycache__" for site in self._sites}

    def create(self, original: Path, copy: Path) -> None:
        copy.mkdir(parents=True, exist_ok=True)
        entries = {*(original.iterdir() if original.is_dir() else ())}
        entries |= {path for path in (*self._replaced, *self._opened) if path.parent == original != path}
        for entry in entries:
            target = copy / entry.name
            if entry in self._replaced:
                if replacement := self._replaced[entry]:
                    target.symlink_to(replacement)
            elif entry in self._opened:
                self.create(entry, target)
            elif entry in self._caches:
                shutil.copytree(entry, target)
            elif not self._adapt(entry, target):
                self._link(entry, target)

    def _link(self, entry: Path, target: Path) -> None:
        if entry.is_symlink():  # such as lib64, python3, or a package that flit has linked
            pointed_at = entry.parent / entry.readlink()
            if (moved := self._relocation.path(pointed_at)) not in (str(pointed_at), str(target)):
                target.symlink_to(moved)
                return
        target.symlink_to(entry)

    def _adapt(self, entry: Path, target: Path) -> bool:
        """Write a copy, if the file names a place that has moved."""
        if entry == self._executable:
            shutil.copy2(
                entry, target
            )  # outside a virtual environment, Python looks for its prefix from here
            return True
        text = None
        if entry.name == "pyvenv.cfg":  # its home matters if it includes the system's packages
            text = os.fsencode(
                _HOME.sub(lambda home: self._relocation.path(home[0]), os.fsdecode(entry.read_bytes()))
            )
        elif entry.parent in self._sites:
            text = self._moved_pointer(entry)
        elif entry.parent in self._scripts:
            text = moved_script(entry, self._relocation)
        if text:
            target.write_bytes(text)
            shutil.copymode(entry, target)
        return bool(text)

    def _moved_pointer(self, entry: Path) -> bytes | None:
        is_finder = entry.suffix == ".py" and _is_finder(entry)
        if not (is_finder or entry.suffix in (".pth", ".egg-link")) or not entry.is_file():
            return None
        text = os.fsdecode(entry.read_bytes())
        if is_finder:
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


def _is_finder(module: Path) -> bool:
    """Editable installs by setuptools, hatchling, PDM, meson-python or scikit-build-core, old and new."""
    return "editable" in module.name or (module.name[0] == "_" and module.with_suffix(".pth").exists())


def _with_parents(folders: Collection[Path]) -> set[Path]:
    return {each for folder in folders for each in (folder, *folder.parents)}
