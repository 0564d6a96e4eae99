"""`pytest-pmu accept`: copy chosen tests' results from a new session into a baseline."""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from pytest_pmu.cli.output import add_output_arguments, check_output, chosen_form, emit, emit_json
from pytest_pmu.cli.rendering import terminal_for
from pytest_pmu.errors import PmuError, did_you_mean
from pytest_pmu.files import locked
from pytest_pmu.gate.compare import by_test, compare_test, figures_of, following_parameters
from pytest_pmu.model import Measurement, Reading, Session, label
from pytest_pmu.redaction import redacted
from pytest_pmu.report.figures import counted, format_difference, format_value
from pytest_pmu.report.remarks import marks, session_remarks
from pytest_pmu.report.summary import caveat
from pytest_pmu.report.table import Line
from pytest_pmu.report.terminal import remark_lines
from pytest_pmu.sessions.editing import Replacements, replace_tests
from pytest_pmu.sessions.keeping import as_baseline, kept_tests
from pytest_pmu.sessions.reader import read_session
from pytest_pmu.sessions.selection import select

_ByTest = Mapping[str, Sequence[Measurement]]
_HEADS = ("test", "figure", ">was", ">now", ">change", "back end")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("base", type=Path, metavar="BASE", help="the baseline, which is changed in place")
    parser.add_argument(
        "new", type=Path, metavar="NEW", help="a session, or a zipped CI artifact that holds one"
    )
    parser.add_argument(
        "-k",
        dest="patterns",
        action="append",
        metavar="PATTERN",
        help="a test's whole id, or an expression as for pytest's -k; repeatable; "
        "default: every test that the gate does not find unchanged",
    )
    parser.add_argument("--prune", action="store_true", help="also remove the chosen tests that NEW lacks")
    parser.add_argument(
        "--allow-uncounted",
        action="store_true",
        help="let a figure that was not counted replace one that was",
    )
    add_output_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    check_output(arguments.output, [arguments.base, arguments.new])
    new = read_session(arguments.new)
    after = by_test(new.measurements)
    if not after:
        raise PmuError(
            f"{arguments.new} holds no measurement, so there is nothing to accept. Run the tests again."
        )
    with locked(arguments.base):
        base = as_baseline(read_session(arguments.base))
        cases = {each.test: each.parameters for each in new.measurements}
        before = by_test(following_parameters(base, cases).measurements)
        chosen = _named(arguments, before, after) if arguments.patterns else _changed(before, after, new)
        chosen -= kept_tests(new)  # it has not measured them, and does not lack them
        absent = chosen - after.keys()
        replacements = {
            test: after.get(test, []) for test in sorted(chosen if arguments.prune else chosen - absent)
        }
        if not arguments.allow_uncounted:
            _refuse_uncounted(before, replacements)
        if replacements:
            replace_tests(arguments.base, base, _renumbered(base, before) | replacements)
    if chosen_form(arguments) == "json":
        removed = absent if arguments.prune else ()
        emit_json(arguments, {"accepted": sorted(chosen - absent), "removed": sorted(removed)})
        return 0

    terminal = terminal_for(arguments)
    table = [line for test, now in replacements.items() for line in _table_lines(before.get(test, ()), now)]
    accepted = Session({}, tuple(each for now in replacements.values() for each in now))
    lines = terminal.table(_HEADS, table, whole_labels=True)
    lines += remark_lines(terminal, session_remarks(accepted), verbose=False)
    if chosen - absent and new.partial:
        lines += terminal.paragraph(f"note: {arguments.new}: {caveat(new)}", "yellow")
    summary = [f"Accepted {counted(len(chosen - absent), 'test')} into {arguments.base}."]
    if absent and arguments.prune:
        summary.append(f"Removed {counted(len(absent), 'test')}.")
    elif absent:
        summary.append(f"Kept {counted(len(absent), 'test')} that {arguments.new} lacks.")
        summary.append("Use --prune to remove them from the baseline.")
    if not arguments.patterns and (unchanged := after.keys() - chosen):
        summary.append(f"Left {counted(len(unchanged), 'unchanged test')} alone. Use -k to accept them too.")
    emit(arguments, "\n".join(lines + terminal.paragraph(" ".join(summary))))
    return 0


def _renumbered(base: Session, followed: _ByTest) -> dict[str, Sequence[Measurement]]:
    """The baseline's cases under today's ids, as the gate compares them."""
    stored = by_test(base.measurements)
    ids = {test: followed.get(test, []) for test in (*stored, *followed)}
    return {test: now for test, now in ids.items() if now != stored.get(test)}


def _named(arguments: argparse.Namespace, before: _ByTest, after: _ByTest) -> set[str]:
    known = before.keys() | after.keys()
    chosen = set()
    for pattern in arguments.patterns:
        found = select(redacted(pattern), known)
        if not found:
            names = after if "::" in pattern else {test.rpartition("::")[2] for test in after}
            raise PmuError(
                f"-k {pattern!r} matches no test in {arguments.new}.{did_you_mean(pattern, names)} "
                "Nothing was changed. `pytest-pmu show -v` lists a session's tests."
            )
        if found.isdisjoint(after) and not arguments.prune:
            raise PmuError(
                f"-k {pattern!r} matches only tests that {arguments.new} lacks, such as {min(found)!r}. "
                "Nothing was changed. Measure them again, or remove them from the baseline with --prune."
            )
        chosen |= found
    return chosen


def _changed(before: _ByTest, after: _ByTest, new: Session) -> set[str]:
    """The tests that the gate does not find unchanged. Accepting the others would hide slow drift."""

    def is_unchanged(test: str) -> bool:
        rows = compare_test(before[test], after[test], (new.tolerances,))
        return all(row.verdict in ("unchanged", None) and row.base is not None for row in rows)

    unchanged = {test for test in before.keys() & after.keys() if is_unchanged(test)}
    return (before.keys() | after.keys()) - unchanged


def _refuse_uncounted(before: _ByTest, replacements: Replacements) -> None:
    for test, measurements in replacements.items():
        earlier = figures_of(before.get(test, ()))
        for key, (measurement, reading) in figures_of(measurements).items():
            if reading.value is None and key in earlier and earlier[key][1].value is not None:
                raise PmuError(
                    f"{reading.name!r} of {label(measurement)!r} is counted in the baseline but not in the "
                    f"new run ({reading.reason!r}), so accepting would stop gating it. Nothing was changed. "
                    "Measure it where it can be counted, leave it out with -k, or add --allow-uncounted."
                )


def _table_lines(was: Sequence[Measurement], now: Sequence[Measurement]) -> Iterator[Line]:
    earlier, later = figures_of(was), figures_of(now)
    for key, (measurement, reading) in (earlier | later).items():
        old_measurement, old = earlier.get(key, (measurement, Reading(reading.name)))
        value = reading.value if key in later else None
        words = ["removed"] if key not in later else marks(measurement, reading)
        if key not in earlier:
            words.append("new")
        if old_measurement.backend != measurement.backend:
            words.append(f"was on {old_measurement.backend}")
        elif old_measurement.conditions != measurement.conditions:
            words.append("under other conditions")
        cells = (
            reading.name,
            format_value(old.value, old.unit),
            "not counted" if key in later and value is None else format_value(value, reading.unit),
            format_difference(old.value, value, old.unit) if old.value and value is not None else "",
            measurement.backend,
        )
        yield Line(label(measurement), cells, marks=words)
