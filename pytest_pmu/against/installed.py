"""Copies of the project that are installed in the environment: today's code, whatever is checked out."""

import configparser
import json
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PathDistribution
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote, urlparse

from pytest_pmu.against.environment import is_editable_hook
from pytest_pmu.sessions.packages import version_in

_IMPORT_ROOTS = (".", "src", "lib", "python")
# Careless wheels install these too, so finding one says nothing.
_COMMON_NAMES = frozenset(
    {"test", "tests", "testing", "benchmarks", "docs", "examples", "scripts", "tools", "setup", "conftest"}
)


@dataclass(frozen=True, slots=True)
class Distribution:
    name: str
    metadata: Path
    source: Path | None
    """The local folder or file that it was installed from."""

    @property
    def version(self) -> str:
        return version_in(self.metadata) or "unknown"

    @property
    def release(self) -> str:
        """With the commit or the archive, since two of those may have one version."""
        with suppress(OSError, ValueError, LookupError, TypeError):
            origin = json.loads((self.metadata / "direct_url.json").read_bytes())
            if "vcs_info" in origin:
                return f"{self.version} ({origin['vcs_info']['commit_id'][:7]})"
            if "archive_info" in origin:
                return f"{self.version} ({Path(urlparse(origin['url']).path).name})"
        return self.version

    def all_paths(self) -> set[Path]:
        """Its entries, its metadata, and the files that make it editable."""
        files = PathDistribution(self.metadata).files or ()
        beside = (self.metadata.parent / file for file in files if len(file.parts) == 1)
        return {*self.entries(), self.metadata, *filter(is_editable_hook, beside)}

    def entries(self) -> set[Path]:
        """Its packages and modules. Of a namespace package, only its own part."""
        found = set()
        for file in PathDistribution(self.metadata).files or ():
            if file.parts[0] in ("..", "__pycache__", self.metadata.name):
                continue
            path = self.metadata.parent
            for part in file.parts:
                path /= part
                if not path.is_dir() or (path / "__init__.py").exists():
                    break
            if "__pycache__" not in path.parts and not is_editable_hook(path):
                found.add(path)
        return found


def distributions(folder: Path) -> Iterator[Distribution]:
    for metadata in (*folder.glob("*.dist-info"), *folder.glob("*.egg-info")):
        source = None
        with suppress(OSError, ValueError, LookupError, TypeError):
            url = urlparse(json.loads((metadata / "direct_url.json").read_bytes())["url"])
            source = Path(unquote(url.path)).resolve() if url.scheme == "file" else None
        yield Distribution(_normalised(metadata.stem.partition("-")[0]), metadata, source)


def module_name(entry: Path) -> str:
    return entry.name.partition(".")[0]


def import_places(entry: Path) -> list[Path]:
    """Where this process would import the package or module of that name from."""
    with suppress(ImportError, ValueError):
        if spec := find_spec(module_name(entry)):
            places = spec.submodule_search_locations or filter(None, [spec.origin])
            return [Path(place).resolve() for place in places]
    return []


class ProjectCode:
    def __init__(self, root: Path, top: Path) -> None:
        self._top = top
        self.import_roots = [folder / name for folder in dict.fromkeys((root, top)) for name in _IMPORT_ROOTS]
        self.name = _normalised(_declared_name(root))
        self.entries = {
            entry
            for folder in self.import_roots
            for entry in (*folder.glob("*.py"), *(each.parent for each in folder.glob("*/__init__.py")))
            if module_name(entry) not in _COMMON_NAMES and module_name(entry).isidentifier()
        }
        """Its top-level packages and modules, where they lie in one of the usual places."""

    def is_built_from(self, distribution: Distribution) -> bool:
        source = distribution.source
        local = source is not None and source.is_relative_to(self._top) and source.is_dir()
        return local or distribution.name == self.name

    def copies_in(self, site: Path) -> set[Path]:
        copies = {site / entry.name for entry in self.entries}
        for distribution in filter(self.is_built_from, distributions(site)):
            copies |= distribution.entries()
        return {
            copy
            for copy in copies
            if copy.exists() and not copy.is_symlink() and module_name(copy) not in ("pytest_pmu", "tests")
        }


def _declared_name(root: Path) -> str:
    with suppress(OSError, ValueError, LookupError, TypeError):
        document = tomllib.loads((root / "pyproject.toml").read_text(encoding="utf-8"))
        return str((document.get("project") or document["tool"]["poetry"])["name"])
    with suppress(ValueError, configparser.Error):
        parser = configparser.ConfigParser(interpolation=None)
        parser.read(root / "setup.cfg", encoding="utf-8")
        return parser.get("metadata", "name")
    return ""


def _normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()
