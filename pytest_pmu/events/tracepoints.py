"""Finds tracepoints and their ids in tracefs."""

from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from pytest_pmu.events.sysfs import list_folder
from pytest_pmu.machine import read_value
from pytest_pmu.unpatched import os

_USUAL_MOUNTS = ("/sys/kernel/tracing", "/sys/kernel/debug/tracing")
UNREADABLE = (
    "tracepoints need a readable tracefs, and there is none. Mount it with "
    "`sudo mount -t tracefs none /sys/kernel/tracing`. Then run as root, or let your group read it with "
    "`sudo mount -o remount,mode=750,gid=GROUP /sys/kernel/tracing`"
)


class Tracepoints:
    @cached_property
    def folder(self) -> Path | None:
        """tracefs's events/, if this user may read it."""
        for mount in _mounts():
            if os.access(mount / "events", os.R_OK | os.X_OK):
                return mount / "events"
        return None

    def names(self, system: str = "*", event: str = "*") -> list[str]:
        """The "system:event" names that match two wildcard patterns, in any letter case."""
        if (folder := self.folder) is None:
            return []
        return [
            f"{found_system}:{found_event}"
            for found_system in list_folder(folder)
            if fnmatchcase(found_system.lower(), system.lower())
            for found_event in list_folder(folder / found_system)
            if fnmatchcase(found_event.lower(), event.lower())
            and os.path.exists(folder / found_system / found_event / "id")
        ]

    def number(self, name: str) -> int | None:
        text = self.folder and read_value(self.folder.joinpath(*name.split(":"), "id"))
        return int(text) if text and text.isdecimal() else None


def _mounts() -> list[Path]:
    mounted = (line.split() for line in (read_value(Path("/proc/mounts")) or "").splitlines())
    elsewhere = [words[1] for words in mounted if words[2:3] == ["tracefs"]]
    return [Path(mount) for mount in (*_USUAL_MOUNTS, *elsewhere)]
