"""What running a revision needs to know about the user's pytest run."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pytest_pmu.workers.start import Start


class Command(NamedTuple):
    """The shell command that builds each side."""

    text: str
    option: str
    """`--pmu-build`, whose command sees the user's packages, or `--pmu-install`, whose command sees none."""


@dataclass(frozen=True, slots=True)
class Invocation:
    start: Start
    """Its folders have no links in them."""
    targets: Sequence[str] = ()
    """The files, folders and test ids to collect, from the arguments or from `testpaths`."""
    inifile: Path | None = None
    file_patterns: Sequence[str] = ("test_*.py", "*_test.py")
    name_patterns: Sequence[str] = ("test", "Test")
    """The ini keys `python_functions` and `python_classes`."""
    more_tests: Sequence[str] = ()
    """The ini key `pmu_against_tests`."""
    excluded: Sequence[str] = ()
    """The ini key `pmu_against_exclude`."""
    copy_limit: float = math.inf
    """The most bytes of the user's files to copy."""
    doctest_modules: bool = False
    has_pytest_cache: bool = True
    command: Command | None = None
    cache: Path | None = None
    """The folder for a revision's results, unless none are to be kept."""
    outputs: Sequence[Path] = ()
    """The files and folders that the run writes, such as reports and caches."""

    @property
    def root(self) -> Path:
        return self.start.root

    def matches(self, pattern: str, top: Path) -> list[Path] | None:
        """What a path or glob in an ini key names, relative to `top`, the top of the repository.

        None if it lies outside the repository, or stands for the whole project.
        """
        place = os.path.normpath(self.root / pattern)
        if not Path(place).is_relative_to(top) or self.root.is_relative_to(place):
            return None
        return [match.relative_to(top) for match in top.glob(os.path.relpath(place, top))]
