"""The marker with a signature, for editors and type checkers."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

import pytest


def mark(
    *bounds: str,
    events: str | Sequence[str] | None = None,
    metrics: str | Sequence[str] | Mapping[str, str] | None = None,
    also: str | Sequence[str] | None = None,
    tolerance: str | float | Mapping[str, str | float] | None = None,
    rounds: int | None = None,
    warmup: int | None = None,
    threads: bool | None = None,
    children: bool | None = None,
    affinity: int | str | Iterable[int] | None = None,
    sample: bool | str | None = None,
    backend: Literal["auto", "perf", "valgrind", "python"] | None = None,
    isolate: bool | None = None,
) -> pytest.MarkDecorator:
    """`pytest.mark.pmu`, typed: `@pytest_pmu.mark("instructions < 2M", tolerance="1%")`.

    A keyword that is left out comes from an outer marker, an option or the ini file.
    """
    keywords = {name: value for name, value in locals().items() if name != "bounds" and value is not None}
    return pytest.mark.pmu(*bounds, **keywords)
