"""Numbers as people read them."""

import math

from pytest_pmu.model import Number, Reading, Row

LARGER_UNITS = {
    "ns": ((1e9, "s"), (1e6, "ms"), (1e3, "µs")),
    "B": ((1e9, "GB"), (1e6, "MB"), (1e3, "kB")),
}
# From 1,000% on, a share is harder to picture than the amount.
_HUGE_SHARE = 10
_TINY_SHARE = 1e-5


def format_value(value: Number | None, unit: str = "") -> str:
    """Counts keep every digit. What was not counted is a dash, never 0."""
    if value is None:
        return "-"
    for size, name in LARGER_UNITS.get(unit, ()):
        if abs(value) >= size:
            return f"{_significant(value / size)} {name}"
    text = f"{value:,}" if isinstance(value, int) else _significant(value)
    return f"{text} {unit}" if unit else text


def format_delta(delta: Number, unit: str = "") -> str:
    return f"{'+' if delta > 0 else ''}{format_value(delta, unit)}"


def format_share(fraction: float | None) -> str:
    """Two or three significant digits, and never 0% for what is not 0."""
    if fraction is None:
        return "-"
    percent = abs(fraction) * 100
    if 0 < abs(fraction) < _TINY_SHARE:
        return "<0.001%"
    if percent < 10:
        return f"{percent:.2g}%"
    if percent < 100:
        return f"{percent:.3g}%"
    return f"{percent:,.0f}%" if percent < 1e9 else f"{percent:.2g}%"


def is_huge(share: float | None) -> bool:
    return share is not None and abs(share) >= _HUGE_SHARE


def share_between(before: Number, after: Number) -> float:
    """A change from 0 is infinite."""
    if before == after:
        return 0.0
    return (after - before) / abs(before) if before else math.copysign(math.inf, after)


def format_difference(before: Number, after: Number, unit: str) -> str:
    """As a share, unless that is huge or tiny."""
    share = share_between(before, after)
    if is_huge(share) or 0 < abs(share) < _TINY_SHARE:
        return format_delta(after - before, unit)
    return ("+" if share > 0 else "-" if share else "") + format_share(share)


def format_row_change(row: Row) -> str:
    if row.base is None or row.new is None or row.verdict == "not-comparable":
        return format_share(None)
    return format_difference(row.base, row.new, row.unit)


def format_part(share: float | None, row: Row) -> str:
    """A share of the row's baseline, or the amount if that share is huge, or a change in bytes or time is."""
    if share is None or not row.base or not (is_huge(share) or (row.unit and is_huge(row.change))):
        return format_share(share)
    return format_value(abs(share * row.base), row.unit)


def format_detectable(row: Row) -> str:
    """No change fails a figure that is not gated."""
    return format_part(row.detectable if row.verdict else None, row)


def format_noise(reading: Reading) -> str:
    share = noise_share(reading)
    return format_value(reading.noise, reading.unit) if is_huge(share) else format_share(share)


def noise_share(reading: Reading) -> float | None:
    if reading.noise is None or not reading.value:
        return None
    return finite(reading.noise / abs(reading.value))


def finite(fraction: float | None) -> float | None:
    """A change from a figure next to 0 can overflow, and JSON has no infinity."""
    return fraction if fraction is not None and math.isfinite(fraction) else None


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _significant(value: Number) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e20 else f"{value:.4g}"
