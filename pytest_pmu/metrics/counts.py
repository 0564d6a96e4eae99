"""`Counts`, the mapping of figures that a test gets from a measured region."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pytest_pmu.errors import BadLookup, NotCounted, did_you_mean
from pytest_pmu.events.names import identity
from pytest_pmu.model import Number, Reading, ThreadRow

if TYPE_CHECKING:
    from pytest_pmu.metrics.catalog import MetricCatalog


class Counts(Mapping[str, Number]):
    """The figures of one region: `counts["instructions"]`, `counts["IPC"]`.

    A name may be an event, an alias of one, or any metric whose events were counted, in any letter case.
    What was not counted is never 0: asking for it raises `NotCounted`, and iteration leaves it out.
    """

    __slots__ = ("_catalog", "_load", "_loaded", "_threads")

    def __init__(
        self,
        load: Callable[[], Sequence[Reading]],
        catalog: "MetricCatalog | Callable[[], MetricCatalog] | None" = None,
        threads: Callable[[], Sequence[ThreadRow]] | None = None,
    ) -> None:
        self._load = load
        self._catalog = catalog
        self._threads = threads
        self._loaded: dict[str, Reading] | None = None

    def reading(self, name: str) -> Reading:
        """The figure with its raw count, times, unit, group and rounds, or the reason why there is none."""
        readings = self._readings
        if found := readings.get(name):
            return found
        if not isinstance(name, str):
            raise TypeError(f"counts are looked up by name, not by {type(name).__name__}")
        if found := readings.get(self._own_name(name)) or self._metric(name):
            return found
        advice = did_you_mean(name, readings) or " Add it to the events."
        raise BadLookup(name, f"this measurement has only {', '.join(readings) or 'nothing'}.{advice}")

    @property
    def threads(self) -> tuple[ThreadRow, ...]:
        """Each thread's share, if the counters were opened with `per_thread=True`."""
        return tuple(self._threads()) if self._threads else ()

    def __getitem__(self, name: str) -> Number:
        reading = self.reading(name)
        if reading.value is None:
            raise NotCounted(reading.name, reading.reason or "the back end gave no reason")
        return reading.value

    def get(self, name: str, default: Any = None) -> Any:
        # Not in one `try`: asking while the region still runs is a mistake, and must raise.
        return self[name] if name in self else default  # noqa: SIM401

    def __contains__(self, name: object) -> bool:
        if not self._readings or not isinstance(name, str):
            return False
        try:
            return self.reading(name).value is not None
        except NotCounted:
            return False

    def __iter__(self) -> Iterator[str]:
        return (name for name, reading in self._readings.items() if reading.value is not None)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        try:
            readings = self._readings
        except NotCounted as error:
            return f"<Counts: {error.reason}>"
        shown = (f"{name}={'not counted' if r.value is None else r.value}" for name, r in readings.items())
        return f"<Counts {', '.join(shown)}>"

    @property
    def _readings(self) -> dict[str, Reading]:
        if self._loaded is None:
            self._loaded = {reading.name: reading for reading in self._load()}
        return self._loaded

    def _own_name(self, name: str) -> str:
        wanted = identity(name)
        return next((own for own in self._readings if identity(own) == wanted), name)

    def _metric(self, name: str) -> Reading | None:
        from pytest_pmu.events.catalog import EventCatalog
        from pytest_pmu.metrics.binder import Binder
        from pytest_pmu.metrics.catalog import MetricCatalog

        if not isinstance(self._catalog, MetricCatalog):
            self._catalog = self._catalog() if self._catalog else MetricCatalog(EventCatalog())
        if (definition := self._catalog.definitions.find(name)) is None:
            return None
        events = [reading.name for reading in self._readings.values() if reading.kind != "metric"]
        return (
            Binder(self._catalog.definitions, self._own_name, events)
            .metric(definition)
            .reading(self._readings)
        )
