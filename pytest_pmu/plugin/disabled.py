"""All that there is of the plugin under --pmu-disable: fixtures that count nothing.

It wraps no hook and no test, and adds nothing to a report, so that no other plugin can tell that it is there.
"""

import pytest

from pytest_pmu.backends.protocol import ProcessContext
from pytest_pmu.errors import BadLookup, NotCounted
from pytest_pmu.measure.job import Job, Repeats
from pytest_pmu.measure.regions import Regions
from pytest_pmu.measure.settings import Settings
from pytest_pmu.plugin import private
from pytest_pmu.plugin.runner import REGIONS

_IDLE = Job("", repeats=Repeats(warmup=0, rounds=1), body=False, idle_because="--pmu-disable is given")


class Disabled:
    def __init__(self, settings: Settings) -> None:
        self._context, self._catalog = ProcessContext(settings.root), settings.catalog()
        self._everything = settings.everything

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if self._everything or item.get_closest_marker("pmu"):
            item.stash[REGIONS] = Regions(_IDLE, self._context, self._catalog)

    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> None:
        """A test that reads a count is skipped. unittest's exceptions have been put in place by now."""
        if REGIONS not in item.stash:
            return
        error = call.excinfo and call.excinfo.value
        if isinstance(error, NotCounted) and not isinstance(error, BadLookup):
            try:
                raise private.skip_at_test(str(error))
            except pytest.skip.Exception:
                call.excinfo = pytest.ExceptionInfo.from_current()
        if call.when == "teardown":
            del item.stash[REGIONS]
