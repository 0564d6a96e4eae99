"""Test ids that are the same wherever pytest was started, and a check on what stands behind them."""

import os
import re
import zlib
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import pytest

from pytest_pmu.files import project_folder
from pytest_pmu.plugin import COLLECTED_NAMES
from pytest_pmu.redaction import DistinctNames, secrets_now

_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_GLANCE = 50
_NAMES = pytest.StashKey[DistinctNames]()


def project_root(config: pytest.Config) -> Path:
    """pytest's rootdir, except that without an ini file that follows the working folder."""
    return _anchor(config) or config.rootpath


def is_anchored(config: pytest.Config) -> bool:
    return _anchor(config) is not None


def _anchor(config: pytest.Config) -> Path | None:
    if config.inipath or config.getoption("rootdir", None):
        return config.rootpath
    return project_folder(config.rootpath)


def test_id(item: pytest.Item | pytest.Collector, root: Path) -> str:
    names = []
    for node in item.iter_parents():
        if isinstance(node, pytest.File | pytest.Directory | pytest.Session):
            break
        names.append(_name_of(node))
    return "::".join([_relative(item.path, root), *reversed(names)])


def _name_of(node: Any) -> str:
    """Without secrets. It stays the same for the whole run, and when a secret gets a new value."""
    if node.name.isidentifier():
        return str(node.name)
    if _NAMES not in node.parent.stash:
        secrets_now()  # importing the test's module may have set variables
        names = node.parent.stash[_NAMES] = DistinctNames()
        for name in node.parent.stash.get(COLLECTED_NAMES, ()):
            names.of(name)
    return str(node.parent.stash[_NAMES].of(node.name))


@lru_cache(maxsize=1024)
def _relative(path: Path, root: Path) -> str:
    parts = path.parts
    if "site-packages" in parts and not root.is_relative_to(Path(*parts[: parts.index("site-packages") + 1])):
        return "/".join(parts[parts.index("site-packages") + 1 :])  # --pyargs, from any environment
    try:
        return Path(os.path.relpath(path, root)).as_posix()
    except ValueError:  # another drive
        return path.as_posix()


def parameter_checksum(item: pytest.Item) -> str:
    """Equal for equal parameters in any process. It only glances at large ones. Empty without any."""
    callspec = getattr(item, "callspec", None)
    if callspec is None:
        return ""
    try:
        outline = _outline(callspec.params, 4)
    except Exception:  # a user's __repr__ or __iter__
        return ""
    return f"{zlib.crc32(outline.encode('utf-8', 'backslashreplace')):08x}"


def _outline(value: object, depth: int) -> str:
    if isinstance(value, str | bytes | bytearray):
        return f"{len(value)}{value[: 4 * _GLANCE]!r}{value[-4 * _GLANCE :]!r}"
    if depth and isinstance(value, set | frozenset):
        return str(
            sorted(_outline(each, depth - 1) for each in value) if len(value) <= _GLANCE else len(value)
        )
    if depth and isinstance(value, list | tuple | dict):
        members = islice(value.items() if isinstance(value, dict) else value, _GLANCE)
        return f"{len(value)}{[_outline(member, depth - 1) for member in members]}"
    if name := getattr(value, "__qualname__", None):
        return f"{name}{getattr(getattr(value, '__code__', None), 'co_firstlineno', '')}"
    if hasattr(value, "__dict__") or isinstance(value, list | tuple | dict | set | frozenset):
        return type(value).__name__ + (_outline(vars(value), depth - 1) if depth > 0 else "")
    return _ADDRESS.sub("", repr(value))[: 8 * _GLANCE]
