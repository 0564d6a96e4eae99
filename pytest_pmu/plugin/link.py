"""How results reach the recorder: directly, or from an xdist worker as plain data on its reports."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

import pytest

from pytest_pmu.model import Measurement

if TYPE_CHECKING:
    from pytest_pmu.plugin.recorder import Recorder

_REPORT_ATTRIBUTE = "pmu"
ACCEPT_KEY = "pmu_accept"
_AMENDED_KEY = "pmu_amended"


class Link(Protocol):
    def measured(self, report: pytest.TestReport, test: str, measurements: Sequence[Measurement]) -> None:
        """An attempt at a test has ended. A later one replaces it."""

    def amend(self, test: str, measurements: Sequence[Measurement]) -> None:
        """The same measurements, with what was learnt after the last test."""

    def accept_command(self) -> str: ...


class _WorkerLink:
    def __init__(self, config: pytest.Config) -> None:
        self._config = vars(config)

    def measured(self, report: pytest.TestReport, test: str, measurements: Sequence[Measurement]) -> None:
        setattr(report, _REPORT_ATTRIBUTE, _packed(test, measurements))

    def amend(self, test: str, measurements: Sequence[Measurement]) -> None:
        self._config["workeroutput"].setdefault(_AMENDED_KEY, []).append(_packed(test, measurements))

    def accept_command(self) -> str:
        return str(self._config["workerinput"].get(ACCEPT_KEY))


class WorkerResults:
    """The controller's end."""

    def __init__(self, recorder: "Recorder") -> None:
        self._recorder = recorder

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput.update(self._recorder.for_workers())

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if packed := vars(report).pop(_REPORT_ATTRIBUTE, None):
            self._recorder.measured(report, *_unpacked(packed))

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        for packed in getattr(node, "workeroutput", {}).get(_AMENDED_KEY, ()):
            self._recorder.amend(*_unpacked(packed))


def link_to(config: pytest.Config, recorder: "Recorder | None") -> Link:
    return recorder or _WorkerLink(config)


def _packed(test: str, measurements: Sequence[Measurement]) -> str:
    """JSON text, since execnet refuses some strings and every subclass."""
    import json

    from pytest_pmu.sessions.codec import measurement_to_json

    return json.dumps([test, list(map(measurement_to_json, measurements))])


def _unpacked(text: str) -> tuple[str, list[Measurement]]:
    import json

    from pytest_pmu.sessions.codec import measurement_from_json

    test, measurements = json.loads(text)
    return test, list(map(measurement_from_json, measurements))
