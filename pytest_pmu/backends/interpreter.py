"""The interpreter, its settings and its libc, as conditions of counts."""

import platform
from collections.abc import Container

from pytest_pmu.unpatched import environment_at_start, os, sys

FREE_THREADED = "t" in getattr(sys, "abiflags", "")

# Environment variables, each with the -X option that does the same, if any. These change which code runs.
_CHANGE_BYTECODES = {
    "PYTHONDEVMODE": "dev",
    "PYTHONASYNCIODEBUG": None,
    "PYTHON_CONTEXT_AWARE_WARNINGS": "context_aware_warnings",
    "PYTHON_THREAD_INHERIT_CONTEXT": "thread_inherit_context",
    "PYTHON_LAZY_IMPORTS": "lazy_imports",
}
# These change what it costs.
_CHANGE_INSTRUCTIONS = {
    "PYTHON_GIL": "gil",
    "PYTHON_TLBC": "tlbc",
    "PYTHONTRACEMALLOC": "tracemalloc",
    "PYTHONPERFSUPPORT": "perf",
    "PYTHON_PERF_JIT_SUPPORT": "perf_jit",
    **dict.fromkeys(("PYTHON_JIT", "PYTHONMALLOC", "LD_PRELOAD", "LD_AUDIT", "LD_BIND_NOT")),
    **dict.fromkeys(("MALLOC_PERTURB_", "MALLOC_CHECK_", "MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_")),
    **dict.fromkeys(("NPY_DISABLE_CPU_FEATURES", "OPENBLAS_CORETYPE")),
}


def python_conditions(*, with_compiler: bool) -> dict[str, str]:
    build = f"{platform.python_implementation()} {platform.python_version()}{sys.flags.optimize * ' -O'}"
    if with_compiler:
        build += f" ({' '.join(platform.python_build())}, {platform.python_compiler()})"
    return {"Python build": build}


def libc() -> str:
    try:
        version = os.confstr("CS_GNU_LIBC_VERSION") or "unknown"
    except (AttributeError, ValueError, OSError):
        version = "not glibc"
    tunables = environment_at_start.get("GLIBC_TUNABLES")
    return f"{version} with {tunables}" if tunables else version


def bytecode_settings() -> str:
    """The variables and -X options of this process that change a count of bytecodes."""
    return _given(_CHANGE_BYTECODES)


def native_settings(pinned: Container[str] = ()) -> str:
    """The same for a count of instructions, without the variables that the back end sets."""
    settings = _CHANGE_BYTECODES | _CHANGE_INSTRUCTIONS
    return _given({name: option for name, option in settings.items() if name not in pinned})


def _given(settings: dict[str, str | None]) -> str:
    found = []
    for name, option in settings.items():
        value = environment_at_start.get(name, "")
        if option and option in sys._xoptions:
            value = "1" if sys._xoptions[option] is True else sys._xoptions[option]
        if name.startswith("LD_"):  # a library's folder changes no count, and valgrind and we add our own
            libraries = map(os.path.basename, value.replace(":", " ").split())
            value = ":".join(
                each for each in libraries if not each.startswith(("vgpreload_", "libpytest_pmu_"))
            )
        if value:
            found.append(f"{name}={value}")
    return " ".join(found) or "the defaults"
