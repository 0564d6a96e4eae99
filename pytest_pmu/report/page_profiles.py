"""The part of the HTML report's data that comes from profiles: functions, their source, and flame graphs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pytest_pmu.events.names import unit_of, wrapped_name
from pytest_pmu.model import Culprit, Frame, Measurement, Profile, Row
from pytest_pmu.profiles.diff import NATIVE_INSTRUCTIONS
from pytest_pmu.profiles.frames import answering_frame, with_python_name
from pytest_pmu.profiles.functions import by_function
from pytest_pmu.report.documents import Document
from pytest_pmu.report.failure import basis_of, delta_of, place_of
from pytest_pmu.report.figures import format_delta, format_value
from pytest_pmu.report.flames import flame_nodes, has_callers
from pytest_pmu.report.source import Sources, has_source, lines_in

# Nodes in a flame graph: many for the first tests, and a share of a fixed total for the others.
_MOST_NODES = 1500
_FEWEST_NODES = 20
_NODES_IN_ALL = 100_000
_DETAILED_TESTS = 50
_COSTLIEST_FUNCTIONS = 3


class Profiles:
    """Tests come worst first, so the first to ask are those that get the most detail."""

    def __init__(self, root: Path | None, tests: int) -> None:
        self._sources = Sources(root)
        self._nodes_each = min(_MOST_NODES, max(_FEWEST_NODES, _NODES_IN_ALL // (tests or 1)))
        self._detailed: set[str] = set()
        self._frames: dict[Frame, int] = {}
        self._texts: dict[tuple[tuple[int, str], ...], int] = {}
        self._graphs: list[Document] = []
        self._graph_numbers: dict[tuple[tuple[str, str, str], str], int] = {}

    def tables(self) -> Document:
        return {
            "frames": [
                [with_python_name(frame).function, place_of(frame), int(frame.own)] for frame in self._frames
            ],
            "sources": [[*map(list, text)] for text in self._texts],
            "graphs": self._graphs,
        }

    def culprits(self, row: Row, now: Measurement | None) -> list[Document]:
        return [
            {
                "place": place_of(culprit.frame, culprit.lines),
                "amount": [culprit.delta, delta_of(culprit)],
                "event": culprit.event,
                "basis": basis_of(culprit, row),
                "lines": [
                    [line.number, line.delta, format_delta(line.delta, unit_of(culprit.event))]
                    for line in culprit.lines
                ],
                **self._function(culprit.frame, now),
            }
            for culprit in row.culprits
        ]

    def costliest(self, figure: str, measurement: Measurement) -> list[Document]:
        """Each function with the library code that it calls."""
        profile = next((each for each in measurement.profiles if each.event == figure), None)
        if profile is None:
            return []
        unit = unit_of(figure)
        return [
            {
                "place": place_of(frame),
                "amount": [cost, format_value(cost, unit)],
                "event": figure,
                "basis": "" if profile.samples is None else "sampled",
                "lines": [
                    [line.number, line.cost, format_value(line.cost, unit)]
                    for line in sorted(lines_in(profile, frame), key=lambda line: -line.cost)
                    if line.cost
                ],
                **self._function(frame, measurement),
            }
            for frame, _, cost in by_function(profile, answering_frame)[:_COSTLIEST_FUNCTIONS]
        ]

    def graphs(
        self,
        figure: str,
        base: Measurement | None,
        new: Measurement | None,
        culprits: Sequence[Culprit],
        *,
        is_quiet: bool,
    ) -> list[int]:
        """The figure's own graph first, then those that its culprits came from.

        A figure that stands for its test, or that moved, gets the test's main graph if it has no other.
        """
        if new is None:
            return []
        if len(self._detailed) < _DETAILED_TESTS:
            self._detailed.add(new.test)
        if is_quiet and new.test not in self._detailed:
            return []
        now, before = _by_event(new), _by_event(base)
        events = [figure, *(culprit.event for culprit in culprits)]
        if "instructions" in events:
            events += [NATIVE_INSTRUCTIONS, "bytecodes"]
        events = [event for event in dict.fromkeys(events) if event in now]
        if not events and not is_quiet:
            events = list(now)[:1]
        return [self._graph(new, before.get(event), now[event]) for event in events]

    def _function(self, frame: Frame, measurement: Measurement | None) -> Document:
        if not has_source(frame):
            return {"name": with_python_name(frame).function}
        text = tuple(self._sources.text_of(frame, measurement).items())
        return {"name": frame.function, "source": self._texts.setdefault(text, len(self._texts))}

    def _graph(self, measurement: Measurement, base: Profile | None, new: Profile) -> int:
        key = (measurement.key, new.event)
        if key not in self._graph_numbers:
            limit = _MOST_NODES if measurement.test in self._detailed else self._nodes_each
            sides = [new, base] if base else [new]
            self._graph_numbers[key] = len(self._graphs)
            self._graphs.append(
                {
                    "event": new.event,
                    "unit": unit_of(new.event),
                    "hasCallers": has_callers(sides),
                    "isNative": new.event == NATIVE_INSTRUCTIONS,
                    "beyondSteady": bool(wrapped_name(new.event)[0]),
                    "differential": base is not None,
                    "sampled": any(side.samples is not None for side in sides),
                    "abridged": any(side.abridged for side in sides),
                    "nodes": [
                        [depth, self._frames.setdefault(node.frame, len(self._frames)), *node.costs]
                        for depth, node in flame_nodes(base, new, limit)
                    ],
                }
            )
        return self._graph_numbers[key]


def _by_event(measurement: Measurement | None) -> Mapping[str, Profile]:
    return {profile.event: profile for profile in measurement.profiles} if measurement else {}
