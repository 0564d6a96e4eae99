"""What running a revision needs to know about the user's pytest run."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Invocation:
    root: Path
    """Where test ids start. Like the next two, it has no links in it."""
    rootdir: Path
    directory: Path
    """Where pytest was started."""
    arguments: Sequence[str] = ()
    targets: Sequence[str] = ()
    """The files, folders and test ids to collect, from the arguments or from `testpaths`."""
    interpreter_options: Sequence[str] = ()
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
    last_failed: Mapping[str, bool] = field(default_factory=dict)
    build: str | None = None
    install: str | None = None
    use_cache: bool = False
    refresh_cache: bool = False
    """Results go into the cache, but none come from it."""
    storage: Path | None = None
    """The folder of sessions."""
    outputs: Sequence[Path] = ()
    """The files and folders that the run writes, such as reports and caches."""

    def matches(self, pattern: str, top: Path) -> list[Path] | None:
        """What a path or glob in an ini key names, relative to `top`, the top of the repository.

        None if it lies outside the repository, or stands for the whole project.
        """
        place = os.path.normpath(self.root / pattern)
        if not Path(place).is_relative_to(top) or self.root.is_relative_to(place):
            return None
        return [match.relative_to(top) for match in top.glob(os.path.relpath(place, top))]
