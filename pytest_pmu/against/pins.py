"""The files in which a project declares or pins its dependencies."""

import ast
import configparser
import re
import tomllib
import warnings
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

_PIN_FILE = re.compile(
    r"(.*/)?("
    r"[^/]*(requirements|constraints)[^/]*\.(txt|in|lock)|(requirements|constraints)/[^/]+\.(txt|in)"
    r"|(uv|poetry|pdm|pixi|Pipfile)\.lock|Pipfile|pylock(\.[^/]+)?\.toml|(environment|conda-lock)\.ya?ml"
    r")"
)
_SETUP_KEYS = ("install_requires", "extras_require")
_PYPROJECT_KEYS = (
    *("project.dependencies", "project.optional-dependencies", "dependency-groups"),
    *("tool.poetry.dependencies", "tool.poetry.group", "tool.pdm.dev-dependencies", "tool.uv.sources"),
    *("tool.uv.constraint-dependencies", "tool.uv.override-dependencies", "tool.uv.dev-dependencies"),
)


def is_pin_file(file: Path) -> bool:
    """Whether it is a requirements, constraints or lock file. The path is relative to the repository."""
    return bool(_PIN_FILE.fullmatch(file.as_posix()))


def changed_pins(files: Iterable[Path], then: Path, now: Path) -> list[Path]:
    """Those of the files that ask for other dependencies in the folder `now` than in the folder `then`."""
    return sorted(file for file in set(files) if _dependencies(then, file) != _dependencies(now, file))


def _dependencies(top: Path, file: Path) -> list[Any]:
    """What a file says of dependencies, without its comments and its other settings."""
    read = _lines if is_pin_file(file) else _READERS.get(file.name)
    with suppress(OSError, ValueError, SyntaxError, RecursionError, configparser.Error):
        return read((top / file).read_text(encoding="utf-8-sig", errors="replace")) if read else []
    return []


def _lines(text: str) -> list[Any]:
    return [pin for line in text.splitlines() if (pin := re.sub(r"(^|\s)#.*", "", line).strip())]


def _in_pyproject(text: str) -> list[Any]:
    document, found = tomllib.loads(text), []
    for key in _PYPROJECT_KEYS:
        value: Any = document
        for name in key.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        found += [(key, value)] if value else []
    return found


def _in_setup_cfg(text: str) -> list[Any]:
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(text)
    extras = parser.items("options.extras_require") if parser.has_section("options.extras_require") else []
    return [*_lines(parser.get("options", "install_requires", fallback="")), *extras]


def _in_setup_py(text: str) -> list[Any]:
    with warnings.catch_warnings(action="ignore"):
        nodes = list(ast.walk(ast.parse(text)))
    values = [node.value for node in nodes if isinstance(node, ast.keyword) and node.arg in _SETUP_KEYS]
    names = {node.id for value in values for node in ast.walk(value) if isinstance(node, ast.Name)}
    values += (
        node.value
        for node in nodes
        if isinstance(node, ast.Assign) and any(getattr(each, "id", None) in names for each in node.targets)
    )
    return list(map(ast.dump, values))


_READERS = {"pyproject.toml": _in_pyproject, "setup.cfg": _in_setup_cfg, "setup.py": _in_setup_py}
