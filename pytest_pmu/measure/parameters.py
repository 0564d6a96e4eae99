"""Fresh parameters for each repeat, where the first run changed them.

A copy is another object, and code that tests for a sentinel or a singleton would take another branch. So
nothing is copied without need, and a copy keeps the plain objects that can matter only by their identity.
"""

import copy
import pickle
import zlib
from contextlib import suppress
from typing import Any


class FreshParameters:
    def __init__(self, parameters: dict[str, Any], names: list[str]) -> None:
        """Made before the first run. `refresh` changes `parameters` in place."""
        self._parameters = parameters
        self._copies: dict[int, Any] = {}
        self._pristine: dict[str, Any] = {}
        self._checksums: dict[str, int | None] | None = {}
        self._kept: dict[int, Any] = {}
        for name in names:
            with suppress(Exception):  # what cannot be copied stays as it is
                if (duplicate := copy.deepcopy(parameters[name], self._copies)) is not parameters[name]:
                    self._pristine[name], self._checksums[name] = duplicate, _checksum(parameters[name])

    def refresh(self) -> dict[str, Any]:
        """The parameters that were replaced."""
        if self._checksums is not None:
            self._keep_what_is_unchanged(self._checksums)
            self._checksums = None
        fresh = copy.deepcopy(self._pristine, dict(self._kept)) if self._pristine else {}
        self._parameters.update(fresh)
        return fresh

    def _keep_what_is_unchanged(self, checksums: dict[str, int | None]) -> None:
        for name, before in checksums.items():
            if before is not None and before == _checksum(self._parameters[name]):
                self._kept[id(self._pristine.pop(name))] = self._parameters[name]
        # deepcopy lists every original under its memo's own id.
        for original in self._copies.get(id(self._copies), ()) if self._pristine else ():
            if _is_token(original, duplicate := self._copies[id(original)]):
                self._kept[id(duplicate)] = original


def _checksum(value: object) -> int | None:
    try:
        return zlib.crc32(pickle.dumps(value))
    except Exception:
        return None


def _is_token(original: object, duplicate: object) -> bool:
    """It compares by identity, and holds only immutable values, which the run left alone."""
    if type(original).__eq__ is not object.__eq__ or type(original).__basicsize__ > _Plain.__basicsize__:
        return False
    now, before = getattr(original, "__dict__", {}), getattr(duplicate, "__dict__", {})
    slots = getattr(original, "__slots__", ())
    return not slots and now.keys() == before.keys() and all(now[name] is before[name] for name in now)


class _Plain:
    """Anything larger has state in C."""
