"""The versions of the installed packages that a run used, which its session keeps beside the machine."""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import Distribution, PathDistribution
from pathlib import Path
from urllib.parse import unquote, urlparse

from pytest_pmu.model import Note, Outcome, Session

KEY = "packages"
_TOP_LEVEL = re.compile(r"^\w+(?=/|\.)", re.MULTILINE)
_MOST_NAMED = 8
# An interrupted install leaves metadata that is missing or incomplete.
_UNREADABLE = (OSError, ValueError, LookupError, TypeError, AttributeError)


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
    for package in Distribution.discover(path=list(import_path)):
        name, version = _name_and_version(package)
        if name and name not in found:
            is_wanted = modules is None or name in modules or not _modules_of(package).isdisjoint(modules)
            found[name] = version if is_wanted and not _is_built_from(package, root) else ""
    return {name: version for name, version in found.items() if version}


def changes_note(then: Mapping[str, str], now: Mapping[str, str]) -> Note | None:
    """A package that only one side imported is left out: the two runs may have selected other tests."""
    changed = sorted(name for name in then.keys() & now.keys() if then[name] != now[name])
    if not changed:
        return None
    named = ", ".join(f"{name} {then[name]} → {now[name]}" for name in changed[:_MOST_NAMED])
    more = f" and {len(changed) - _MOST_NAMED:,} more" if changed[_MOST_NAMED:] else ""
    return Note("packages-changed", f"packages changed since the baseline: {named}{more}")


def naming_changed_packages(outcome: Outcome) -> Outcome:
    comparison = outcome.comparison
    if not (note := changes_note(packages_of(comparison.base), packages_of(comparison.new))):
        return outcome
    rows = (replace(row, notes=(*row.notes, note)) if row.fails else row for row in comparison.rows)
    return replace(outcome, comparison=replace(comparison, rows=tuple(rows)))


def version_in(metadata: Path) -> str:
    """Of a .dist-info or .egg-info. Empty if it has none."""
    return _name_and_version(PathDistribution(metadata))[1]


def _name_and_version(package: Distribution) -> tuple[str, str]:
    with suppress(*_UNREADABLE):
        fields = dict(package.metadata.items())  # type: ignore[attr-defined]
        return re.sub(r"[-_.]+", "_", fields.get("Name", "")).lower(), fields.get("Version", "")
    return "", ""


def _modules_of(package: Distribution) -> set[str]:
    """Not from `package.files`, which takes seconds for a large environment."""
    with suppress(*_UNREADABLE):
        listed = (package.read_text("top_level.txt") or "").split()
        return set(listed or _TOP_LEVEL.findall(package.read_text("RECORD") or ""))
    return set()


def _is_built_from(package: Distribution, root: Path) -> bool:
    with suppress(*_UNREADABLE):
        url = urlparse(json.loads(package.read_text("direct_url.json") or "")["url"])
        return url.scheme == "file" and root.is_relative_to(unquote(url.path))
    return root.is_relative_to(str(package.locate_file("")))
