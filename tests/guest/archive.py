"""Writing a folder as an initramfs. The kernel unpacks several such archives laid end to end."""

import os
import stat
from pathlib import Path


def _entry(out, name, mode=0, data=b"", owner=0, modified=0):
    name = os.fsencode(name) + b"\0"
    fields = (0, mode, owner, owner, 1, modified, len(data), 0, 0, 0, 0, len(name), 0)
    header = b"070701" + b"".join(b"%08X" % field for field in fields) + name
    for part in (header, data):
        out.write(part + bytes(-len(part) % 4))


def write_archive(folder, out, owner_of=lambda name: 0):
    """Everything is readable by every user, whatever the host's umask."""
    for path in sorted(Path(folder).rglob("*")):
        name = str(path.relative_to(folder))
        status = path.lstat()
        if path.is_symlink():
            data = os.fsencode(os.readlink(path))
        else:
            data = path.read_bytes() if path.is_file() else b""
        mode = stat.S_IFMT(status.st_mode) | (0o755 if status.st_mode & 0o100 else 0o644)
        _entry(out, name, mode, data, owner_of(name), int(status.st_mtime))
    _entry(out, "TRAILER!!!")
