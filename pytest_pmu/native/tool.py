"""Building the valgrind tool of valgrind_tool/, against the valgrind that is on PATH."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pytest_pmu.native.build import SOURCES, Recipe, Unavailable, built

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_LOAD_ADDRESS = 0x58000000  # where valgrind's own tools lie, on both
_INSTALL = (
    "Install a C compiler and valgrind's headers and libraries "
    "(Debian: gcc libc6-dev valgrind; Fedora: gcc valgrind-devel valgrind-tools-devel)."
)


@dataclass(frozen=True, slots=True)
class Tool:
    valgrind: str
    program: Path

    def command(self) -> list[str]:
        """A tool is named from valgrind's own folder. $VALGRIND_LIB could move that, but is inherited."""
        name = str(self.program).removesuffix(f"-{_platform()}")
        return [self.valgrind, f"--tool={'../' * 24}{name.lstrip('/')}"]


@cache
def find_tool() -> Tool | str:
    """The tool, built if need be, or why it cannot be used here, with the remedy."""
    if (valgrind := shutil.which("valgrind")) is None:
        return f"valgrind is not installed. {_INSTALL}"
    try:
        return _tried(Tool(os.path.abspath(valgrind), built(recipe(Path(valgrind).resolve().parents[1]))))
    except Unavailable as error:
        return str(error)


def recipe(prefix: Path) -> Recipe:
    """For the valgrind that is installed in `prefix`."""
    platform = _platform()
    architecture = platform.partition("-")[0]
    core = f"libcoregrind-{platform}.a"
    found = [*prefix.glob(f"lib*/valgrind/{core}"), *prefix.glob(f"lib/*-linux-*/valgrind/{core}")]
    headers = prefix / "include" / "valgrind"
    if not found or not (headers / "pub_tool_tooliface.h").exists():
        raise Unavailable(f"the valgrind in {prefix} lacks the files that a tool is built with. {_INSTALL}")
    folder = found[0].parent
    libraries = (folder / core, folder / f"libvex-{platform}.a", *folder.glob(f"libgcc-sup-{platform}.a"))
    return Recipe(
        f"pmu-{platform}",
        tuple(sorted((SOURCES / "valgrind_tool").glob("*.c"))),
        (
            *("-O2", "-Wall", "-Wextra", "-isystem", str(headers)),
            *(f"-DVGA_{architecture}", "-DVGO_linux", f"-DVGP_{architecture}_linux"),
            f"-DVGPV_{architecture}_linux_vanilla",
            # A tool is a program at a fixed address, without the C library.
            *("-fno-stack-protector", "-fno-builtin", "-fno-strict-aliasing", "-fno-pie", "-no-pie"),
            *("-static", "-nodefaultlibs", "-nostartfiles", "-u", "_start"),
            f"-Wl,-Ttext-segment={_LOAD_ADDRESS:#x},--strip-debug",
        ),
        ("-Wl,--start-group", *map(str, libraries), "-lgcc", "-Wl,--end-group"),
        inputs=libraries,
        remedy=_INSTALL,
    )


def _platform() -> str:
    if (architecture := _ARCHITECTURES.get(os.uname().machine)) is None:
        raise Unavailable("the counting tool is written for x86-64 and aarch64.")
    return f"{architecture}-linux"


def _tried(tool: Tool) -> Tool | str:
    command = [*tool.command(), "--command-line-only=yes", "--version"]
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    if result.returncode == 0:
        return tool
    said = result.stderr.strip().partition("\n")[0] or f"status {result.returncode}"
    return f"valgrind could not start {tool.program} ({said}). Delete its folder to have it built anew."
