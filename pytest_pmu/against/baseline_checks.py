"""Checks that the revision and the working tree ran different code, and code of the same kind."""

import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from pytest_pmu.against import environment, import_log
from pytest_pmu.against.checkout import Checkout
from pytest_pmu.against.copying import differs
from pytest_pmu.against.import_log import Imports, is_native
from pytest_pmu.against.installed import import_places, module_name
from pytest_pmu.against.invocation import Invocation
from pytest_pmu.against.recording import Recording
from pytest_pmu.against.relocation import Relocation
from pytest_pmu.errors import PmuError
from pytest_pmu.model import Session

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
    for copy in sorted(_unreplaced(checkout)):
        if copy.name in names and copy in import_places(copy):
            raise PmuError(_INSTALLED.format(module_name(copy), copy.parent))


def _unreplaced(checkout: Checkout) -> set[Path]:
    return {copy for copy in checkout.installed if not checkout.replaced[copy]}


def check_baseline(
    invocation: Invocation, checkout: Checkout, recording: Recording, used: Collection[Path]
) -> None:
    """`used` are the revision's files that any process read."""
    root = invocation.root
    if recording.breakdown:
        raise PmuError(
            "pytest did not get through the tests on that revision's code. If the project is compiled or "
            "generates code, give --pmu-install or --pmu-build. If pytest's settings name a plugin or class "
            "that is new, gate "
            f"this change with --pmu-record and --pmu-compare. It ended {recording.breakdown}"
        )
    if not recording.session.measurements:
        return
    if not recording.imports:
        raise PmuError("the run on that revision did not report what it imported, so it proves nothing.")
    if shared := sorted(pair for pair in recording.imports if _is_todays_code(checkout, *pair)):
        name, file = shared[0]
        raise PmuError(
            f"both sides would import the same files: on that revision too, {name} came from {file}. "
            "Look for an absolute path in a conftest.py, a link or pytest's settings, "
            f"or have each side installed, with {_INSTALL}."
        )
    if not used and not _keeps_access_times(checkout.scratch.path):
        raise PmuError(
            "the tests imported nothing of that revision, and what their subprocesses read cannot be seen, "
            f"as {checkout.scratch.path.parent} keeps no access times. Set TMPDIR to a folder that does."
        )
    if not used:
        raise PmuError(
            "both sides would run the same files: the measured tests used none of that revision's. "
            "Their code lies among the tests, which are always today's, or is installed outside the "
            "repository. Move it out of the test folders, install it editable, or install the revision too "
            "with --pmu-build."
        )
    if invocation.doctest_modules:  # a doctest belongs to its code
        return
    for name in sorted({each.test.partition("::")[0] for each in recording.session.measurements}):
        file = Path(checkout.relocation.path(root / name))
        if file in checkout.revision_files and (root / name).is_file() and differs(file, root / name):
            raise PmuError(
                f"{name} holds measured tests and has changed, but was taken for code, so the two sides "
                "would run different tests. Name it or its folder in the ini key pmu_against_tests."
            )


def _keeps_access_times(folder: Path) -> bool:
    return not os.statvfs(folder).f_flag & getattr(os, "ST_NOATIME", 0)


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


def check_today(checkout: Checkout, recording: Recording, run: Session) -> list[str]:
    """Why the comparison must not be trusted, now that both sides have run."""
    # Only a test that ran in a measuring process has had its hash seed pinned.
    if checkout.installation and (own := {m.test for m in run.measurements if "hash seed" in m.unpinned}):
        return [
            f"{listed(own)} ran in pytest's own process, which does not have what --pmu-install installed "
            "for today's side. Leave out isolate=False and --pdb."
        ]
    imports = import_log.read(checkout.scratch.path / "imports", checkout.copier.original)
    if not imports:
        return ["this run did not report what it imported, so it proves nothing."]
    back = Relocation({copy: original for original, copy in checkout.copies.items()})
    imports = {(name, Path(back.path(file))) for name, file in imports}
    for copy in sorted(_unreplaced(checkout)):
        if any(file.is_relative_to(copy) for _, file in imports):
            return [_INSTALLED.format(module_name(copy), copy.parent)]
    found = [] if checkout.installation else list(_unlike_extensions(checkout, recording, imports))
    if run.measurements and not found and not recording.session.measurements:
        return [
            "nothing was compared, since no measured test could run on that revision. If the project is "
            "compiled or generates code, or its layout has changed, give --pmu-install or --pmu-build."
        ]
    return found


def _unlike_extensions(checkout: Checkout, recording: Recording, imports: Imports) -> Iterator[str]:
    then = {
        name
        for name, file in recording.imports
        if is_native(file) and file.is_relative_to(checkout.scratch.path)
    }
    now = {
        name: file
        for name, file in imports
        if is_native(file)
        and (_in_working_tree(checkout, file) or any(map(file.is_relative_to, checkout.installed)))
    }
    # One that is there may have been left unimported because its tests could not run.
    present = {file.name for file in checkout.revision_files} if recording.errors else set()
    elsewhere = {name for name, file in recording.imports if is_native(file)}
    lacking = {name for name, file in now.items() if name not in elsewhere and file.name not in present}
    surplus = then - {name for name, file in imports if is_native(file)}
    if lacking:
        yield (
            f"the two sides imported different extension modules: only today's has {listed(lacking)}. "
            f"Have both sides built alike, with {_INSTALL}, or the revision alone, with --pmu-build."
        )
    if surplus:
        yield (
            f"the two sides imported different extension modules: only the revision has {listed(surplus)}. "
            "Build today's code too: --pmu-build builds only the revision."
        )
