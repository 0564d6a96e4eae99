"""Paths of the working tree and of its Python environment, turned into those of the other side."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

_QUOTED_PATH = re.compile(r"""(?<=')/[^'\n]*(?=')|(?<=")/[^"\n]*(?=")""")
_PATH_IN_TEXT = re.compile(r"""(?:(?<=[=,;\s"'])|(?<=://)|(?<=:///))/(?!/)[^:,;?&|()<>\s"']+""")


class Relocation:
    def __init__(self, moves: Mapping[Path, Path], stays: Callable[[Path], bool] = lambda _: False) -> None:
        """`stays` says which paths below the moved folders have no place on the other side."""
        self._stays = stays
        # The innermost wins: an environment may lie in the repository, and a repository under /usr.
        self._moves = sorted(((old.resolve(), new) for old, new in moves.items()), reverse=True)

    def path(self, path: str | Path) -> str:
        """What is relative, or lies elsewhere, stays as it is."""
        if os.path.isabs(path) and not os.fspath(path).startswith("//"):  # the rest of a URL
            for real in _readings_of(Path(os.path.normpath(path))):
                for old, new in () if self._stays(real) else self._moves:
                    if real.is_relative_to(old):
                        return os.fspath(new / real.relative_to(old)) + "/" * os.fspath(path).endswith("/")
        return os.fspath(path)

    def text(self, value: str) -> str:
        """A variable or an argument, with the paths in it moved: in a list, after `=`, or in a local URL."""
        parts = (self.path(part) for part in value.split(os.pathsep))
        return _PATH_IN_TEXT.sub(lambda match: self.path(match[0]), os.pathsep.join(parts))

    def source(self, text: str) -> str:
        """Python code, with the paths in its string literals moved."""
        return _QUOTED_PATH.sub(lambda match: self.path(match[0]), text)

    def script(self, text: str) -> str:
        """A console script, with its interpreter moved. Installers give a long path on a second line."""
        first, *rest = text.split("\n", 2)
        words = re.compile(r"""(?<=")/[^"]*|(?<=')/[^']*|(?<![^\s!])/\S*""")
        if first == "#!/bin/sh" and rest and rest[0].startswith("'''exec'"):
            rest[0] = words.sub(lambda match: self.path(match[0]), rest[0], count=1)
        elif "python" in os.path.basename(first.split(" -")[0]):
            first = words.sub(lambda match: self.path(match[0]), first, count=1)
        return "\n".join([first, *rest])


def paths_replaced(command: str, replacement: Callable[[str], str]) -> str:
    """A shell command, with each absolute path in it replaced."""
    quoted = _QUOTED_PATH.sub(lambda match: replacement(match[0]), command)
    return _PATH_IN_TEXT.sub(lambda match: replacement(match[0]), f" {quoted}")[1:]


def _readings_of(path: Path) -> Iterator[Path]:
    """The path with its links followed, then with ever fewer, since a link may lead out of the project."""
    # The last link is followed only if need be: a virtual environment's python is one.
    yield Path(os.path.realpath(path.parent), path.name)
    yield Path(os.path.realpath(path))
    for folder in path.parents[1:]:
        yield Path(os.path.realpath(folder), path.relative_to(folder))
