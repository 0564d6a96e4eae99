"""Demangles C++ names with the system's C++ library, if there is one."""

from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

# The library recurses over a name, so a very long one is left as it is.
_MAX_LENGTH = 2048


@lru_cache(maxsize=1 << 14)
def demangled(name: str) -> str:
    if not name.startswith("_Z") or len(name) > _MAX_LENGTH or (functions := _c_functions()) is None:
        return name
    import ctypes

    demangle, free = functions
    text = demangle(name.encode(), None, None, None)
    try:
        return ctypes.string_at(text).decode("utf-8", "replace") if text else name
    finally:
        free(text)


@cache
def _c_functions() -> tuple[Any, Any] | None:
    import ctypes

    for library in ("libstdc++.so.6", "libc++abi.so.1"):
        with suppress(OSError, AttributeError):
            demangle, free = ctypes.CDLL(library)["__cxa_demangle"], ctypes.CDLL(None).free
            demangle.restype, free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
            return demangle, free
    return None
