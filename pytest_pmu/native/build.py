"""Building C on first use, into a cache that all of a user's projects and processes share.

A result is moved into place whole, as the last step. So processes may build at the same time, and a build
that is killed leaves nothing that a later one would use.
"""

import hashlib
import os
import shutil
import stat
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pytest_pmu.errors import PmuError

SOURCES = Path(__file__).parent
_SHARED_TEMPORARY = Path("/tmp")  # not TMPDIR, which differs between the processes of one run
_COMPILERS = ("cc", "gcc", "clang")
_INSTALL = "Install a C compiler and the C library's headers (Debian: gcc libc6-dev; Fedora: gcc)."
_OTHER_CACHE = "Set XDG_CACHE_HOME to a folder in which you may write and run programs."


class Unavailable(PmuError):
    """Native code cannot be built or used here. The message says why, and what to install or do."""


@dataclass(frozen=True, slots=True)
class Recipe:
    """The command is: compiler, `flags`, `sources`, `libraries`. Any change to a field builds anew."""

    output: str
    sources: tuple[Path, ...]
    flags: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()
    # Files of other packages that the build reads. They must exist, and one that changes builds anew.
    inputs: tuple[Path, ...] = ()
    # Files to which the output's folder gets a symbolic link of the same name.
    links: tuple[Path, ...] = ()
    # What to do when an input or a header is missing.
    remedy: str = _INSTALL


def built(recipe: Recipe) -> Path:
    """The path of the output, built now unless the cache has it. Raises `Unavailable`."""
    compiler = find_compiler()
    output = cache_folder() / f"{recipe.output}-{_key(recipe, compiler)}" / recipe.output
    if os.access(output, os.X_OK) and all(os.path.lexists(output.with_name(f.name)) for f in recipe.links):
        return output
    try:
        output.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with tempfile.TemporaryDirectory(dir=output.parent, prefix=".", ignore_cleanup_errors=True) as name:
            draft = Path(name, recipe.output)
            _compile(recipe, compiler, draft)
            for target in recipe.links:
                Path(name, target.name).symlink_to(target)
                Path(name, target.name).replace(output.with_name(target.name))
            with draft.open("rb") as file:
                os.fsync(file.fileno())
            draft.replace(output)
    except OSError as error:
        raise Unavailable(f"cannot write to {cache_folder()}: {error.strerror}. {_OTHER_CACHE}") from error
    if not os.access(output, os.X_OK):
        raise Unavailable(f"programs in {cache_folder()} may not be run (mounted noexec?). {_OTHER_CACHE}")
    return output


def cache_folder() -> Path:
    chosen = os.environ.get("XDG_CACHE_HOME", "")
    if os.path.isabs(chosen):  # the XDG specification says to ignore a relative path
        return Path(chosen, "pytest-pmu", "native")
    usual = Path(os.path.expanduser("~/.cache"), "pytest-pmu", "native")
    if usual.is_absolute():
        nearest = next(folder for folder in (usual, *usual.parents) if os.path.exists(folder))
        if os.access(nearest, os.W_OK):
            return usual
    return _private_folder() / "native"


def _private_folder() -> Path:
    """For a user without a home to write to, as in many containers. Programs are run from it."""
    folder = _SHARED_TEMPORARY / f"pytest-pmu-cache-{os.geteuid()}"
    with suppress(OSError):
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
        if status.st_uid == os.geteuid() and status.st_mode == stat.S_IFDIR | 0o700:
            return folder
    raise Unavailable(f"this user has no folder of their own to keep a build in. {_OTHER_CACHE}")


def find_compiler() -> str:
    """$CC comes last: it is the project's choice, and may name a cross compiler or add a sanitizer."""
    for name in (*_COMPILERS, *os.environ.get("CC", "").split()[:1]):
        if found := shutil.which(name):
            return os.path.abspath(found)
    raise Unavailable(f"there is no C compiler on PATH. {_INSTALL}")


def _key(recipe: Recipe, compiler: str) -> str:
    """Our files count by their content, so that all installs of one version share a build."""
    folders = {SOURCES, *(source.parent for source in recipe.sources)}
    headers = sorted(header for folder in folders for header in folder.glob("*.h"))
    try:
        ours = [(file.name, file.read_bytes()) for file in (*recipe.sources, *headers)]
    except OSError as error:
        raise Unavailable(f"cannot read {error.filename}: {error.strerror}. Reinstall pytest-pmu.") from error
    try:
        theirs = [_identity(file) for file in (Path(compiler), *recipe.inputs)]
    except OSError as error:
        raise Unavailable(f"cannot read {error.filename}: {error.strerror}. {recipe.remedy}") from error
    # Machines may share a home folder.
    system = os.uname().machine, libc_version()
    facts = ours, theirs, system, recipe.flags, recipe.libraries, [str(link) for link in recipe.links]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def libc_version() -> str | None:
    """Such as "glibc 2.36"; None with another C library."""
    try:
        return os.confstr("CS_GNU_LIBC_VERSION")
    except (OSError, ValueError):
        return None


def _identity(file: Path) -> tuple[str, int, int]:
    status = file.stat()
    return os.path.realpath(file), status.st_size, status.st_mtime_ns


def _compile(recipe: Recipe, compiler: str, output: Path) -> None:
    command = [compiler, *recipe.flags, *map(str, recipe.sources), *recipe.libraries, "-o", str(output)]
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    try:
        result = subprocess.run(
            command,
            env=environment | {"LC_ALL": "C", "TMPDIR": str(output.parent)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise Unavailable(f"cannot run {compiler}: {error.strerror}. {_INSTALL}") from error
    if result.returncode or not output.is_file():
        lines = result.stderr.strip().splitlines() or [f"exit status {result.returncode}"]
        cause = next((line for line in lines if "error" in line or "ld:" in line), lines[-1])
        raise Unavailable(f"{compiler} could not build {recipe.output} ({cause[-300:]}). {recipe.remedy}")
