"""The files in which a project declares or pins its dependencies."""

import ast
import configparser
import json
import re
import tomllib
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

_Pins = Iterator[tuple[str, str]]
"""A distribution's name, and what is asked of it."""

_PIN_FILE = re.compile(
    r"(.*/)?("
    r"[^/]*(requirements|constraints)[^/]*\.(txt|in|lock)|(requirements|constraints)/[^/]+\.(txt|in)"
    r"|(uv|poetry|pdm|pixi|Pipfile)\.lock|Pipfile|pylock(\.[^/]+)?\.toml|(environment|conda-lock)\.ya?ml"
    r")"
)
_REPOSITORY = re.compile(r"//[^/]+/[^@?#]*?([\w.-]+?)(\.git)?([@?#]|$)")
_SETUP_KEYS = ("install_requires", "extras_require")
# Each leads to a list of requirements, or to a table by name. `*` stands for any key.
_TOML_KEYS = (
    *("project.dependencies", "project.optional-dependencies.*", "dependency-groups.*"),
    *("tool.poetry.dependencies", "tool.poetry.dev-dependencies", "tool.poetry.group.*.dependencies"),
    *("tool.uv.constraint-dependencies", "tool.uv.override-dependencies", "tool.uv.dev-dependencies"),
    *("tool.uv.sources", "tool.pdm.dev-dependencies.*", "packages", "dev-packages"),
)
# The keys of an entry in a lock file that give its commit or archive, and those that make it a folder.
_ORIGIN_KEYS = ("source.git", "source.resolved_reference", "vcs.commit-id", "revision", "ref", "file")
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


def is_pin_file(file: Path) -> bool:
    """Whether it is a requirements, constraints or lock file. The path is relative to the repository."""
    return bool(_PIN_FILE.fullmatch(file.as_posix()))


def changed_pins(files: Iterable[Path], then: Path, now: Path) -> dict[str, Path]:
    """The distributions that are asked for differently in `now` and `then`, each with a file that shows it.

    Their names are in lower case, with "_" for each run of "-", "_" and ".".
    """
    changed: dict[str, Path] = {}
    for file in sorted(set(files)):
        for name, _ in sorted(_pins(then, file) ^ _pins(now, file)):
            changed.setdefault(name, file)
    return changed


def _pins(top: Path, file: Path) -> set[tuple[str, str]]:
    read = _READERS.get(re.sub(r"^pylock\..*toml$", "pylock.toml", file.name).replace(".yaml", ".yml"))
    if read is None and is_pin_file(file):
        read = _in_requirements
    if read is not None:
        with suppress(OSError, *_MALFORMED):
            data = (top / file).read_bytes()
            text = data.decode(json.detect_encoding(data), "replace")  # PowerShell writes UTF-16
            return {(_normalised(name), asked) for name, asked in read("\n".join(text.splitlines()))}
    return set()


def _normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


def _in_requirements(text: str) -> _Pins:
    for line in re.sub(r"(?m)(^|[ \t])#.*", "", text).replace("\\\n", " ").splitlines():
        line = re.sub(r"--hash[=\s]+\S+|^\s*(-e|--editable)[=\s]*", "", line).strip()
        if re.match(r"[\w+.-]*[:/]|\.", line):
            yield from _in_address(line)
        elif match := re.match(r"(\w[\w.-]*)(.*)", line):
            words = re.findall(r"[<>=!~]*[\w.*+-]+", re.sub(r"\s", "", match[2]).lower())
            yield match[1], " ".join(sorted(words))


def _in_address(address: str) -> _Pins:
    """An archive or a repository. A folder is the project's own code."""
    file = re.split(r"[?#;\s]", address)[0].rpartition("/")[2]
    if archive := re.fullmatch(r"(.+?)-\d.*\.(whl|zip|conda|tar\.\w+)", file):
        yield archive[1], file
    elif "://" in address and not address.startswith("file:"):
        named = re.search(r"egg=([\w.-]+)", address) or _REPOSITORY.search(address)
        if named:
            yield named[1], address


def _in_environment(text: str) -> _Pins:
    """Conda's environment.yml, whose list holds pip's as well."""
    for block in re.findall(r"(?m)^dependencies:.*((?:\n(?:[\s#-].*)?$)*)", text):
        for item in re.findall(r"""(?m)^\s*-\s+["']?(?:\S+::)?(.*)""", block):
            yield from _in_requirements(item)


def _in_conda_lock(text: str) -> _Pins:
    for address in re.findall(r"(?m)^[\s-]*(?:conda|pypi|url): +(\S+)", text):
        yield from _in_address(address)


def _at(table: Any, *paths: str) -> Iterator[Any]:
    """The values that dotted paths lead to in nested tables."""
    for path in paths:
        values = [table]
        for step in path.split("."):
            tables = [each for each in values if isinstance(each, dict)]
            values = [each[key] for each in tables for key in each if step in (key, "*")]
        yield from values


def _locked(name: str, entry: dict[str, Any]) -> _Pins:
    if origin := list(_at(entry, *_ORIGIN_KEYS)):
        yield name, str(origin)
    elif "version" in entry and not any(_at(entry, *_FOLDER_KEYS)):
        yield name, entry["version"]


def _in_toml_lock(text: str) -> _Pins:
    for entries in _at(tomllib.loads(text), "package", "packages"):
        for entry in entries:
            yield from _locked(entry["name"], entry)


def _in_pipfile_lock(text: str) -> _Pins:
    for category, entries in json.loads(text).items():
        if category != "_meta":
            for name, entry in entries.items():
                yield from _locked(name, entry)


def _in_toml(text: str) -> _Pins:
    document = tomllib.loads(text)
    own = set(map(_normalised, _at(document, "project.name")))  # one extra may ask for another
    for value in _at(document, *_TOML_KEYS):
        if isinstance(value, dict):
            pins = [(name, json.dumps(asked, sort_keys=True)) for name, asked in value.items()]
        else:
            pins = list(_in_requirements("\n".join(each for each in value if isinstance(each, str))))
        yield from (pin for pin in pins if _normalised(pin[0]) not in own)


def _in_setup_cfg(text: str) -> _Pins:
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(text)
    yield from _in_requirements(parser.get("options", "install_requires", fallback=""))
    if parser.has_section("options.extras_require"):
        yield from _in_requirements("\n".join(parser["options.extras_require"].values()))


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


_READERS: dict[str, Callable[[str], _Pins]] = {
    **dict.fromkeys(("pyproject.toml", "Pipfile"), _in_toml),
    **dict.fromkeys(("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml"), _in_toml_lock),
    **dict.fromkeys(("pixi.lock", "conda-lock.yml"), _in_conda_lock),
    "Pipfile.lock": _in_pipfile_lock,
    "environment.yml": _in_environment,
    "setup.cfg": _in_setup_cfg,
    "setup.py": _in_setup_py,
}
