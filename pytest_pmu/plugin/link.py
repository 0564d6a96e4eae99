"""How the result of a test's reported run reaches the controller, from an xdist worker as JSON text.

Text, since execnet refuses some strings and every subclass.
"""

from collections.abc import Sequence
from typing import NamedTuple

from pytest_pmu.model import Measurement, Status

REPORT_ATTRIBUTE = "pmu"
"""Each report of a measured test carries an `Update`."""
RESULTS_KEY, ROOT_KEY = "pmu_results", "pmu_root"
"""In an xdist worker's input: the file of the judged results to report, and where ids start."""


class Update(NamedTuple):
    """News of one test."""

    test: str
    measurements: Sequence[Measurement] | None = None
    """They replace the test's earlier ones. None leaves those as they are."""
    status: Status | None = None

    def packed(self) -> str:
        import json

        from pytest_pmu.sessions.codec import measurement_to_json
        from pytest_pmu.sessions.redacting import redacted_measurements

        measurements = None
        if self.measurements is not None:  # the controller lacks the variables that collecting has set
            measurements = list(map(measurement_to_json, redacted_measurements(self.measurements)))
        return json.dumps([self.test, measurements, self.status])

    @classmethod
    def of(cls, sent: "Update | str") -> "Update":
        if isinstance(sent, Update):
            return sent
        import json

        from pytest_pmu.sessions.codec import measurement_from_json

        test, measurements, status = json.loads(sent)
        measurements = measurements and list(map(measurement_from_json, measurements))
        return cls(test, measurements, status and Status(*status))
