"""A copy of the Python environment, in which whatever pointed at the working tree points at the checkout.

It is made of links, so it costs little. An import hook would be simpler, but `python -I` would escape it, and
its own cost would count on one side only of a measured subprocess.
"""

import os
import re
import shutil
import site
import subprocess
import sys
import sysconfig
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from pytest_pmu.against.relocation import Relocation

_HOME = re.compile(r"(?<=^home = ).*", re.MULTILINE)
_LONGEST_SCRIPT = 64 * 1024


def site_folders() -> list[Path]:
    """The site-packages folders, with those of other environments below this one, as by `uv run --with`."""
    layered = (entry for entry in sys.path if os.path.basename(entry) == "site-packages")
    return _existing([*site.getsitepackages(), *filter(None, [user_base() and site.USER_SITE]), *layered])


def user_base() -> Path | None:
    used = site.ENABLE_USER_SITE and os.path.isdir(site.getusersitepackages())
    return Path(site.getuserbase()).resolve() if used else None


def script_folders() -> list[Path]:
    others = (prefix / "bin" for prefix in prefixes()[1:])
    return _existing([os.path.dirname(sys.executable), sysconfig.get_path("scripts"), *others])


def prefixes() -> list[Path]:
    """The prefixes that packages come from, the interpreter's own first."""
    found = _existing([sys.prefix, *site.PREFIXES, *filter(None, [user_base()])])
    for folder in site_folders():
        if not any(map(folder.is_relative_to, found)):
            found.append(folder.parents[2] if folder.match("lib*/python*/*") else folder)
    return found


def _existing(folders: Iterable[str | Path]) -> list[Path]:
    return list(dict.fromkeys(Path(folder).resolve() for folder in folders if os.path.isdir(folder)))


def interpreter() -> Path:
    """Python's path within its prefix, though it may have been started through a link from elsewhere."""
    named = Path(os.path.dirname(sys.executable)).resolve() / os.path.basename(sys.executable)
    return named if named.is_relative_to(prefixes()[0]) else named.resolve()


def path_without_shims() -> str | None:
    """A PATH for both sides, if `python` is a launcher such as pyenv's: it would lead to today's code."""
    launcher = shutil.which("python") or shutil.which("python3")
    if launcher and Path(launcher).parent.resolve() not in script_folders():
        with suppress(OSError, subprocess.SubprocessError):
            asked = [launcher, "-c", "import sys; print(sys.prefix)"]
            answer = subprocess.run(asked, stdin=subprocess.DEVNULL, capture_output=True, timeout=30).stdout
            if os.fsdecode(answer).strip() == sys.prefix:
                return os.pathsep.join([*map(os.fspath, script_folders()), *os.get_exec_path()])
    return None


class EnvironmentCopier:
    def __init__(self, relocation: Relocation, left_out: Collection[Path]) -> None:
        """`left_out` are the entries of the site folders that differ between the sides."""
        self._relocation = relocation
        self._left_out = left_out
        self._executable = interpreter().resolve()
        self._sites = site_folders()
        self._scripts = [*script_folders(), self._executable.parent]
        changing = [*self._sites, *self._scripts, *(path.parent for path in left_out)]
        self._real_folders = {each for folder in changing for each in (folder, *folder.parents)}
        # Modules that lie directly in a site folder may differ between the sides, and so may their bytecode.
        self._caches = {site / "__pycache__" for site in self._sites}

    def create(self, original: Path, copy: Path) -> None:
        copy.mkdir(parents=True, exist_ok=True)
        entries = {*(original.iterdir() if original.is_dir() else ())}
        entries |= {path for path in self._real_folders if path.parent == original != path}
        for entry in sorted(entries.difference(self._left_out)):
            target = copy / entry.name
            if entry in self._real_folders:
                self.create(entry, target)
            elif entry in self._caches:
                shutil.copytree(entry, target)
            elif entry == self._executable:  # outside a virtual environment, Python finds its prefix from it
                shutil.copy2(entry, target)
            elif text := self.moved_text(entry):
                target.write_bytes(text)
                shutil.copymode(entry, target)
            else:
                target.symlink_to(self._link_destination(entry, target))

    def _link_destination(self, entry: Path, target: Path) -> str | Path:
        if entry.is_symlink():  # such as lib64, python3, or a package that flit has linked
            pointed_at = entry.parent / entry.readlink()
            if (moved := self._relocation.path(pointed_at)) not in (str(pointed_at), str(target)):
                return moved
        return entry

    def moved_text(self, entry: Path) -> bytes | None:
        """The new contents of a file that may name a place that has moved."""
        if entry.parent in self._scripts and entry.name != "pyvenv.cfg":
            return moved_script(entry, self._relocation)
        points_elsewhere = entry.parent in self._sites and is_editable_hook(entry)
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


def copy_program(program: Path, target: Path, relocation: Relocation) -> None:
    """Write a script with its interpreter moved, and link anything else."""
    if text := moved_script(program, relocation):
        target.write_bytes(text)
        target.chmod(0o755)
    else:
        target.symlink_to(program)


def is_editable_hook(entry: Path) -> bool:
    """Whether it is a path file, or a finder such as setuptools, hatchling, PDM or meson-python install."""
    is_finder = "editable" in entry.name or (entry.name[0] == "_" and entry.with_suffix(".pth").exists())
    return entry.is_file() and (
        entry.suffix in (".pth", ".egg-link") or (entry.suffix == ".py" and is_finder)
    )
