"""What a project's files ask of its dependencies, on this Python."""

import ast
import configparser
import json
import os
import platform
import re
import tomllib
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from pytest_pmu.against.pin_files import (
    Format,
    Purpose,
    format_of,
    is_pin_file,
    is_project_folder,
    purpose_of,
    read_text,
)

ADDRESS = "@"
"""It starts what is asked where that is no range of versions, but a commit, say."""
OR = "||"


class Pin(NamedTuple):
    name: str
    """In lower case, with "_" for each run of "-", "_" and "."."""
    asked: str
    """Version specifiers, or several sets of them joined by `OR`, or else an `ADDRESS`."""
    extras: str = ""
    file: str = ""
    """Relative to the repository."""
    other_project: str = ""
    """The folder of the file's project, if the pin counts only when the tests use that project's code."""


_Pins = Iterator[Pin]
_REPOSITORY = re.compile(r"//[^/]+/[^@?#]*?([\w.-]+?)(\.git)?([@?#]|$)")
_SETUP_KEYS = ("install_requires", "extras_require")
# Each leads to a list of requirements, or to a table by name. `*` stands for any group.
_TOML_KEYS = (
    *("project.dependencies", "project.optional-dependencies.*", "dependency-groups.*"),
    *("tool.poetry.dependencies", "tool.poetry.dev-dependencies", "tool.poetry.group.*.dependencies"),
    *("tool.uv.constraint-dependencies", "tool.uv.override-dependencies", "tool.uv.dev-dependencies"),
    *("tool.uv.sources", "tool.pdm.dev-dependencies.*", "packages", "dev-packages"),
)
# The keys of a dependency's table that give its commit or archive, and those that make it a folder.
_ORIGIN_KEYS = (
    *("source.git", "source.resolved_reference", "vcs.commit-id", "revision", "ref", "file"),
    *("git", "rev", "tag", "branch", "url"),
)
_FOLDER_KEYS = ("source.editable", "source.virtual", "source.directory", "directory", "editable", "develop")
_MALFORMED = (
    ValueError,
    TypeError,
    AttributeError,
    KeyError,
    SyntaxError,
    RecursionError,
    configparser.Error,
)


def pins_in(top: Path, files: Iterable[Path], root: Path) -> list[Pin]:
    """Those that bear on the tests of the project at `root`. All paths are relative to `top`."""
    own: list[Pin] = []
    others: dict[Pin, Path] = {}
    for file in sorted(set(files)):
        if (kind := format_of(file)) and purpose_of(os.path.relpath(file, root)) is not Purpose.OTHER_JOB:
            project = next((each for each in file.parents if is_project_folder(top / each)), root)
            pins = _read(top, file, kind)
            if root.is_relative_to(project):
                own += pins
            elif not (is_pin_file(file) and (top / project / ".git").exists()):  # a submodule's is its own
                others |= dict.fromkeys(pins, project)
    names = {pin.name for pin in own}
    for pin, project in others.items():
        if not names and project.is_relative_to(root):  # pytest's root only holds the real project
            own.append(pin)
        elif not (is_pin_file(Path(pin.file)) and pin.name in names):
            own.append(pin._replace(other_project=str(project)))
    return own


def _read(top: Path, file: Path, kind: Format) -> list[Pin]:
    with suppress(OSError, *_MALFORMED):
        pins = _READERS[kind](read_text(top / file))
        return sorted({pin._replace(name=_normalised(pin.name), file=str(file)) for pin in pins})
    return []


def _normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


def _applies(marker: object) -> bool:
    """In doubt it does. Which extras and groups were installed is not known."""
    if isinstance(marker, list | dict):  # uv has one for each resolution, and poetry one for each group
        return any(map(_applies, marker.values() if isinstance(marker, dict) else marker))
    with suppress(ValueError, KeyError):
        return bool(re.search("extra|dependency_groups", str(marker))) or Marker(str(marker)).evaluate()
    return True


def _specifiers(text: str) -> str:
    """Also from poetry's notation."""
    try:
        sets = (re.findall(r"([<>=!~^]*)\s*([\w.*+!-]+)", each) for each in re.split(r"\|+", text))
        return OR.join(str(SpecifierSet(",".join(_clause(*pair) for pair in each))) for each in sets)
    except ValueError:
        return ADDRESS + text


def _clause(operator: str, version: str) -> str:
    if version == "*":
        return ""
    if operator in ("^", "~"):
        parts = Version(version).release
        kept = 2 if operator == "~" else next((n for n, part in enumerate(parts, 1) if part), len(parts))
        return f">={version},=={'.'.join(map(str, parts[:kept]))}.*"
    if operator == "=":  # conda's
        return f"=={version.removesuffix('.*')}.*"
    return f"{operator or '=='}{version}"


def _in_requirements(text: str) -> _Pins:
    for line in re.sub(r"(?m)(^|[ \t])#.*", "", text).replace("\\\n", " ").splitlines():
        line = re.sub(r"--hash[=\s]+\S+|^\s*(-e|--editable)[=\s]*", "", line).strip()
        if re.match(r"[\w+.-]*[:/]|\.", line):
            yield from _in_address(line)
        elif match := re.match(r"(\w[\w.-]*)(.*)", line):
            try:
                wanted = Requirement(line)
            except ValueError:
                yield Pin(match[1], _specifiers(match[2]))
                continue
            if wanted.marker is None or _applies(wanted.marker):
                asked = ADDRESS + wanted.url if wanted.url else str(wanted.specifier)
                yield Pin(wanted.name, asked, ",".join(sorted(wanted.extras)))


def _in_address(address: str) -> _Pins:
    """An archive or a repository. A folder is the project's own code."""
    file = re.split(r"[?#;\s]", address)[0].rpartition("/")[2]
    if archive := re.fullmatch(r"(.+?)-\d.*\.(whl|zip|conda|tar\.\w+)", file):
        yield Pin(archive[1], ADDRESS + file)
    elif "://" in address and not address.startswith("file:"):
        named = re.search(r"egg=([\w.-]+)", address) or _REPOSITORY.search(address)
        if named:
            yield Pin(named[1], ADDRESS + address)


def _in_environment(text: str) -> _Pins:
    """Conda's environment.yml, whose list holds pip's as well."""
    for block in re.findall(r"(?m)^dependencies:.*((?:\n(?:[\s#-].*)?$)*)", text):
        for item in re.findall(r"""(?m)^\s*-\s+["']?(?:\S+::)?([^"'\n]*)""", block):
            yield from _in_requirements(item)


def _in_conda_lock(text: str) -> _Pins:
    for address in re.findall(r"(?m)^[\s-]*(?:conda|pypi|url): +(\S+)", text):
        yield from _in_address(address)


def _at(table: Any, *paths: str) -> Iterator[Any]:
    """The values that dotted paths lead to in nested tables."""

    def matches(step: str, key: str) -> bool:
        return step == key or (step == "*" and purpose_of(key) is not Purpose.OTHER_JOB)

    for path in paths:
        values = [table]
        for step in path.split("."):
            tables = [each for each in values if isinstance(each, dict)]
            values = [each[key] for each in tables for key in each if matches(step, key)]
        yield from values


def _in_entry(name: str, entry: Any) -> _Pins:
    """What a table by name or a lock file says of one distribution."""
    if isinstance(entry, list):
        yield from (pin for each in entry for pin in _in_entry(name, each))
    elif isinstance(entry, str):
        yield Pin(name, _specifiers(entry))
    elif all(map(_applies, _at(entry, "marker", "markers", "resolution-markers"))) and _is_for_this_python(
        entry
    ):
        if origin := list(_at(entry, *_ORIGIN_KEYS)):
            yield Pin(name, ADDRESS + str(origin))
        elif "version" in entry and not any(_at(entry, *_FOLDER_KEYS)):
            yield Pin(name, _specifiers(entry["version"]), ",".join(sorted(entry.get("extras", ()))))
        else:
            yield from _in_address(entry.get("path", ""))


def _is_for_this_python(entry: dict[str, Any]) -> bool:
    asked = _specifiers(entry.get("python", "*"))
    return asked.startswith(ADDRESS) or allows(asked, platform.python_version())


def allows(asked: str, version: str) -> bool:
    """No version shows that an `ADDRESS` was followed."""
    with suppress(ValueError):
        return any(SpecifierSet(each).contains(version, prereleases=True) for each in asked.split(OR))
    return False


def _in_toml_lock(text: str) -> _Pins:
    """It may have several versions of a distribution, of which one is installed."""
    versions: dict[str, set[str]] = {}
    for entries in _at(tomllib.loads(text), "package", "packages"):
        for pin in (pin for entry in entries for pin in _in_entry(entry["name"], entry)):
            versions.setdefault(pin.name, set()).add(pin.asked)
    return (Pin(name, OR.join(sorted(asked))) for name, asked in versions.items())


def _in_pipfile_lock(text: str) -> _Pins:
    for entries in _at({name: each for name, each in json.loads(text).items() if name != "_meta"}, "*"):
        for name, entry in entries.items():
            yield from _in_entry(name, entry)


def _in_toml(text: str) -> _Pins:
    document = tomllib.loads(text)
    own = set(map(_normalised, _at(document, "project.name")))  # one extra may ask for another
    for value in _at(document, *_TOML_KEYS):
        if isinstance(value, dict):
            pins = [pin for name, entry in value.items() for pin in _in_entry(name, entry)]
        else:
            pins = list(_in_requirements("\n".join(each for each in value if isinstance(each, str))))
        yield from (pin for pin in pins if _normalised(pin.name) not in own)


def _in_setup_cfg(text: str) -> _Pins:
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(text)
    yield from _in_requirements(parser.get("options", "install_requires", fallback=""))
    if parser.has_section("options.extras_require"):
        yield from _in_requirements("\n".join(_at(dict(parser["options.extras_require"]), "*")))


def _in_setup_py(text: str) -> _Pins:
    """The strings that are given to `setup`, directly or through a variable."""
    with warnings.catch_warnings(action="ignore"):
        nodes = list(ast.walk(ast.parse(text)))
    values = [node.value for node in nodes if isinstance(node, ast.keyword) and node.arg in _SETUP_KEYS]
    names = {node.id for value in values for node in ast.walk(value) if isinstance(node, ast.Name)}
    values += (
        node.value
        for node in nodes
        if isinstance(node, ast.Assign) and any(getattr(each, "id", None) in names for each in node.targets)
    )
    extras = {key for node in nodes if isinstance(node, ast.Dict) for key in node.keys}
    for value in values:
        for node in ast.walk(value):
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in extras:
                yield from _in_requirements(node.value)


_READERS: dict[Format, Callable[[str], _Pins]] = {
    **dict.fromkeys((Format.UV_LOCK, Format.POETRY_LOCK, Format.PDM_LOCK, Format.PYLOCK), _in_toml_lock),
    **dict.fromkeys((Format.PYPROJECT, Format.PIPFILE), _in_toml),
    Format.PIPFILE_LOCK: _in_pipfile_lock,
    Format.CONDA_LOCK: _in_conda_lock,
    Format.CONDA_ENVIRONMENT: _in_environment,
    Format.REQUIREMENTS: _in_requirements,
    Format.SETUP_CFG: _in_setup_cfg,
    Format.SETUP_PY: _in_setup_py,
}
