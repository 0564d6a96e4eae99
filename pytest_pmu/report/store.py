"""The measurements that a run keeps until its end."""

from collections.abc import Sequence

from pytest_pmu.model import Measurement

_TESTS_BETWEEN_THINNINGS = 200


class MeasurementStore:
    """By test. If only the short table will show them, what it would leave out is dropped on the way."""

    def __init__(self, *, keep_all: bool) -> None:
        self._keep_all = keep_all
        self._tests: dict[str, Sequence[Measurement]] = {}
        self._droppable: dict[str, None] = {}
        self.dropped = 0
        """How many measurements."""

    def __contains__(self, test: str) -> bool:
        return test in self._tests

    def __bool__(self) -> bool:
        return bool(self._tests)

    @property
    def measurements(self) -> tuple[Measurement, ...]:
        return tuple(each for test in self._tests.values() for each in test)

    def put(self, test: str, measurements: Sequence[Measurement], *, final: bool = False) -> None:
        """These replace the test's earlier ones. `final` says that no rerun is expected."""
        self._tests[test] = measurements
        if final and not self._keep_all:
            self._droppable.pop(test, None)  # its teardown may yet fail, and bring a rerun
            if len(self._droppable) >= _TESTS_BETWEEN_THINNINGS:
                self._thin()
            self._droppable[test] = None

    def _thin(self) -> None:
        from pytest_pmu.report.remarks import notes_on
        from pytest_pmu.report.terminal import worth_showing

        candidates = [each for test in self._droppable for each in self._tests[test]]
        shown = {each.test for each in worth_showing(candidates)}
        remarked = {each.test for each in candidates if any(notes_on(each))}
        for test in self._droppable.keys() - shown - remarked:
            self.dropped += len(self._tests.pop(test))
        self._droppable = {test: None for test in self._droppable if test in shown}
