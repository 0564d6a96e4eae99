"""Numbers as people read them."""

from pytest_pmu.model import Number, Row

LARGER_UNITS = {
    "ns": ((1e9, "s"), (1e6, "ms"), (1e3, "µs")),
    "B": ((1e9, "GB"), (1e6, "MB"), (1e3, "kB")),
}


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
    if 0 < percent < 0.001:
        return "<0.001%"
    if percent < 10:
        return f"{percent:.2g}%"
    if percent < 100:
        return f"{percent:.3g}%"
    return f"{percent:,.0f}%" if percent < 1e9 else f"{percent:.2g}%"


def format_change(fraction: float | None) -> str:
    if not fraction:
        return format_share(fraction)
    return f"{'+' if fraction > 0 else '-'}{format_share(fraction)}"


def format_row_change(row: Row) -> str:
    """A change from 0 has no percentage, so it is given as a difference."""
    if row.base == 0 and row.new and row.verdict != "not-comparable":
        return format_delta(row.new, row.unit)
    return format_change(row.change)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _significant(value: Number) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e20 else f"{value:.4g}"
