"""Checksums of files, which are equal wherever the contents are."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from pytest_pmu.copying import is_compiled


def digest_of(*values: object) -> str:
    """Of values whose `repr` is the same in every process."""
    return hashlib.sha256(ascii(values).encode()).hexdigest()


def file_digest(file: str | Path) -> str:
    """Empty for what is no readable file."""
    if os.path.isfile(file):  # opening a pipe would block
        with suppress(OSError), open(file, "rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    return ""


def code_digest(file: Path) -> str:
    """As `file_digest`, but without the parts of a binary that differ from one build to the next."""
    if is_compiled(file):
        from pytest_pmu.symbols import elf

        if binary := elf.load(os.fspath(file)):
            return digest_of(*(hashlib.sha256(part).digest() for part in binary.code_and_data()))
    return file_digest(file)
