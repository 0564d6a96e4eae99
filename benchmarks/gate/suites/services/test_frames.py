import polars as pl
import pytest

pytestmark = [pytest.mark.pmu, pytest.mark.parametrize("rows", [10_000, 200_000])]


def sales(rows):
    return pl.select(id=pl.int_range(rows)).with_columns(shop=pl.col("id") * 7919 % 101)


def test_grouped(rows):
    assert sales(rows).group_by("shop").agg(pl.col("id").sum()).height == 101


def test_sorted(pmu, rows):
    assert pmu(sales(rows).sort, "shop").height == rows


def test_joined(pmu, rows):
    assert pmu(sales(rows).join, sales(rows), on="id").height == rows
