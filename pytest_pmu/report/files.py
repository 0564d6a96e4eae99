"""Reports as files, in the form that the suffix names."""

import json
from collections.abc import Sequence
from pathlib import Path

from pytest_pmu.errors import PmuError
from pytest_pmu.files import replacing
from pytest_pmu.model import Comparison, Session

FORMS = {".json": "json", ".md": "markdown", ".html": "html"}


def check_report_path(path: Path) -> None:
    if path.suffix.lower() not in FORMS:
        raise PmuError(
            f"cannot tell what kind of report {path} should be. End its name in .json, .md or .html."
        )
    if path.is_dir():
        raise PmuError(f"{path} is a folder. Name a file for the report.")


def write_report(path: Path, result: Session | Comparison, objections: Sequence[str] = ()) -> None:
    """`objections` are what a strict gate holds against a comparison."""
    check_report_path(path)
    text = render(result, FORMS[path.suffix.lower()], objections)
    with replacing(path) as file:
        file.write(text.encode())


def render(result: Session | Comparison, form: str, objections: Sequence[str] = ()) -> str:
    if form == "json":
        from pytest_pmu.report.documents import comparison_document, session_document

        return to_json(
            session_document(result)
            if isinstance(result, Session)
            else comparison_document(result, objections)
        )
    from pytest_pmu.report.markdown import comparison_markdown, session_markdown

    return (
        session_markdown(result) if isinstance(result, Session) else comparison_markdown(result, objections)
    )


def to_json(document: dict[str, object]) -> str:
    """A line for each row: easy to grep, and several times faster than `indent`."""
    encode = json.JSONEncoder(allow_nan=False, default=str).encode
    members = []
    for key, value in document.items():
        if isinstance(value, list) and value:
            members.append(f'  "{key}": [\n    ' + ",\n    ".join(map(encode, value)) + "\n  ]")
        else:
            members.append(f'  "{key}": {encode(value)}')
    return "{\n" + ",\n".join(members) + "\n}\n"
