import pytest

from pytest_pmu.report.files import write_report


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report in the module's browser, and holds it to no request and nothing on the console."""
    path = tmp_path / "report.html"

    def open_report(result=None, **options):
        if result is not None:
            write_report(path, result, storage=tmp_path, root=tmp_path)
        return browser.open(path, **options)

    yield open_report
    assert browser.complaints == []
    assert browser.requests == set()
