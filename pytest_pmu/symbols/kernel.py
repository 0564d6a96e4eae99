"""The running kernel's functions."""

from bisect import bisect_right
from contextlib import suppress

from pytest_pmu.symbols.elf import build_id_in
from pytest_pmu.unpatched import open


def running_build_id() -> bytes:
    with suppress(OSError), open("/sys/kernel/notes", "rb") as notes:
        return build_id_in(notes.read(), "=")
    return b""


class KernelSymbols:
    """Looks up /proc/kallsyms. Its addresses have a fixed width, so its lines are searched unparsed."""

    def __init__(self) -> None:
        self._text = b""
        with suppress(OSError), open("/proc/kallsyms", "rb") as symbols:
            self._text = b"\n" + symbols.read()
        self._lines = sorted(self._text.split(b"\n"))
        self._width = self._lines[-1].find(b" ")

    def address_of(self, name: str) -> int:
        """A symbol's address; 0 if it is unknown, or if this user may not see the kernel's addresses."""
        end = self._text.find(b" %b\n" % name.encode("utf-8", "replace"))
        return int(self._text[self._text.rfind(b"\n", 0, end) :].split()[0], 16) if end > 0 else 0

    def function_at(self, address: int) -> str | None:
        index = bisect_right(self._lines, b"%0*x~" % (max(self._width, 1), address))
        fields = self._lines[index - 1].split() if 0 < index < len(self._lines) else []
        if len(fields) < 3 or fields[1] not in b"tTwW":
            return None
        return fields[2].decode("utf-8", "replace")
