"""The commands that install a project and its tests' dependencies as the project itself does.

The action imports this before anything is installed, so it needs only the standard library.
"""

import json
import os
import re
import shlex
import shutil
import sys
import tomllib
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pytest_pmu.against.pin_files import Format, Purpose, pin_files_in, purpose_of, read_text
from pytest_pmu.errors import PmuError
from pytest_pmu.native.build import cache_folder

AUTO = "auto"
"""Given in the place of an install command, it stands for `install_script`."""

_Commands = Iterator[list[str]]
_PIP = ("python", "-m", "pip", "install", "--quiet")
# Each would send an installer to another environment, or a compiler to the user's build folder.
_DESTINATIONS = (
    *("PIP_TARGET", "PIP_PREFIX", "PIP_USER", "PIP_PYTHON", "UV_SYSTEM_PYTHON", "CARGO_TARGET_DIR"),
    *("CONDA_PREFIX", "CONDA_DEFAULT_ENV", "PIPENV_IGNORE_VIRTUALENVS", "PIPENV_ACTIVE"),
)
_TEST_TOOLS = (Purpose.DEVELOPMENT, Purpose.TESTS)
_INCLUDE = re.compile(r"^\s*(?:-r|--requirement)[=\s]*(\S+)", re.MULTILINE)
_FOLDER_REQUIREMENT = re.compile(r"^(-e|--editable|\.)", re.MULTILINE)


def installing_into(prefix: Path, variables: Mapping[str, str]) -> dict[str, str]:
    """The variables under which pip, uv, poetry, pdm and pipenv all fill this virtual environment."""
    python = os.fspath(prefix / "bin" / "python")
    return {name: value for name, value in variables.items() if name not in _DESTINATIONS} | {
        "PATH": f"{prefix / 'bin'}{os.pathsep}{variables.get('PATH', os.defpath)}",
        "VIRTUAL_ENV": os.fspath(prefix),
        "UV_PROJECT_ENVIRONMENT": os.fspath(prefix),
        "UV_PYTHON": python,  # or uv would follow a .python-version
        "PDM_PYTHON": python,  # or pdm would follow a .pdm-python, and write one
        "PDM_CHECK_UPDATE": "false",
    }


def install_script(start: Path, variables: Mapping[str, str]) -> str:
    """For the project in the folder `start` or above it. It must run there, under `installing_into`."""
    try:
        folder = _project_folder(start)
        commands = [] if folder == start else [["cd", os.path.relpath(folder, start)]]
        commands += _Installer(folder, variables).commands()
    except (LookupError, TypeError, AttributeError, RecursionError) as error:
        raise PmuError(
            f"the project's dependencies are not declared in a known form ({error!r}). "
            f"Give the command that installs it in the place of `{AUTO}`."
        ) from None
    return " &&\n".join(map(shlex.join, commands))


def _project_folder(start: Path) -> Path:
    """The nearest folder that declares dependencies, or the top of the uv workspace that it belongs to."""
    folders = [start, *start.parents]
    top = next((each for each in folders if (each / ".git").exists()), start)
    folders = [each for each in folders if each.is_relative_to(top)]
    declaring = (each for each in folders if any(pin_files_in(each, kind) for kind in Format))
    nearest = next(declaring, start)
    for folder in folders[folders.index(nearest) :]:
        if nearest in _workspace_members(folder):
            return folder
    return nearest


def _workspace_members(folder: Path) -> dict[Path, dict[str, Any]]:
    """The entries of its uv.lock that are the project's own packages, by their folders."""
    lock = _table(folder / "uv.lock")
    names, members = lock.get("manifest", {}).get("members", ()), {}
    for entry in lock.get("package", ()):
        place = entry["source"].get("editable") or entry["source"].get("virtual")
        if place == "." or (place and entry["name"] in names):
            members[Path(os.path.normpath(folder / place))] = entry
    return members


class _Installer:
    def __init__(self, folder: Path, variables: Mapping[str, str]) -> None:
        self._folder, self._variables = folder, variables
        self._settings = _table(folder / "pyproject.toml")
        self._fetching: list[list[str]] = []

    def commands(self) -> list[list[str]]:
        by_lock = {
            Format.UV_LOCK: self._uv,
            Format.POETRY_LOCK: self._poetry,
            Format.PDM_LOCK: self._pdm,
            Format.PIPFILE_LOCK: self._pipenv,
            Format.PYLOCK: self._pylock,
        }
        chosen = (way for kind, way in by_lock.items() if _for_the_tests(pin_files_in(self._folder, kind)))
        installing = list(next(chosen, self._pip)())
        return [*self._fetching, *installing]

    def _tool(self, name: str) -> str:
        """A missing one gets its own environment, or its dependencies would join the project's."""
        if shutil.which(name, path=self._variables.get("PATH")):
            return name
        interpreter = zlib.crc32(os.fsencode(sys.base_prefix + sys.version))
        home = cache_folder().with_name("tools") / f"{name}-{interpreter:08x}"
        wanted = "pdm[locked]" if name == "pdm" else name  # it may not run on its newest dependencies
        self._fetching = [
            ["python", "-m", "venv", "--without-pip", os.fspath(home)],
            ["python", "-m", "pip", "--python", os.fspath(home), "install", "--quiet", "--upgrade", wanted],
        ]
        return os.fspath(home / "bin" / name)

    def _uv(self) -> _Commands:
        members = _workspace_members(self._folder).values()
        groups = [*_table(self._folder / "uv.lock").get("manifest", {}).get("dependency-groups", ())]
        groups += (name for each in members for name in each.get("dev-dependencies", ()))
        extras = (name for each in members for name in each.get("optional-dependencies", ()))
        options = [f"--group={name}" for name in _of_the_tests(groups)]
        options += (f"--extra={name}" for name in _of_the_tests(extras, or_else_dev=not groups))
        yield [self._tool("uv"), "sync", "--frozen", "--inexact", "--all-packages", *options]

    def _poetry(self) -> _Commands:
        own = self._settings.get("tool", {}).get("poetry", {})
        groups = [*own.get("group", ()), *self._settings.get("dependency-groups", ())]
        options = [f"--with={name}" for name in _of_the_tests(groups)]
        has_groups = bool(groups or own.get("dev-dependencies"))
        options += (f"--extras={name}" for name in _of_the_tests(self._extras(), or_else_dev=not has_groups))
        yield [self._tool("poetry"), "install", "--no-interaction", *options]

    def _pdm(self) -> _Commands:
        yield [self._tool("pdm"), "sync"]  # with every group that is locked

    def _pipenv(self) -> _Commands:
        tool = self._tool("pipenv")
        yield [tool, "sync", "--dev"]
        for name in _of_the_tests(_table(self._folder / "Pipfile.lock"), or_else_dev=False):
            yield [tool, "sync", f"--categories={name}"]
        if project := self._project():
            yield [*_PIP, *project]

    def _pylock(self) -> _Commands:
        tool = self._tool("uv")  # the pip that comes with most Pythons cannot read one
        for file in _for_the_tests(pin_files_in(self._folder, Format.PYLOCK)):
            lock = _table(self._folder / file)
            groups, extras = lock.get("dependency-groups", ()), lock.get("extras", ())
            options = [f"--group={name}" for name in _of_the_tests(groups)]
            options += (f"--extra={name}" for name in _of_the_tests(extras, or_else_dev=not groups))
            yield [tool, "pip", "install", f"--requirement={file}", *options]
        if rest := [*self._groups(), *self._project()]:
            yield [*_PIP, *rest]

    def _pip(self) -> _Commands:
        found = pin_files_in(self._folder, Format.REQUIREMENTS)
        files = _for_the_tests({file: each for file, each in found.items() if file.suffix != ".in"})
        wanted = []
        for file in files:
            text = _with_includes(self._folder / file)
            option = f"--constraint={file}" if "constraints" in file.name else f"--requirement={file}"
            if "--hash" not in text:
                wanted.append(option)
            elif option.startswith("--requirement"):
                # Once it has seen a hash, pip refuses all that has none, and a folder cannot have one.
                tool = (self._tool("uv"), "pip", "install") if _FOLDER_REQUIREMENT.search(text) else _PIP
                yield [*tool, "--no-deps", option]
        groups = self._groups()
        has_test_tools = bool(groups) or any(found[file] in _TEST_TOOLS for file in files)
        wanted += [*groups, *self._project(or_else_dev=not has_test_tools)]
        has_packages = any(not each.startswith("--constraint") for each in wanted)
        yield [*_PIP, *wanted] if has_packages else [*_PIP, *wanted, "pytest"]

    def _groups(self) -> list[str]:
        """Their requirements. pip has --group only since 25.1, and many Pythons bring an older one."""
        groups = {_normal(name): each for name, each in self._settings.get("dependency-groups", {}).items()}

        def members(group: str) -> Iterator[str]:
            for each in groups[_normal(group)]:
                yield from [each] if isinstance(each, str) else members(each["include-group"])

        return [each for name in _of_the_tests(groups) for each in members(name)]

    def _extras(self) -> list[str]:
        declared = self._settings.get("project", {}).get("optional-dependencies")
        return list(declared or self._settings.get("tool", {}).get("poetry", {}).get("extras", ()))

    def _project(self, *, or_else_dev: bool = False) -> list[str]:
        """pip's arguments for the project itself. A pyproject.toml may hold only the settings of tools."""
        setup = _text(self._folder / "setup.py")
        if not (setup or self._settings.keys() & {"project", "build-system"}):
            return []
        project, known = self._settings.get("project", {}), self._extras()
        # Extras that only a build can list are asked for in any case. pip merely warns of a wrong guess.
        if "optional-dependencies" in project.get("dynamic", ()) or (
            not project and "extras" in (setup + _text(self._folder / "setup.cfg")).lower()
        ):
            known = ["test", "tests", "testing"]
        extras = ",".join(_of_the_tests(known, or_else_dev=or_else_dev))
        return ["--editable", f".[{extras}]" if extras else "."]


def _of_the_tests(names: Iterable[str], *, or_else_dev: bool = True) -> list[str]:
    """Of these groups or extras."""
    purposes = {name: purpose_of(name) for name in names}
    found = [name for name, purpose in purposes.items() if purpose is Purpose.TESTS]
    return found or [name for name in purposes if or_else_dev and name == "dev"]


def _for_the_tests(files: Mapping[Path, Purpose]) -> list[Path]:
    main = Purpose.MAIN if Purpose.MAIN in files.values() else Purpose.PRODUCTION
    return [file for purpose in (main, *_TEST_TOOLS) for file in files if files[file] is purpose]


def _with_includes(file: Path) -> str:
    text = re.sub(r"(?m)(^|\s)#.*", "", _text(file))
    return "\n".join([text, *(_with_includes(file.parent / name) for name in _INCLUDE.findall(text))])


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _text(file: Path) -> str:
    return read_text(file) if file.is_file() else ""


def _table(file: Path) -> dict[str, Any]:
    try:
        table: dict[str, Any] = (json if file.name == "Pipfile.lock" else tomllib).loads(_text(file))
    except ValueError as error:
        raise PmuError(f"{file.name} cannot be read, so the project cannot be installed: {error}") from None
    return table
