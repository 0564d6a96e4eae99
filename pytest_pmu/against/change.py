"""What differs between the two sides' files, and the probes that show whether a test reaches it."""

import marshal
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pytest_pmu.against.checkout import Checkout
from pytest_pmu.against.digests import file_digest
from pytest_pmu.against.edits import ModuleEdit
from pytest_pmu.against.ignored_files import is_in_package
from pytest_pmu.model import Frame
from pytest_pmu.workers.probes import Watch

_PROSE = (".md", ".rst", ".adoc")
_MOST_FILES = 300  # past that, finding what a test reaches costs more than it saves


class Kind(Enum):
    FUNCTION = auto()
    """Its body has changed, or it is new."""
    BLOCK = auto()
    """An edit within such a function."""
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
    function: int | None = None
    """For a block: the number of its function's probe."""


class Change:
    def __init__(self, revision: Callable[[], Checkout], today: Callable[[], Checkout]) -> None:
        """Calling a side puts its files in place."""
        before, checkout = _states(revision()), today()
        after = _states(checkout)
        changed = sorted(file for file in before | after if before.get(file) != after.get(file))
        self.probes: list[Probe] = []
        self.edited_names: list[Frame] = []
        """The constants, imports and the like whose definitions have been edited."""
        self.is_prose = all(
            file.suffix in _PROSE and not is_in_package(checkout.top, file) for file in changed
        )
        self.reaches_all = _why_all_is_reached(checkout, changed, before, after)
        """Why no test can be shown to be out of its reach, if none can."""
        self._modules: dict[str, tuple[int, bytes]] = {}
        self._files: dict[str, int] = {}
        present = [file for file in changed if file.is_file() and len(changed) <= _MOST_FILES]
        revision()
        sources = {file: file.read_bytes() for file in present if file.suffix == ".py" and file.is_file()}
        today()
        # An installation makes copies of a module. They share their probes, and the source's name.
        copies: defaultdict[object, list[Path]] = defaultdict(list)
        for file in sorted(present, key=lambda file: not checkout.revision_files[file].is_file()):
            copies[file.name, before.get(file), after[file]].append(file)
        existing = {folder for file in before for folder in file.parents}
        for files in copies.values():
            name = checkout.shown(checkout.revision_files[files[0]])
            watched = [folder for file in files if file not in before for folder in _listing(file, existing)]
            number = self._add(Kind.FILE, Frame("", "", name))
            self._files |= dict.fromkeys(map(os.fspath, (*files, *watched)), number)
            if files[0].suffix == ".py":
                self._add_module(files, name, sources.get(files[0], b""))

    @property
    def watch(self) -> Watch:
        return Watch(len(self.probes), self._modules, self._files)

    def _add(self, kind: Kind, place: Frame) -> int:
        self.probes.append(Probe(kind, place))
        return len(self.probes) - 1

    def _add_module(self, copies: Sequence[Path], name: str, before: bytes) -> None:
        try:
            edit, numbers = ModuleEdit(before, copies[0].read_bytes()), {}
            for each in edit.changed:
                place = Frame(each.name, "", name, each.node.lineno, own=True)
                numbers[each] = self._add(Kind.FUNCTION, place)
                edit.probe_changed_blocks(each, partial(self._add_block, numbers[each]))
            kind, module = Kind.NOTHING, Frame("", "", name)
            if edit.outline_differs:
                kind = Kind.REMARKS if edit.only_remarks_differ else Kind.OUTLINE
            if kind is Kind.OUTLINE:
                numbers |= dict.fromkeys(edit.users_of_changed_names(), self._add(Kind.USER, module))
                numbers = dict.fromkeys(edit.functions, self._add(Kind.NEIGHBOUR, module)) | numbers
            for function, number in numbers.items():
                edit.probe_calls(function, number)
            codes = {file: marshal.dumps(edit.compiled(os.fspath(file))) for file in copies}
        except (SyntaxError, ValueError, RecursionError):  # importing it then counts as reading it
            return
        self.edited_names += (Frame(each, "", name, line, own=True) for each, line in edit.names.items())
        number = self._add(kind, module)
        self._modules |= {os.path.realpath(file): (number, code) for file, code in codes.items()}

    def _add_block(self, function: int, line: int) -> int:
        self.probes.append(Probe(Kind.BLOCK, self.probes[function].place._replace(line=line), function))
        return len(self.probes) - 1


def _listing(new: Path, existing: Collection[Path]) -> Iterator[Path]:
    """The folders in which a test may find a new file, or a new folder that leads to it."""
    for folder in new.parents:
        yield folder
        if folder in existing:
            return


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
        if file not in before and file.suffix not in _PROSE:
            return f"{name} is new"
        if file.suffix not in (".py", *_PROSE) and checkout.users_build:
            return f"ignored files may have been built from {name}"
    return ""
