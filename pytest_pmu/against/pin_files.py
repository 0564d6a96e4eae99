"""Which files declare or pin a project's dependencies, and what each is for.

The action imports this before anything is installed, so it needs only the standard library.
"""

import json
import re
from enum import Enum, auto
from pathlib import Path


class Format(Enum):
    """The lock files come first, in the order in which one is chosen to install from."""

    UV_LOCK = r"uv\.lock"
    POETRY_LOCK = r"poetry\.lock"
    PDM_LOCK = r"pdm\.lock"
    PIPFILE_LOCK = r"Pipfile\.lock"
    PYLOCK = r"pylock(\.[^/]+)?\.toml"
    CONDA_LOCK = r"pixi\.lock|conda-lock\.ya?ml"
    CONDA_ENVIRONMENT = r"environment\.ya?ml"
    REQUIREMENTS = (
        r"[^/]*(requirements|constraints)[^/]*\.(txt|in|lock)|(requirements|constraints)/[^/]+\.(txt|in)"
    )
    PIPFILE = r"Pipfile"
    PYPROJECT = r"pyproject\.toml"
    SETUP_CFG = r"setup\.cfg"
    SETUP_PY = r"setup\.py"


class Purpose(Enum):
    MAIN = auto()
    PRODUCTION = auto()
    DEVELOPMENT = auto()
    TESTS = auto()
    OTHER_JOB = auto()
    """An environment that the tests do not run in, such as that of the docs."""
    UNKNOWN = auto()


_WORDS = {
    Purpose.MAIN: {"app", "base", "common", "core", "default", "main", "runtime"},
    Purpose.PRODUCTION: {"prod", "production"},
    Purpose.TESTS: {"test", "tests", "testing"},
    Purpose.DEVELOPMENT: {"dev", "devel", "develop", "development", "local"},
}
_OTHER_JOBS = {
    *("doc", "docs", "example", "examples", "lint", "style", "typing", "mypy", "release", "publish"),
    *("min", "minimum", "oldest", "lowest"),
}
_FORMAT_WORDS = {
    *("requirements", "constraints", "uv", "poetry", "pdm", "pipfile", "pylock"),
    *("", "txt", "in", "lock", "toml"),
}
_PATTERNS = {each: re.compile(rf"(.*/)?({each.value})") for each in Format}
_PACKAGING = (Format.PYPROJECT, Format.SETUP_CFG, Format.SETUP_PY)


def format_of(file: Path) -> Format | None:
    return next((each for each in Format if _PATTERNS[each].fullmatch(file.as_posix())), None)


def is_pin_file(file: Path) -> bool:
    """Whether it holds nothing but dependencies, as a requirements, constraints or lock file does."""
    return format_of(file) not in (None, *_PACKAGING)


def is_project_folder(folder: Path) -> bool:
    return any(format_of(Path(file.name)) in (*_PACKAGING, Format.PIPFILE) for file in folder.glob("*"))


def read_text(file: Path) -> str:
    data = file.read_bytes()
    text = data.decode(json.detect_encoding(data), "replace")  # PowerShell writes UTF-16
    return "\n".join(text.splitlines())


def purpose_of(name: str | Path) -> Purpose:
    """From the words in the name of a group or an extra, or in a file's path within its project."""
    words = set(re.split(r"[-_./]+", str(name).lower())) - _FORMAT_WORDS
    if words & _OTHER_JOBS:
        return Purpose.OTHER_JOB
    return next((purpose for purpose, own in _WORDS.items() if words <= own), Purpose.UNKNOWN)


def pin_files_in(folder: Path, wanted: Format) -> dict[Path, Purpose]:
    """Those of the project in this folder, relative to it."""
    places = ("", "requirements", *_WORDS[Purpose.TESTS]) if wanted is Format.REQUIREMENTS else ("",)
    files = (
        Path(place, each.name) for place in places for each in (folder / place).glob("*") if each.is_file()
    )
    return {file: purpose_of(file) for file in sorted(files) if format_of(file) is wanted}
