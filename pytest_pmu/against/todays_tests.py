"""Which files are the tests' rather than the code's, and carrying today's over to the checkout."""

import os
import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatch
from itertools import chain
from pathlib import Path

from pytest_pmu.against.copier import Copier
from pytest_pmu.against.digests import digest_of, file_digest
from pytest_pmu.against.invocation import Invocation
from pytest_pmu.copying import files_below, is_compiled, is_real_folder, remove
from pytest_pmu.errors import PmuError

_ALWAYS_TESTS = re.compile(r"tests|test_?data|test-data|__snapshots__")
_MAYBE_TESTS = re.compile(
    r"(\w+[-_])?tests|tests[-_]\w+|test|testing|bench|benches|benchmarks?|perf|performance|specs?"
)
_MAYBE_A_PACKAGE = ("perf", "performance", "spec", "specs", "testing")
_CONFIGURATION = (
    "pytest.toml",
    ".pytest.toml",
    "pytest.ini",
    ".pytest.ini",
    "pyproject.toml",
    "tox.ini",
    "setup.cfg",
)
_DERIVED = ("pyvenv.cfg", "CMakeCache.txt", "CACHEDIR.TAG")


class TodaysTests:
    """When in doubt a file counts as code: taken for a test's, it would be compared with itself."""

    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self._root = invocation.root
        self._patterns = [each for each in invocation.file_patterns if not fnmatch("any.py", each)]
        starts = "|".join(re.escape(pattern.partition("*")[0]) for pattern in invocation.name_patterns)
        self._defines_tests = re.compile(rf"\b(def|class) ({starts})|\bpytest\b|TestCase".encode())
        self._named = {
            (invocation.start.directory / each.partition("::")[0]).resolve() for each in invocation.targets
        }
        self.carried: set[Path] = set()
        """The files on the revision's side that are today's."""

    def find(self, top: Path, files: Iterable[Path]) -> set[Path]:
        """The test files and whole test folders among these, all relative to `top`."""
        found = set()
        for file in files:
            is_test = self.is_test_file(top / file)
            folders = [top / folder for folder in reversed(file.parents[:-1])]
            folders = [folder for folder in folders if not self._root.is_relative_to(folder)]
            certain = (folder for folder in folders if _ALWAYS_TESTS.fullmatch(folder.name))
            likely = (folder for folder in folders if is_test and _may_be_for_tests(folder))
            if folder := next(chain(certain, likely), None):
                found.add(folder.relative_to(top))
            elif is_test:
                found.add(file)
        return found

    def digest(self, top: Path, files: Collection[Path]) -> str:
        """A checksum of today's tests and their data. `files` are those that git does not ignore."""
        paths = self.find(top, files) | self.configured(top)
        own = sorted(file for file in files if not paths.isdisjoint((file, *file.parents)))
        return digest_of([(file, file_digest(top / file)) for file in own if file.suffix != ".pmu"])

    def configured(self, top: Path) -> set[Path]:
        found = set()
        for pattern in self._invocation.more_tests:
            if not (matches := self._invocation.matches(pattern, top)):
                raise PmuError(
                    f"pmu_against_tests: {pattern!r} matches no part of the repository. "
                    f"Give files, folders or globs, relative to {self._root}."
                )
            found |= set(matches)
        return found

    def carry(
        self,
        copier: Copier,
        top: Path,
        other: Path,
        paths: Collection[Path],
        tracked: Collection[Path] = (),
        keep_in: Path | None = None,
        whole: Collection[Path] = (),
    ) -> None:
        """Make each path below `other` what it is below `top`. The revision's own tests move to `keep_in`.

        Each folder in `whole` becomes one link to a copy.
        """
        for path in sorted(path for path in paths if not any(parent in paths for parent in path.parents)):
            for step in reversed(path.parents[:-1]):
                if not is_real_folder(other / step):  # a link may lead out of the checkout
                    remove(other / step)
            if keep_in and os.path.lexists(other / path):
                (keep_in / path).parent.mkdir(parents=True, exist_ok=True)
                (other / path).rename(keep_in / path)
            remove(other / path)
            for file in files_below(top, path, _DERIVED, whole):
                # A program that was built here holds today's code.
                if file in tracked or (top / file).is_symlink() or not is_compiled(top / file):
                    copier.synchronize(top / file, other / file, [top / file])
                    self.carried.add(other / file)

    def configuration(self, top: Path) -> set[Path]:
        """Every file that pytest might take its settings from."""
        folders = [folder for folder in (self._root, *self._root.parents) if folder.is_relative_to(top)]
        files = {folder / name for folder in folders for name in _CONFIGURATION}
        if inipath := self._invocation.inifile:
            files.add(inipath.parent.resolve() / inipath.name)
        return {file.relative_to(top) for file in files if file.is_relative_to(top)}

    def is_test_file(self, file: Path) -> bool:
        if file.name == "conftest.py":
            return True
        if file.suffix != ".py":
            return False
        named = file in self._named and not self._invocation.doctest_modules
        if not named and not any(map(file.match, self._patterns)):
            return False
        try:  # a library may well have a t_test.py
            return bool(self._defines_tests.search(file.read_bytes()))
        except OSError:
            return False


def _may_be_for_tests(folder: Path) -> bool:
    """Within a package, such a name may be that of its own code, as with numpy.testing."""
    within_code = folder.parent.name == "src" or (folder.parent / "__init__.py").exists()
    within_code |= folder.name in _MAYBE_A_PACKAGE and (folder / "__init__.py").exists()
    return folder.name == "test" or bool(_MAYBE_TESTS.fullmatch(folder.name) and not within_code)
