"""The user's environment variables, with the paths in them moved to the checkout."""

import os
from pathlib import Path

from pytest_pmu.against.environment import shared_prefixes
from pytest_pmu.against.relocation import Relocation
from pytest_pmu.git import without_git_locations

_UNMOVED = ("HOME", "SHELL", "PYTHONPYCACHEPREFIX")


def moved_variables(relocation: Relocation) -> dict[str, str]:
    variables = without_git_locations(os.environ)
    return {name: value if name in _UNMOVED else relocation.text(value) for name, value in variables.items()}


def search_path(relocation: Relocation) -> str:
    """PATH. The copy of a folder such as /usr/bin has only Python's programs, so the real one follows it."""
    shared = [prefix / "bin" for prefix in shared_prefixes()]
    folders = []
    for folder in os.get_exec_path():
        folders.append(relocation.path(folder))
        if os.path.isabs(folder) and Path(folder).resolve() in shared:
            folders.append(folder)
    return os.pathsep.join(folders)
