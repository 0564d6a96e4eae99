"""C++ names as people write them, where the system has a C++ library to ask."""

from collections.abc import Callable
from functools import cache, lru_cache

# The library recurses over a name, so a very long one is left as it is.
_MAX_LENGTH = 2048


@lru_cache(maxsize=1 << 14)
def demangled(name: str) -> str:
    if not name.startswith("_Z") or len(name) > _MAX_LENGTH or (demangle := _demangler()) is None:
        return name
    return demangle(name) or name


@cache
def _demangler() -> Callable[[str], str | None] | None:
    import ctypes

    for library in ("libstdc++.so.6", "libc++abi.so.1"):
        try:
            loaded = ctypes.CDLL(library)
            call, free = loaded["__cxa_demangle"], ctypes.CDLL(None).free
            break
        except (OSError, AttributeError):
            continue
    else:
        return None
    call.restype = ctypes.c_void_p
    free.argtypes = [ctypes.c_void_p]

    def demangle(name: str) -> str | None:
        text = call(name.encode(), None, None, None)
        try:
            return ctypes.string_at(text).decode("utf-8", "replace") if text else None
        finally:
            free(text)

    return demangle
