"""Cached bytecode, in the same state on both sides: compiling costs a measured import far more than 1%."""

import py_compile
import struct
import warnings
from contextlib import suppress
from importlib.util import MAGIC_NUMBER, cache_from_source
from pathlib import Path


def match_bytecode(today: Path, other: Path) -> None:
    """Have the other side's source file compiled if today's is, and otherwise not."""
    if other.suffix != ".py" or other.is_symlink():
        return
    cached = Path(cache_from_source(other))
    cached.unlink(missing_ok=True)
    if _is_cached(today if today.exists() else today.with_name("__init__.py")):
        with suppress(py_compile.PyCompileError, OSError), warnings.catch_warnings(action="ignore"):
            mode = py_compile.PycInvalidationMode.TIMESTAMP
            py_compile.compile(str(other), str(cached), doraise=True, invalidation_mode=mode)


def _is_cached(source: Path) -> bool:
    try:
        with open(cache_from_source(source), "rb") as cached:
            magic, by_hash, *stamp = struct.unpack("<4sIII", cached.read(16))
        status = source.stat()
    except (OSError, struct.error):
        return False
    fresh = by_hash or stamp == [int(status.st_mtime) & 0xFFFFFFFF, status.st_size & 0xFFFFFFFF]
    return bool(magic == MAGIC_NUMBER and fresh)
