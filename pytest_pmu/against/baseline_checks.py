"""Checks that the revision and the working tree ran different code, and code of the same kind."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from pytest_pmu.against import environment
from pytest_pmu.against.checkout import Checkout
from pytest_pmu.against.installed import import_places, module_name
from pytest_pmu.against.invocation import Invocation
from pytest_pmu.against.reads import shows_reads
from pytest_pmu.copying import differs
from pytest_pmu.errors import PmuError
from pytest_pmu.workers.forks import is_library

Imports = set[tuple[str, Path]]
"""Names of modules and shared libraries, each with its file's real path."""

_INSTALL = "--pmu-install='pip install .'"
_INSTALLED = (
    "both sides would import the same files: {} is a copy of this project, installed in {}. "
    f"Install the project editable (pip install -e .), or have each side installed, with {_INSTALL}."
)
_LISTED = 3


def listed(names: Iterable[object]) -> str:
    words = sorted(map(str, names))
    return ", ".join(words[:_LISTED]) + (f" and {len(words) - _LISTED:,} more" if words[_LISTED:] else "")


def refuse_installed_copy(checkout: Checkout) -> None:
    """Stop before any test runs, if today's side would import an installed copy of the project."""
    names = {entry.name for entry in checkout.code.entries}
    for copy in sorted(checkout.installed):
        if copy.name in names and copy in import_places(copy):
            raise PmuError(_INSTALLED.format(module_name(copy), copy.parent))


def check_baseline(
    invocation: Invocation,
    checkout: Checkout,
    tests: Collection[str],
    imports: Imports,
    used: Collection[str],
) -> None:
    """`tests` were measured on the revision, and `used` are its files that any process read."""
    root = invocation.root
    if shared := sorted(pair for pair in imports if _is_todays_code(checkout, *pair)):
        name, file = shared[0]
        raise PmuError(
            f"both sides would import the same files: on that revision too, {name} came from {file}. "
            "Look for an absolute path in a conftest.py, a link or pytest's settings, "
            f"or have each side installed, with {_INSTALL}."
        )
    if not used and not shows_reads(checkout.scratch.path):
        raise PmuError(
            "the tests imported nothing of that revision, and what their subprocesses read cannot be seen, "
            f"as {checkout.scratch.path.parent} keeps no access times. Set TMPDIR to a folder that does."
        )
    if not used:
        raise PmuError(
            "both sides would run the same files: the measured tests used none of that revision's. "
            "Their code lies among the tests, which are always today's, or is installed outside the "
            "repository. Move it out of the test folders, install it editable, or have each side built, "
            "with --pmu-build."
        )
    if invocation.doctest_modules:  # a doctest belongs to its code
        return
    for name in sorted({test.partition("::")[0] for test in tests}):
        file = Path(checkout.relocation.path(root / name))
        if file in checkout.revision_files and (root / name).is_file() and differs(file, root / name):
            raise PmuError(
                f"{name} holds measured tests and has changed, but was taken for code, so the two sides "
                "would run different tests. Name it or its folder in the ini key pmu_against_tests."
            )


def has_foreign_code(checkout: Checkout, imports: Imports) -> bool:
    """Whether today's side has imported code of the project that the revision's side cannot have."""
    return any(
        _is_todays_code(checkout, name, file) or checkout.is_users_build(file) for name, file in imports
    )


def _is_todays_code(checkout: Checkout, name: str, file: Path) -> bool:
    if file.is_relative_to(checkout.scratch.path) or name.partition(".")[0] == "pytest_pmu":
        return False
    if any(map(file.is_relative_to, checkout.installed)):
        return True
    if file.is_relative_to(Path(os.path.realpath(os.__file__)).parent) or "site-packages" in file.parts:
        return False
    if any(map(file.is_relative_to, environment.site_folders())):
        return False
    top_level = {module_name(entry) for entry in checkout.code.entries}
    return _in_working_tree(checkout, file) or name.partition(".")[0] in top_level


def _in_working_tree(checkout: Checkout, file: Path) -> bool:
    inside = (prefix for prefix in environment.prefixes() if not checkout.today.is_relative_to(prefix))
    installed = "site-packages" in file.parts[len(checkout.today.parts) :] or any(
        map(file.is_relative_to, inside)
    )
    return file.is_relative_to(checkout.today) and not installed


def libraries_of(checkout: Checkout, imports: Imports) -> list[str]:
    """The files' names, for the shared libraries that a side loaded or could have."""
    files = (*(file for _, file in imports), *checkout.revision_files)
    return sorted({file.name for file in files if is_library(file)})


def check_today(checkout: Checkout, imports: Imports, revisions_libraries: Collection[str]) -> list[str]:
    """Why the comparison must not be trusted, now that both sides have run."""
    for copy in sorted(checkout.installed):
        if any(file.is_relative_to(copy) for _, file in imports):
            return [_INSTALLED.format(module_name(copy), copy.parent)]
    libraries = (
        (name, file) for name, file in imports if is_library(file) and file.name not in revisions_libraries
    )
    lacking = {
        name
        for name, file in libraries
        if file.is_relative_to(checkout.top) or _in_working_tree(checkout, file)
    }
    if checkout.installation or not lacking:
        return []
    return [
        f"the two sides imported different extension modules: only today's has {listed(lacking)}. "
        f"Have both sides built alike, with {_INSTALL} or --pmu-build."
    ]
