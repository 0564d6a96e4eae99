"""The project's pytest configuration, found as a bare `pytest` in the working folder would find it."""

import configparser
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pytest_pmu.errors import PmuError
from pytest_pmu.files import project_folder
from pytest_pmu.metrics.definitions import formulas_in

# In pytest's order, each with the section that holds the settings.
_SECTIONS = {
    "pytest.toml": "pytest",
    ".pytest.toml": "pytest",
    "pytest.ini": "pytest",
    ".pytest.ini": "pytest",
    "pyproject.toml": "tool.pytest",
    "tox.ini": "pytest",
    "setup.cfg": "tool:pytest",
}


class Configuration(NamedTuple):
    file: Path | None
    settings: Mapping[str, Any]

    @property
    def folder(self) -> Path:
        if self.file:
            return self.file.parent
        return Path(os.path.relpath(project_folder(Path.cwd()) or "."))

    def path(self, key: str) -> Path | None:
        text = self.settings.get(key, "")
        if not isinstance(text, str) or "\0" in text:
            raise PmuError(f"{key} in {self.file} must be a path, as a string.")
        return self.folder / os.path.expanduser(text) if text else None

    def formulas(self) -> dict[str, str]:
        lines = self.settings.get("pmu_metrics", [])
        lines = lines.split("\n") if isinstance(lines, str) else lines
        if not isinstance(lines, list) or not all(isinstance(line, str) for line in lines):
            raise PmuError(f'pmu_metrics in {self.file} must be a list of strings, each "NAME = FORMULA".')
        return formulas_in(filter(str.strip, lines), f"pmu_metrics in {self.file}")


def find_configuration() -> Configuration:
    project = None
    for folder in (Path(), *Path.cwd().parents):
        for file in filter(os.path.isfile, (folder / name for name in _SECTIONS)):
            settings = _settings_in(file)
            if settings is not None or "pytest" in file.name:  # a file of pytest's own counts even if empty
                return Configuration(file, settings or {})
            if file.name == "pyproject.toml":
                project = project or file
    return Configuration(project, {})


def _settings_in(file: Path) -> Mapping[str, Any] | None:
    try:
        text = file.read_text(encoding="utf-8-sig")
        return (_toml_table if file.suffix == ".toml" else _ini_section)(text, _SECTIONS[file.name])
    except (OSError, ValueError, RecursionError, configparser.Error) as error:
        cause = " ".join(str(error).split())[:200]
        raise PmuError(
            f"cannot read pytest's settings from {file}: {cause}. Mend it, or run this from another folder."
        ) from None


def _toml_table(text: str, name: str) -> Mapping[str, Any] | None:
    table = tomllib.loads(text)
    for key in name.split("."):
        table = table.get(key, {})
        if not isinstance(table, dict):
            raise ValueError(f"{key} must be a table")
    if not isinstance(settings := table.get("ini_options", table), dict):
        raise ValueError("ini_options must be a table")
    return settings if table else None


def _ini_section(text: str, name: str) -> Mapping[str, str] | None:
    # To pytest, neither % nor [DEFAULT] is special, and letter case counts.
    parser = configparser.ConfigParser(interpolation=None, default_section="", strict=False)
    parser.optionxform = str  # type: ignore[assignment,method-assign]
    parser.read_string(text, "the file")
    return dict(parser[name]) if parser.has_section(name) else None
