"""Cache behaviour, as metrics. Valgrind simulates one fixed cache, so the rates are alike on any machine.

Without backend="valgrind", a machine with a PMU reports its real cache.
"""

import pytest

SIDE = 1024

pytestmark = pytest.mark.pmu(
    metrics={"misses_per_pixel": f"L1-dcache-load-misses / {SIDE * SIDE // 2}"},
    backend="valgrind",
    warmup=1,
    rounds=1,
)


@pytest.fixture(scope="module")
def image():
    """One byte for each pixel, row after row."""
    return bytes(range(256)) * (SIDE * SIDE // 256)


def halve_rows(image):
    return [image[y * SIDE : (y + 1) * SIDE : 2] for y in range(SIDE)]


def halve_columns(image):
    return [image[x :: 2 * SIDE] for x in range(SIDE)]


# Misses and metrics are gated against a baseline only when a tolerance names them.
@pytest.mark.pmu("l1d_miss_rate < 10%", tolerance={"misses_per_pixel": "10%"})
def test_rows_stay_in_the_cache(pmu, image):
    pmu(halve_rows, image)
    assert pmu.counts["misses_per_pixel"] < 0.1


def test_columns_miss_at_every_pixel(pmu, image):
    pmu(halve_columns, image)
    assert pmu.counts["misses_per_pixel"] > 0.9
