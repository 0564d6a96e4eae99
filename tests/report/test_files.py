import json

import pytest

from pytest_pmu.errors import PmuError
from pytest_pmu.report.files import write_report
from tests.report.comparisons import large


def test_json_has_the_shape_of_diff_or_of_show(tmp_path):
    write_report(path := tmp_path / "new" / "r.JSON", large(3))
    assert len(json.loads(path.read_text())["rows"]) == 3
    write_report(path, large(3).comparison.new)
    assert len(json.loads(path.read_text())["measurements"]) == 3


def test_an_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(PmuError, match=r"\.json, \.md or \.html"):
        write_report(tmp_path / "base.pmu", large(1))
    assert not list(tmp_path.iterdir())
