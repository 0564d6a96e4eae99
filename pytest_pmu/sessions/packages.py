"""The versions of the installed packages that a run used, which its session keeps beside the machine."""

import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote, urlparse

from pytest_pmu.model import Note, Outcome, Row, Session

KEY = "packages"
_VERSION = re.compile(rb"^Version: *(\S+)", re.MULTILINE)
_TOP_LEVEL = re.compile(rb"^\w+(?=/|\.)", re.MULTILINE)
_MOST_NAMED = 8


def packages_of(session: Session) -> dict[str, str]:
    """Empty for a session of an earlier release."""
    found = session.machine.get(KEY)
    return {name: each for name, each in found.items() if type(each) is str} if type(found) is dict else {}


def with_packages(session: Session, packages: Mapping[str, str]) -> Session:
    if not packages:
        return session
    return replace(session, machine={**session.machine, KEY: dict(sorted(packages.items()))})


def versions(
    import_path: Iterable[str], root: Path, modules: Collection[str] | None = None
) -> dict[str, str]:
    """Of the packages that provide these top-level modules, or of all. The project at `root` is left out."""
    found: dict[str, str] = {}
    for name, metadata in _installed(import_path):
        if name not in found:
            is_wanted = modules is None or name in modules or not _modules_of(metadata).isdisjoint(modules)
            found[name] = version_in(metadata) if is_wanted and not _is_built_from(metadata, root) else ""
    return {name: version for name, version in found.items() if version}


def changes_note(then: Mapping[str, str], now: Mapping[str, str]) -> Note | None:
    """A package that only one side imported is left out: the two runs may have selected other tests."""
    changed = sorted(name for name in then.keys() & now.keys() if then[name] != now[name])
    if not changed:
        return None
    named = ", ".join(f"{name} {then[name]} → {now[name]}" for name in changed[:_MOST_NAMED])
    more = f" and {len(changed) - _MOST_NAMED:,} more" if changed[_MOST_NAMED:] else ""
    return Note("packages-changed", f"packages changed since the baseline: {named}{more}")


def noted(rows: Iterable[Row], note: Note | None) -> tuple[Row, ...]:
    """The rows, with the note on those that fail."""
    return tuple(replace(row, notes=(*row.notes, note)) if note and row.fails else row for row in rows)


def naming_changed_packages(outcome: Outcome) -> Outcome:
    comparison = outcome.comparison
    if not (note := changes_note(packages_of(comparison.base), packages_of(comparison.new))):
        return outcome
    return replace(outcome, comparison=replace(comparison, rows=noted(comparison.rows, note)))


def _installed(import_path: Iterable[str]) -> Iterator[tuple[str, Path]]:
    for folder in import_path:
        with suppress(OSError, ValueError):
            for entry in sorted(os.listdir(folder or ".")):
                if entry.endswith((".dist-info", ".egg-info")):
                    name = entry.rpartition(".")[0].partition("-")[0]
                    yield re.sub(r"[_.]+", "_", name).lower(), Path(folder, entry)


def _read(metadata: Path, *names: str) -> bytes:
    for name in names:
        with suppress(OSError):
            return (metadata / name).read_bytes()
    return b""


def version_in(metadata: Path) -> str:
    """Of a .dist-info or .egg-info. Empty if it has none."""
    found = _VERSION.search(_read(metadata, "METADATA", "PKG-INFO", ""))
    return found[1].decode(errors="replace") if found else ""


def _modules_of(metadata: Path) -> set[str]:
    names = _read(metadata, "top_level.txt").split() or _TOP_LEVEL.findall(_read(metadata, "RECORD"))
    return set(map(os.fsdecode, set(names)))


def _is_built_from(metadata: Path, root: Path) -> bool:
    with suppress(ValueError, LookupError, TypeError):
        url = urlparse(json.loads(_read(metadata, "direct_url.json"))["url"])
        return url.scheme == "file" and root.is_relative_to(unquote(url.path))
    return root.is_relative_to(metadata.parent)
