"""Reports as files, in the form that the suffix names."""

from pathlib import Path

from pytest_pmu.errors import PmuError
from pytest_pmu.files import check_writable, replacing
from pytest_pmu.model import Outcome, Session
from pytest_pmu.report import FORMS


def check_report_path(path: Path) -> None:
    if path.suffix.lower() not in FORMS:
        raise PmuError(
            f"cannot tell what kind of report {path} should be. End its name in .json, .md or .html."
        )
    if path.is_dir():
        raise PmuError(f"{path} is a folder. Name a file for the report.")
    check_writable(path)


def write_report(
    path: Path, result: Session | Outcome, storage: Path | None = None, root: Path | None = None
) -> None:
    check_report_path(path)
    text = render(result, FORMS[path.suffix.lower()], storage, root)
    with replacing(path) as file:
        file.write(text.encode())


def render(
    result: Session | Outcome, form: str, storage: Path | None = None, root: Path | None = None
) -> str:
    """HTML charts the sessions in `storage`. `root` is the project's folder, if not the current one."""
    if form == "json":
        from pytest_pmu.report.documents import comparison_document, session_document, to_json

        if isinstance(result, Session):
            return to_json(session_document(result))
        return to_json(comparison_document(result))
    if form == "markdown":
        from pytest_pmu.report.markdown import comparison_markdown, session_markdown

        if isinstance(result, Session):
            return session_markdown(result)
        return comparison_markdown(result, root)
    from pytest_pmu.report.html import to_html
    from pytest_pmu.report.page_data import comparison_data, session_data
    from pytest_pmu.report.trends import History, history_around

    def history(new: Session, base: Session | None) -> History | None:
        return history_around(storage, new, base) if storage and storage.is_dir() else None

    if isinstance(result, Session):
        return to_html(session_data(result, history(result, None), root))
    return to_html(comparison_data(result, history(result.comparison.new, result.comparison.base), root))
