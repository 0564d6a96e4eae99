"""What a test may need beyond Python, and why it is missing."""

import functools
import os
import shutil
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CORPUS = Path(os.environ.get("PMU_CORPUS") or ROOT.parent / "shared" / "corpus")
FREE_THREADED_PYTHON = os.environ.get("PMU_FREE_THREADED_PYTHON", "")
GUEST_FLAG = "pytest_pmu.guest"


def _program(name, package):
    return lambda: None if shutil.which(name) else f"needs {name} (Debian: {package})"


def _installer(name):
    return lambda: None if shutil.which(name) else f"needs {name} (.ci/environments installs it)"


def _library(name, package):
    def check():
        from ctypes.util import find_library

        return None if find_library(name) else f"needs lib{name} (Debian: {package})"

    return check


def _event(name):
    def check():
        if sys.platform != "linux":
            return "needs Linux"
        from pytest_pmu import Counters

        with Counters(name) as counts:
            pass
        reason = counts.reading(name).reason
        return reason and f"needs a kernel that counts {name}: {reason}"

    return check


def _allocator():
    if sys.platform != "linux":
        return "needs Linux"
    from pytest_pmu.native.allocator import find_allocator

    found = find_allocator()
    return f"needs the allocator: {found}" if isinstance(found, str) else None


def _guest():
    command_line = Path("/proc/cmdline")
    inside = command_line.exists() and GUEST_FLAG in command_line.read_text().split()
    return None if inside else "needs the emulated machine (python -m tests.guest)"


def _free_threaded():
    if shutil.which(FREE_THREADED_PYTHON):
        return None
    return "needs a free-threaded Python with the project installed (set PMU_FREE_THREADED_PYTHON)"


CHECKS = {
    "actionlint": lambda: None if shutil.which("actionlint") else "needs actionlint (from conda-forge)",
    "allocator": _allocator,
    "binutils": _program("as", "binutils"),
    "c++": _program("c++", "g++"),
    "breakpoints": _event("calls(getppid)"),
    "cc": _program("cc", "gcc"),
    "chromium": _program("chromium", "chromium"),
    "corpus": lambda: None if CORPUS.is_dir() else "needs the corpus of real files (set PMU_CORPUS)",
    "firefox": _program("firefox-esr", "firefox-esr"),
    "free-threaded": _free_threaded,
    "git": _program("git", "git"),
    "git-lfs": _program("git-lfs", "git-lfs"),
    "guest": _guest,
    "linux": lambda: None if sys.platform == "linux" else "needs Linux",
    "libpfm": _library("pfm", "libpfm4"),
    "perf": _program("perf", "linux-perf"),
    "perf_event": _event("page-faults"),
    **{tool: _installer(tool) for tool in ("pdm", "pipenv", "poetry")},
    "pmu": _event("instructions"),
    "pprof": _program("go", "golang-go"),
    "valgrind": _program("valgrind", "valgrind"),
    "zstd": _program("zstd", "zstd"),
}
# A PMU is the one thing that CI cannot install; the guest stands in for it.
INSTALLED_BY_CI = CHECKS.keys() - {"pmu", "guest"}


@functools.cache
def why_missing(thing):
    return CHECKS[thing]()
