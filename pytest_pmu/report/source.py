"""The source of a function as it was when it was measured.

The text comes from the session. What the session lacks is read from the project's file, but only if the
function there has the checksums that the session recorded.
"""

from collections.abc import Sequence
from pathlib import Path

from pytest_pmu.model import Frame, Line, Measurement, Profile
from pytest_pmu.profiles.digests import Digests
from pytest_pmu.profiles.lines import with_source
from pytest_pmu.redaction import redacted


class Sources:
    def __init__(self, folder: Path | None) -> None:
        """`folder` is the project's root or lies within it. The default is the current one."""
        folder = (folder or Path()).absolute()
        self._roots = {root: Digests(root) for root in (folder, *folder.parents)}

    def text_of(self, frame: Frame, measurement: Measurement | None) -> dict[int, str]:
        """By line number, in order, without comments and blank lines. Empty if it cannot be known."""
        if not has_source(frame):
            return {}
        profiles = measurement.profiles if measurement else ()
        recorded = {line.number: line for profile in profiles for line in lines_in(profile, frame)}
        lines = [*self._in_file(frame, [*recorded.values()]), *recorded.values()]
        text = dict(sorted({line.number: _shown(line) for line in lines if line.text}.items()))
        margin = min((len(line) - len(line.lstrip()) for line in text.values()), default=0)
        return {number: line[margin:] for number, line in text.items()}

    def _in_file(self, frame: Frame, recorded: Sequence[Line]) -> Sequence[Line]:
        file = Path(frame.file)
        if file.is_absolute() or ".." in file.parts:  # a session may be someone else's
            return ()
        for root, digests in self._roots.items():
            if not _is_file(root / file):
                continue
            lines: Sequence[Line] = with_source((line._replace(text="") for line in recorded), root / file)
            if {line.number: line.checksum for line in lines} != {r.number: r.checksum for r in recorded}:
                continue
            if not frame.digest:  # a lambda, a comprehension or a module
                return lines
            if whole := _whole_function(frame, root / file, digests):
                return whole
        return ()


def _shown(line: Line) -> str:
    return redacted(line.text).expandtabs(4)


def has_source(frame: Frame) -> bool:
    """Only the project's Python functions have checksums."""
    return frame.own and not frame.object


def lines_in(profile: Profile, frame: Frame) -> Sequence[Line]:
    return (profile.lines or {}).get((frame.function, frame.file), ())


def _is_file(path: Path) -> bool:
    try:
        return path.suffix == ".py" and path.is_file()
    except OSError:  # such as a name that is too long
        return False


def _whole_function(frame: Frame, path: Path, digests: Digests) -> Sequence[Line]:
    """Without its docstring, which no checksum covers. Empty if the file has another function there."""
    first_line: dict[tuple[str, str], tuple[Line, ...]] = {
        (frame.function, frame.file): (Line(frame.line, 0, 0),)
    }
    today = digests.added_to(Profile("", {(frame,): 0}, lines=first_line))
    if (frame,) not in today.costs or not (lines := lines_in(today, frame)):
        return ()
    body_start = lines[:2][-1].number
    signature = with_source((Line(number, 0, 0) for number in range(frame.line, body_start)), path)
    end = next((index for index, line in enumerate(signature) if line.text.endswith(":")), 0)
    return (*signature[: end + 1], *lines)
