import pytest
import report

STEPS = [report.by_shop, report.with_names, report.through_csv, report.crossed]


@pytest.mark.parametrize("step", STEPS)
def test_step(pmu, step):
    assert len(pmu(step, report.sales(20_000)))
