"""The user's environment variables, with the paths in them moved to the checkout."""

import os
from collections.abc import Mapping
from pathlib import Path

from pytest_pmu.against.environment import shared_prefixes, user_base
from pytest_pmu.against.relocation import Relocation
from pytest_pmu.git import without_git_locations

_UNMOVED = ("HOME", "SHELL", "PYTHONPYCACHEPREFIX")


def moved_variables(
    environment: Mapping[str, str], relocation: Relocation, prefixes: Mapping[Path, Path]
) -> dict[str, str]:
    """`prefixes` are those of the Python environment, each with its copy."""
    given = without_git_locations(environment)
    variables = {name: value if name in _UNMOVED else relocation.text(value) for name, value in given.items()}
    if base := user_base():
        variables["PYTHONUSERBASE"] = os.fspath(prefixes[base])
    if "PATH" in variables:
        variables["PATH"] = _search_path(environment, relocation)
    return variables


def _search_path(environment: Mapping[str, str], relocation: Relocation) -> str:
    """The copy of a folder such as /usr/bin has only Python's programs, so the real one follows it."""
    shared = [prefix / "bin" for prefix in shared_prefixes()]
    folders = []
    for folder in os.get_exec_path(environment):
        folders.append(relocation.path(folder))
        if os.path.isabs(folder) and Path(folder).resolve() in shared:
            folders.append(folder)
    return os.pathsep.join(folders)
