"""Where the parts of the Python environment that runs pytest are."""

import os
import re
import shutil
import site
import subprocess
import sys
import sysconfig
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

# Other software is installed in these prefixes too, as it is in the user's base and home.
_SHARED = ("/", "/usr", "/usr/local", "/opt/homebrew", "/opt/local")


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


def shared_prefixes() -> list[Path]:
    shared = (*map(Path, _SHARED), user_base(), Path(os.path.realpath(os.path.expanduser("~"))))
    return [prefix for prefix in prefixes() if prefix in shared]


def own_parts() -> set[Path]:
    """What the environment consists of: each prefix, or Python's files and folders in a shared one."""
    shared = shared_prefixes()
    whole = set(prefixes()).difference(shared)
    if not shared:
        return whole
    base = dict.fromkeys(("base", "platbase"), sys.base_prefix)
    libraries = [sysconfig.get_path(name, vars=base) for name in ("stdlib", "platstdlib", "include")]
    found = {*whole, *_existing(libraries), *site_folders()}
    found.update(file for folder in script_folders() for file in folder.glob("python*"))
    found.update(file for prefix in shared for file in prefix.glob("lib*/libpython*"))
    found.update(_installed_beside_packages())
    within = {path for path in found if path in whole or any(map(path.is_relative_to, shared))}
    return {path for path in within if path in whole or within.isdisjoint(path.parents)}


def _installed_beside_packages() -> Iterator[Path]:
    """Such as programs, and data in share/."""
    for record in (each for folder in site_folders() for each in folder.glob("*.dist-info/RECORD")):
        with suppress(OSError):
            for name in re.findall(rb"^\.\./[^,]*", record.read_bytes(), re.MULTILINE):
                yield Path(os.path.normpath(record.parents[1] / os.fsdecode(name)))


def other_software(parts: Collection[Path], project: Collection[Path]) -> Callable[[Path], bool]:
    """Tells whether a path lies in a shared prefix, and in none of `parts` and the `project` folders."""
    shared, scripts = shared_prefixes(), script_folders()
    known = {*shared, *parts, *project}

    def is_other(path: Path) -> bool:
        innermost = next((each for each in (path, *path.parents) if each in known), None)
        return innermost in shared and path not in scripts

    return is_other


def is_editable_hook(entry: Path) -> bool:
    """Whether it is a path file, or a finder such as setuptools, hatchling, PDM or meson-python install."""
    is_finder = "editable" in entry.name or (entry.name[0] == "_" and entry.with_suffix(".pth").exists())
    return entry.is_file() and (
        entry.suffix in (".pth", ".egg-link") or (entry.suffix == ".py" and is_finder)
    )
