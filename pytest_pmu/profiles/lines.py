"""Which lines of a function a change in its cost belongs to. Lines are matched by their text."""

import tokenize
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from pytest_pmu.stacks import Line, LineChange

_LONGEST_TEXT = 200
_MOST_LISTED = 5
_LISTED_SHARE = 0.02  # of the greatest change


def with_source(lines: Iterable[Line], path: Path) -> tuple[Line, ...]:
    """In order, each with its text and checksum. Blanks, comments and any not in the file are left out."""
    source: list[str] = []
    with suppress(OSError, ValueError):
        status = path.stat()  # both sides of --pmu-against have their files at the same paths
        source = _source_of(path, status.st_ino, status.st_mtime_ns)
    found = []
    for line in sorted(lines):
        text = source[line.number - 1].rstrip() if 0 < line.number <= len(source) else ""
        if text and not text.lstrip().startswith("#"):
            checksum = zlib.crc32(text.lstrip().encode()) & 0xFFFF
            found.append(line._replace(checksum=checksum, text=text[:_LONGEST_TEXT]))
    return tuple(found)


def changed_lines(
    before: Sequence[Line], after: Sequence[Line], *, edited: bool, rising: bool, sampled: bool = False
) -> tuple[LineChange, ...]:
    """The lines of `after` whose cost rose most (or fell most).

    In an `edited` function a line's cost includes all that it calls, and an edit answers for the unedited
    lines that it must have affected. Those follow it, so the deltas may overlap. A line that ran on neither
    side answers for nothing.
    """
    costs = [[line.inclusive if edited else line.cost for line in side] for side in (before, after)]
    earlier, edits = _earlier_costs(before, after, *costs)
    sign = 1 if rising else -1
    sizes = [max(0, sign * (new - old)) for new, old in zip(costs[1], earlier, strict=True)]
    written = {index for edit in edits for index in edit if after[index].inclusive}
    if edited and not sampled:  # a line that only one side's samples have hit looks like an edit
        _add_to_edits(after, sizes, written, only_edit=len(edits) == 1)
    least = max(1, _LISTED_SHARE * max(sizes, default=0))
    listed = [index for index, size in enumerate(sizes) if size >= least]
    listed.sort(key=lambda index: (-sizes[index], index not in written))
    worst = listed[:_MOST_LISTED]
    return tuple(LineChange(after[i].number, sign * sizes[i], after[i].text.strip()) for i in worst)


def only_unrun_lines_differ(before: Sequence[Line], after: Sequence[Line]) -> bool:
    differences = [(old, new) for kind, old, new in _stretches(before, after) if kind != "equal"]
    return bool(differences) and not any(_ran(before, old) or _ran(after, new) for old, new in differences)


def _add_to_edits(lines: Sequence[Line], sizes: list[int], written: set[int], *, only_edit: bool) -> None:
    """An edited line gets the change in its block, as when a loop was made longer. If the function was
    edited in one place only, that gets the change in all other lines too."""
    headers: list[int] = []
    elsewhere = 0
    for index, line in enumerate(lines):
        while headers and _indentation(line) <= _indentation(lines[headers[-1]]):
            headers.pop()
        # A new annotation in the signature does not answer for other edits in the body.
        if index in written and (only_edit or not line.text.lstrip().startswith(("def ", "async def "))):
            headers.append(index)
        elif headers:
            sizes[headers[-1]] += sizes[index]
        else:
            elsewhere += sizes[index]
    if only_edit and written:
        sizes[max(sorted(written), key=sizes.__getitem__)] += elsewhere


def _earlier_costs(
    before: Sequence[Line], after: Sequence[Line], old: Sequence[int], new: Sequence[int]
) -> tuple[list[int], list[range]]:
    """What each line of `after` used to cost, and the edited stretches that ran. A deletion's is empty."""
    earlier = [0] * len(after)
    differences, edits = [], []
    for kind, was, now in _stretches(before, after):
        if kind == "equal":
            earlier[now.start : now.stop] = old[was.start : was.stop]
            continue
        differences.append((list(was), list(now)))
        if _ran(before, was) or _ran(after, now):
            edits.append(now)
    moved = {before[i].checksum: (i, removed) for removed, _ in differences for i in removed}
    for _, added in differences:
        for j in [*added]:
            if origin := moved.pop(after[j].checksum, None):
                earlier[j] = old[origin[0]]
                origin[1].remove(origin[0])
                added.remove(j)
    for removed, added in differences:
        replaced, replacing = sum(old[i] for i in removed), sum(new[j] for j in added)
        for place, j in enumerate(added):
            one_for_one = len(removed) == len(added)
            earlier[j] = old[removed[place]] if one_for_one else replaced * new[j] // max(replacing, 1)
    return earlier, edits


def _stretches(before: Sequence[Line], after: Sequence[Line]) -> list[tuple[str, range, range]]:
    """Each is "equal" or a kind of edit, with its indices on both sides."""
    from difflib import SequenceMatcher

    was, now = ([line.checksum for line in side] for side in (before, after))
    opcodes = SequenceMatcher(None, was, now, autojunk=False).get_opcodes()
    return [(kind, range(i, i_end), range(j, j_end)) for kind, i, i_end, j, j_end in opcodes]


def _ran(lines: Sequence[Line], indices: range) -> bool:
    return any(lines[index].inclusive for index in indices)


def _indentation(line: Line) -> int:
    return len(line.text) - len(line.text.lstrip())


@lru_cache(maxsize=256)
def _source_of(path: Path, _inode: int, _modified: int) -> list[str]:
    # Code that was generated from a template has the template's name, and not its lines.
    if path.suffix != ".py":
        return []
    try:
        with tokenize.open(path) as file:
            return file.readlines()
    except (OSError, SyntaxError, ValueError):
        return []
