"""Pointing at the line that a rise comes from, in the forms that GitHub and GitLab show beside a diff."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from pytest_pmu.git import GitFailed, git
from pytest_pmu.report.figures import format_difference, format_value
from pytest_pmu.report.text import printable
from pytest_pmu.sessions.ids import readable

_LEVELS = {"regressed": "error", "accepted": "notice"}
_MOST_OF_A_LEVEL = 10  # that GitHub shows of one step
_ROWS_NAMED = 5


class Annotation(NamedTuple):
    level: str
    file: str
    """From the top of the repository."""
    line: int
    """0 if unknown."""
    title: str
    text: str


def annotations(rows: Iterable[Mapping[str, Any]], folder: Path, head: str) -> list[Annotation]:
    """One for each line to blame, from the JSON report's rows. Lines are numbered as in the commit `head`."""
    top = Path(git(folder, "rev-parse", "--show-toplevel"))
    files, inside = (
        set(git(top, "ls-files", "-z").split("\0")),
        Path(git(folder, "rev-parse", "--show-prefix")),
    )
    places: dict[tuple[str, str, int], list[Mapping[str, Any]]] = {}
    for row in rows:
        if (level := _LEVELS.get(row["verdict"])) and row["new"] is not None:
            found = ((_tracked(file, inside, files), line) for file, line in _candidates(row))
            if place := next((each for each in found if each[0]), None):
                places.setdefault((level, *place), []).append(row)
    made = []
    for (level, file, line), blamed in places.items():
        lines = [*map(_sentence, blamed[:_ROWS_NAMED])]
        lines += [f"and {len(blamed) - _ROWS_NAMED:,} more"] if blamed[_ROWS_NAMED:] else []
        title = printable(f"{blamed[0]['name']} {blamed[0]['verdict']}")
        made.append(Annotation(level, file, _line_in(head, top, file, line), title, "\n".join(lines)))
    return made


def _candidates(row: Mapping[str, Any]) -> Iterable[tuple[str, int]]:
    for culprit in row["culprits"]:
        if culprit["own"] and culprit["file"]:
            yield culprit["file"], culprit["lines"][0]["line"] if culprit["lines"] else culprit["line"] or 0
    yield row["test"].partition("::")[0], 0


def _tracked(file: str, inside: Path, files: set[str]) -> str:
    """A report's paths start at the project's root, which is the working folder or one near it."""
    near = (os.path.normpath(folder / file) for folder in (inside, *inside.parents))
    if found := next((each for each in near if each in files), None):
        return found
    endings = [each for each in files if each.endswith(f"/{file}")]
    return endings[0] if len(endings) == 1 else ""


def _line_in(head: str, top: Path, file: str, line: int) -> int:
    """What was measured may be a trial merge, in which the base branch has moved the line."""
    with suppress(GitFailed, OSError):
        if head and line:
            measured = os.fsdecode((top / file).read_bytes()).split("\n")
            shown = git(top, "cat-file", "blob", f"{head}:{file}").split("\n")
            for here, there, size in SequenceMatcher(None, measured, shown).get_matching_blocks():
                if here < line <= here + size:
                    return line - here + there
    return line


def _sentence(row: Mapping[str, Any]) -> str:
    test = f"{row['test']} ({row['region']})" if row["region"] else row["test"]
    base, new = (format_value(row[side], row["unit"]) for side in ("base", "new"))
    change = "" if row["change"] is None else f" ({format_difference(row['base'], row['new'], row['unit'])})"
    return printable(f"{readable(test)}: {row['name']} went from {base} to {new}{change}")


def workflow_command(name: str, text: str, **properties: str | int) -> str:
    """One line for GitHub's runner, in which no text can end a field or start another command."""

    def escaped(value: object, special: str) -> str:
        return "".join(f"%{ord(char):02X}" if char in special else char for char in str(value))

    fields = ",".join(key + "=" + escaped(value, "%\r\n:,") for key, value in properties.items() if value)
    return f"::{name} {fields}".rstrip() + "::" + escaped(text, "%\r\n")


def github_commands(found: Sequence[Annotation]) -> list[str]:
    return [
        workflow_command(level, each.text, file=each.file, line=each.line, title=each.title)
        for level in _LEVELS.values()
        for each in [each for each in found if each.level == level][:_MOST_OF_A_LEVEL]
    ]


def code_quality_report(found: Sequence[Annotation]) -> list[dict[str, Any]]:
    """GitLab's form."""
    return [
        {
            "check_name": "pytest-pmu",
            "description": each.text,
            "severity": "major" if each.level == "error" else "info",
            "fingerprint": sha256(ascii(each).encode()).hexdigest(),
            "location": {"path": each.file, "lines": {"begin": each.line or 1}},
        }
        for each in found
    ]
