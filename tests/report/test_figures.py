import re

import pytest

from pytest_pmu.report.figures import format_difference, format_value
from tests.report.comparisons import with_extras
from tests.sessions.builders import command, count, measured, saved


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (None, "", "-"),
        (0, "", "0"),
        (2**60 + 1, "", "1,152,921,504,606,846,977"),
        (1204331.5, "", "1,204,332"),
        (0.83251, "", "0.8325"),
        (999, "ns", "999 ns"),
        (2_500_000, "ns", "2.5 ms"),
        (999, "B", "999 B"),
        (-41_943_040, "B", "-41.94 MB"),
        (3.5, "Joules", "3.5 Joules"),
    ],
)
def test_values(value, unit, text):
    assert format_value(value, unit) == text


@pytest.mark.parametrize(
    ("change", "text"),
    [(0, "0%"), (41_000, "+4.1%"), (-200, "-0.02%"), (99_900, "+10%"), (3, "+3"), (-3, "-3")],
)
def test_changes(change, text):
    assert format_difference(1_000_000, 1_000_000 + change, "") == text


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
def test_noise_far_above_its_figure_is_given_as_an_amount(tmp_path, form):
    reading = count(20, "peak-rss", kind="varying", unit="B", noise=4200)
    out = command("show", saved(tmp_path / "a.pmu", measured("a", readings=[reading])), "--format", form).out
    assert "4.2 kB" in out and "21,000%" not in out


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
def test_a_huge_share_is_given_as_an_amount(tmp_path, form):
    base = saved(tmp_path / "0001.pmu", with_extras("a", memory=408))
    new = saved(tmp_path / "0002.pmu", with_extras("a", memory=812_408))
    compared, followed = (
        command(*words, "--format", form).out for words in (("diff", base, new), ("history", tmp_path))
    )
    for out in (compared, followed):
        assert "+812 kB" in out and not re.search(r"\d,\d{3}%", out)
    assert form == "markdown" or "256.1 kB" in compared
    assert form != "html" or "peak-memory rose by 812 kB" in compared
