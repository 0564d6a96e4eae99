"""Checksums of files and folders, which are equal wherever the contents are."""

import hashlib
import os
from base64 import urlsafe_b64encode
from collections.abc import Iterator
from pathlib import Path

from pytest_pmu.symbols import elf

_SKIPPED_FOLDERS = ("__pycache__", ".git")


def digest_of(*values: object) -> str:
    """Of values whose `repr` is the same in every process."""
    return hashlib.sha256(ascii(values).encode()).hexdigest()


def file_digest(file: str | Path) -> str:
    """In the form that a wheel's RECORD has. Empty for what is no readable file."""
    try:
        if not os.path.isfile(file):  # opening a pipe would block
            return ""
        with open(file, "rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").digest()
    except OSError:
        return ""
    return f"sha256={urlsafe_b64encode(digest).decode().rstrip('=')}"


def code_digest(file: Path) -> str:
    """As `file_digest`, but without the parts of a binary that differ from one build to the next."""
    if binary := elf.load(os.fspath(file)):
        return digest_of(*(hashlib.sha256(part).digest() for part in binary.code_and_data()))
    return file_digest(file)


def files_in(path: str, seen: set[str] | None = None) -> Iterator[str]:
    """The files at or below a path, in a fixed order and without bytecode. Links are followed."""
    if not os.path.isdir(path):
        yield path
        return
    seen = set() if seen is None else seen
    if os.path.islink(path):
        if (real := os.path.realpath(path)) in seen:
            return
        seen.add(real)
    try:
        entries = sorted(os.scandir(path), key=lambda entry: entry.name)
    except OSError:
        return
    for entry in entries:
        if entry.is_file(follow_symlinks=False):
            yield entry.path
        elif entry.name not in _SKIPPED_FOLDERS:
            yield from files_in(entry.path, seen)
