"""pytest-timeout's limit, applied to each run of a test instead of to all of them together."""

from typing import Any

import pytest

from pytest_pmu.backends.choice import backend_named


class Timeouts:
    def __init__(self) -> None:
        self._whole_test: Any = None
        self._slowdown = 1.0
        self._arming = False
        self.limit: float | None = None
        """The current test's, in seconds of native time."""

    def intercept(self, item: pytest.Item, settings: Any, *, running: bool) -> bool | None:
        """The answer to `pytest_timeout_set_timer` for a test that the runner runs."""
        if self._arming:
            return None
        self.limit = settings.timeout
        if running:
            self._arm(item, settings)
        elif not settings.func_only:
            self._whole_test = settings
        return True

    def restart(self, item: pytest.Item, backend: str | None) -> None:
        self._slowdown = backend_named(backend).slowdown if backend else 1.0
        self.cancel(item)
        if settings := self._whole_test:
            self.limit = settings.timeout
            self._arm(item, settings)

    def cancel(self, item: pytest.Item) -> None:
        if self.limit:
            item.config.hook.pytest_timeout_cancel_timer(item=item)

    def forget(self) -> None:
        self._whole_test = self.limit = None

    def _arm(self, item: pytest.Item, settings: Any) -> None:
        self._arming = True
        try:
            scaled = settings._replace(timeout=settings.timeout * self._slowdown)
            item.config.hook.pytest_timeout_set_timer(item=item, settings=scaled)
        finally:
            self._arming = False
