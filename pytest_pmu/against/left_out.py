"""The paths of the working tree that neither side of a comparison gets."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from pytest_pmu.against import environment
from pytest_pmu.against.invocation import Invocation
from pytest_pmu.against.listing import ENVIRONMENT_MARKS
from pytest_pmu.against.repository import Repository
from pytest_pmu.errors import PmuError


def left_out(invocation: Invocation, repository: Repository, ignored: Iterable[Path]) -> list[Path]:
    """They are relative to the top of the repository, as are the paths that git ignores."""
    unused = (path for path in ignored if _is_unused_environment(repository.top / path))
    return [*_outputs(invocation, repository), *_excluded(invocation, repository.top), *unused]


def _is_unused_environment(folder: Path) -> bool:
    is_environment = any(os.path.exists(folder / mark) for mark in ENVIRONMENT_MARKS)
    return is_environment and folder.resolve() not in environment.prefixes()


def _excluded(invocation: Invocation, top: Path) -> Iterator[Path]:
    for pattern in invocation.excluded:
        if (matches := invocation.matches(pattern, top)) is None:
            raise PmuError(
                f"pmu_against_exclude: {pattern!r} is no part of the repository. "
                f"Give files, folders or globs, relative to {invocation.root}."
            )
        yield from matches


def _outputs(invocation: Invocation, repository: Repository) -> list[Path]:
    """What runs of pytest leave in the working tree. It differs from run to run."""
    top, tracked = repository.top, repository.files(tracked_only=True)
    inside = [path.relative_to(top) for path in invocation.outputs if top in path.parents]
    return [
        path for path in inside if not any(file.parts[: len(path.parts)] == path.parts for file in tracked)
    ]
