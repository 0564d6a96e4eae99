"""Finding a project's asv suites, and importing their modules."""

import json
import os
import re
import sys
from collections.abc import Iterable, Mapping
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from pytest_pmu.errors import PmuError
from pytest_pmu.plugin.asv.variables import variables_of

_NAMES = ("asv.conf.json", "asv.conf.jsonc")
# Each pattern matches a string first, so that nothing inside one is taken out.
_STRING = r'("(?:\\.|[^"\\])*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*[\]}}])")


class Suite(NamedTuple):
    configuration: Path
    folder: Path
    variables: Mapping[str, str]

    def holds(self, file: Path) -> bool:
        """Whether asv would import the file: it does not enter a folder that is no package."""
        if file.suffix != ".py" or file.stem in ("conftest", "__main__") or "." in file.stem:
            return False
        between = (folder for folder in file.parents if self.folder in folder.parents)
        return self.folder in file.parents and all((each / "__init__.py").is_file() for each in between)

    def load(self, file: Path) -> ModuleType:
        """As a member of a package that is named after the folder. As in asv, `sys.path` stays as it is."""
        name = self.folder.name
        if name not in sys.modules:
            self._load_package()
        if self.folder not in (Path(each).resolve() for each in getattr(sys.modules[name], "__path__", ())):
            raise PmuError(
                f"the asv suite in {self.folder} cannot be imported, since {name!r} is already "
                f"{sys.modules[name]!r}. Rename one of them, or run them apart."
            )
        parts = file.relative_to(self.folder.parent).with_suffix("").parts
        return import_module(".".join(parts).removesuffix(".__init__"))

    def _load_package(self) -> None:
        name, file = self.folder.name, self.folder / "__init__.py"
        spec = (file.is_file() and spec_from_file_location(name, file)) or ModuleSpec(name, None)
        spec.submodule_search_locations = [str(self.folder)]
        package = sys.modules[name] = module_from_spec(spec)
        try:
            if spec.origin and spec.loader:
                spec.loader.exec_module(package)
        except BaseException:
            del sys.modules[name]
            raise


def find_suites(root: Path, paths: Iterable[Path]) -> list[Suite]:
    """Those configured in the project's folder, one level below it, or on the way up from one of `paths`."""
    above = (folder for path in paths for folder in (path, *path.parents) if folder.is_relative_to(root))
    folders = dict.fromkeys((root, *sorted(root.glob("[!.]*/")), *above))
    files = (folder / name for folder in folders for name in _NAMES)
    suites = [_read(file) for file in files if os.path.isfile(file)]
    if not suites:
        raise PmuError(
            f"--pmu-asv found no asv.conf.json in {root} or in a folder directly below it. "
            "If it lies deeper, give its folder as an argument."
        )
    return suites


def _read(file: Path) -> Suite:
    try:
        text = _COMMENT.sub(
            lambda match: match[1] or "\n" * match[0].count("\n"), file.read_text("utf-8-sig")
        )
        settings = json.loads(_TRAILING_COMMA.sub(r"\1", text), strict=False)
    except (OSError, ValueError) as error:
        raise PmuError(f"{file} cannot be read as JSON with comments: {error}") from None
    name = settings.get("benchmark_dir", "benchmarks") if isinstance(settings, dict) else None
    if not isinstance(name, str) or not (file.parent / name).is_dir():
        raise PmuError(f"the benchmark_dir of {file}, {name!r:.80}, is not a folder. Correct it.")
    return Suite(file, (file.parent / name).resolve(), variables_of(file.parent, settings))
