"""What differs between the two sides' files, and the probes that show whether a test reaches it."""

import marshal
import os
from collections.abc import Callable, Mapping
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from pytest_pmu.against.checkout import Checkout
from pytest_pmu.against.digests import file_digest
from pytest_pmu.against.edits import ModuleEdit
from pytest_pmu.model import Frame
from pytest_pmu.workers.probes import Watch

_PROSE = (".md", ".rst", ".adoc")
_MOST_FILES = 300  # past that, finding what a test reaches costs more than it saves


class Kind(Enum):
    FUNCTION = auto()
    """Its body has changed, or it is new."""
    OUTLINE = auto()
    """The import of a module that has changed outside its functions."""
    REMARKS = auto()
    """The same where only docstrings, annotations or the order have."""
    FILE = auto()
    """Reading a changed file, other than to import it."""
    USER = auto()
    """An unchanged function that mentions a name whose definition has changed."""
    NEIGHBOUR = auto()
    """Any other function of a module whose outline has changed."""
    NOTHING = auto()
    """The import of a module whose outline is the same."""


class Probe(NamedTuple):
    kind: Kind
    place: Frame


class Change:
    def __init__(self, revision: Callable[[], Checkout], today: Callable[[], Checkout]) -> None:
        """Calling a side puts its files in place."""
        before, checkout = _states(revision()), today()
        after = _states(checkout)
        changed = sorted(file for file in before | after if before.get(file) != after.get(file))
        self.probes: list[Probe] = []
        self.is_prose = all(file.suffix in _PROSE for file in changed)
        self.reaches_all = _why_all_is_reached(checkout, changed, before, after)
        """Why no test can be shown to be out of its reach, if none can."""
        self._modules: dict[str, tuple[int, bytes]] = {}
        self._files: dict[str, int] = {}
        present = [file for file in changed if file.is_file() and len(changed) <= _MOST_FILES]
        revision()
        sources = {file: file.read_bytes() for file in present if file.suffix == ".py" and file.is_file()}
        today()
        for file in present:
            name = checkout.shown(checkout.revision_files[file])
            self._files[os.fspath(file)] = self._add(Kind.FILE, Frame("", "", name))
            if file not in before:  # a test may only list it
                self._files[os.fspath(file.parent)] = self._files[os.fspath(file)]
            if file.suffix == ".py":
                self._add_module(file, name, sources.get(file, b""))

    @property
    def watch(self) -> Watch:
        return Watch(len(self.probes), self._modules, self._files)

    def _add(self, kind: Kind, place: Frame) -> int:
        self.probes.append(Probe(kind, place))
        return len(self.probes) - 1

    def _add_module(self, file: Path, name: str, before: bytes) -> None:
        try:
            edit = ModuleEdit(before, file.read_bytes())
            numbers = {
                each: self._add(Kind.FUNCTION, Frame(each.name, "", name, each.node.lineno, own=True))
                for each in edit.changed
            }
            kind, module = Kind.NOTHING, Frame("", "", name)
            if edit.outline_differs:
                kind = Kind.REMARKS if edit.only_remarks_differ else Kind.OUTLINE
            if kind is Kind.OUTLINE:
                numbers |= dict.fromkeys(edit.users_of_changed_names(), self._add(Kind.USER, module))
                numbers = dict.fromkeys(edit.functions, self._add(Kind.NEIGHBOUR, module)) | numbers
            code = edit.with_probes(numbers, os.fspath(file))
        except (SyntaxError, ValueError, RecursionError):  # importing it then counts as reading it
            return
        self._modules[os.path.realpath(file)] = self._add(kind, module), marshal.dumps(code)


class _State(NamedTuple):
    contents: str
    is_executable: bool


def _states(checkout: Checkout) -> dict[Path, _State]:
    return {
        file: _State(file_digest(file) or os.path.realpath(file), os.access(file, os.X_OK))
        for file in checkout.revision_files
        if os.path.lexists(file)
    }


def _why_all_is_reached(
    checkout: Checkout, changed: list[Path], before: Mapping[Path, _State], after: Mapping[Path, _State]
) -> str:
    """Nothing shows that a test has looked for a file, or has used what was built from one."""
    if len(changed) > _MOST_FILES:
        return f"{len(changed):,} files have changed"
    for file in changed:
        if file not in after:
            return f"{file.name} has been removed"
        name = checkout.shown(checkout.revision_files[file])
        if file.is_symlink() or not file.is_file():
            return f"the link {name} has changed"
        if file in before and before[file].is_executable != after[file].is_executable:
            return f"the mode of {name} has changed"
        if file.suffix not in (".py", *_PROSE):
            if file not in before:
                return f"{name} is new"
            if checkout.users_build:
                return f"ignored files may have been built from {name}"
    return ""
