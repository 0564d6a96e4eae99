"""Which of the project's functions a rise is blamed on."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from pytest_pmu.model import Frame, Measurement, Note, Row

_UNNAMED_CODE = re.compile(r"(\.<locals>)?(\.<\w+>)+$")  # such as a comprehension
_MOST_NAMED = 5


def with_suspects(rows: list[Row], base: Sequence[Measurement], new: Sequence[Measurement]) -> list[Row]:
    """The rows of one test. One without culprits takes those of the others, or else the edited functions."""
    risen = [row for row in rows if (row.moved or row.culprits) and (row.new or 0) > (row.base or 0)]
    if not risen:
        return rows
    from pytest_pmu.profiles.diff import edited_functions

    edited = edited_functions(*([each for m in side for each in m.profiles] for side in (base, new)))
    of_others = [frame for row in risen if not row.name.startswith("import(") for frame in _leading(row)]

    def completed(row: Row) -> Row:
        if row.fails and edited and not row.culprits:
            names = ", ".join(f"{each.function} ({each.file}:{each.line})" for each in edited[:_MOST_NAMED])
            note = Note("edited-functions", f"no line stands out, but it ran edited code: {names}")
            row = replace(row, notes=(*row.notes, note))
        # The samples of one run may point to a callee of the function that those of the next point to.
        sole = edited if len(edited) == 1 and not row.name.startswith("import(") else []
        return replace(row, suspects=_by_name([*(_leading(row) or of_others or edited), *sole]))

    return [completed(row) if row in risen else row for row in rows]


def _leading(row: Row) -> list[Frame]:
    """A test that calls a library itself is charged with that, but is not to blame."""
    file = row.test.partition("::")[0]
    greatest = max((abs(each.delta) for each in row.culprits[:1]), default=0)
    return [
        each.frame
        for each in row.culprits
        if each.frame.own and each.frame.file != file and 2 * abs(each.delta) >= greatest
    ]


def _by_name(frames: Iterable[Frame]) -> tuple[Frame, ...]:
    found: dict[str, Frame] = {}
    for frame in frames:
        name = name_of(frame)
        if not re.search(r"\s", name.removeprefix("import ")):  # a `Pmu-Accept` line could not hold it
            found.setdefault(name, frame._replace(function=name))
    return tuple(found.values())


def name_of(frame: Frame) -> str:
    return _UNNAMED_CODE.sub("", frame.function)
