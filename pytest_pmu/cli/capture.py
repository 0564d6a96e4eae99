"""`pytest-pmu capture`: read, compare and export sampled profiles."""

import argparse
import gc
import re
import sys
from argparse import Namespace
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

from pytest_pmu.cli import NO_ANSWER
from pytest_pmu.cli import capture_tables as tables
from pytest_pmu.cli.capture_inputs import Input, open_inputs
from pytest_pmu.cli.output import (
    add_output_arguments,
    check_output,
    chosen_form,
    emit_as_chosen,
    file_to_write,
    note,
)
from pytest_pmu.errors import PmuError
from pytest_pmu.files import replacing
from pytest_pmu.profiles.naming import Lines
from pytest_pmu.profiles.sampled import merged
from pytest_pmu.report.text import printable
from pytest_pmu.stacks import Profile

_FILE = "a perf.data file, a session, or - for standard input"
_TEXT_ROWS = 30
_OTHER_FORMS = (".svg", ".html", ".json", ".txt", ".csv", ".pb")
_Files = list[list[Input]]
"""For each file on the command line, the captures that it holds."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")

    def action(name: str, summary: str, files: int | str, act: object) -> argparse.ArgumentParser:
        sub = actions.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        sub.add_argument("files", nargs=files, metavar="FILE", help=_FILE)
        sub.add_argument("--test", metavar="ID", help="of a session, this test's captures only")
        sub.add_argument("--region", metavar="NAME", help="of a session, this region's captures only")
        sub.set_defaults(act=act)
        return sub

    stats = action("stats", "show the header, and count records and samples", "+", _stats)
    top = action("top", "list the functions by their own cost", "+", _top)
    diff = action("diff", "list how each function's cost changed from the first file to the second", 2, _diff)
    export = action("export", "write perf.data, pprof or folded stacks", 1, _export)
    for sub in (top, diff, export):
        sub.add_argument("--event", metavar="NAME", help="this event only")
        sub.add_argument("--lines", action="store_true", help="for perf.data, find files and lines (slower)")
    for sub in (top, diff):
        sub.add_argument(
            "--limit", type=_count, metavar="N", help=f"rows for each event, 0 for all (text: {_TEXT_ROWS})"
        )
    for sub in (stats, top, diff):
        add_output_arguments(sub)
    kinds = "*.pb.gz, *.folded, or else perf.data"
    export.add_argument("-o", "--output", type=file_to_write, required=True, metavar="OUT", help=kinds)
    export.add_argument(
        "--compress", choices=["zstd", "gzip", "none"], help="for perf.data (default: zstd; gzip for *.gz)"
    )
    export.add_argument("--used-mappings", action="store_true", help="leave out mappings that no sample hits")


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0")
    return int(text)


def run(arguments: Namespace) -> int:
    if arguments.files.count("-") > 1:
        raise PmuError("standard input can be read only once. Name a file for the other.")
    check_output(arguments.output, (Path(file) for file in arguments.files if file != "-"))
    with ExitStack() as stack:
        if gc.isenabled():  # decoding makes many objects and no cycles
            gc.disable()
            stack.callback(gc.enable)
        files = [open_inputs(file, arguments.test, arguments.region, stack) for file in arguments.files]
        arguments.act(arguments, files)
    sys.stdout.flush()
    for remark in (*_notes(files), *_truncations(files)):
        note(remark)
    return NO_ANSWER if _truncations(files) else 0


def _notes(files: _Files) -> list[str]:
    return [f"{capture.name}: {text}" for capture in chain(*files) for text in dict.fromkeys(capture.notes)]


def _truncations(files: _Files) -> list[str]:
    return [capture.truncation for capture in chain(*files) if capture.truncation]


def _show(arguments: Namespace, files: _Files, document: tables.Document, lines: Iterable[str]) -> None:
    more = {"notes": _notes(files), "truncated": " ".join(_truncations(files)) or None}
    emit_as_chosen(arguments, document | more, lines)


def _stats(arguments: Namespace, files: _Files) -> None:
    from pytest_pmu.perfdata.stats import statistics

    parts = []
    for capture in chain(*files):
        with capture.reader() as reader:
            parts.append({"name": capture.name, **statistics(reader)})
    _show(arguments, files, tables.stats_document(parts), tables.stats_lines(parts))


def _profiles(arguments: Namespace, inputs: Sequence[Input], *, stacks: bool = False) -> list[Profile]:
    lines: Lines = "all" if arguments.lines else "quick" if stacks else "none"
    found = merged([profile for capture in inputs for profile in capture.profiles(lines, stacks=stacks)])
    if arguments.event is None:
        return found
    wanted = arguments.event.lower()
    chosen = [profile for profile in found if profile.event.lower() == wanted]
    chosen = chosen or [
        each for each in found if _without_period(each.event).lower().rsplit(":", 1)[0] == wanted
    ]
    if not chosen:
        raise PmuError(f"{inputs[0].name} has no event {arguments.event!r}. Name one of: {_events(found)}.")
    return chosen


def _without_period(event: str) -> str:
    """An event's name without the term that says how often it was sampled, which costs do not depend on."""
    return re.sub(r"/(?:period|freq)=\w+/", ":", event).rstrip(":")


def _events(profiles: Sequence[Profile]) -> str:
    return printable(", ".join(profile.event for profile in profiles)) or "none"


def _limit(arguments: Namespace) -> int | None:
    default = _TEXT_ROWS if chosen_form(arguments) == "text" else 0
    return (default if arguments.limit is None else arguments.limit) or None


def _top(arguments: Namespace, files: _Files) -> None:
    document = tables.top_document(_profiles(arguments, [*chain(*files)]), _limit(arguments))
    _show(arguments, files, document, tables.top_lines(document))


def _diff(arguments: Namespace, files: _Files) -> None:
    sides = files
    if all(file[0].key for file in files):  # costs are absolute, so a test on one side only would be a change
        shared = {capture.key for capture in files[0]} & {capture.key for capture in files[1]}
        if not shared:
            raise PmuError(
                "the two sessions have no sampled test in common. Record both from the same tests."
            )
        sides = [[capture for capture in file if capture.key in shared] for file in files]
        for capture in chain(*files):
            capture.notes += [] if capture.key in shared else ["left out, as the other session lacks it"]
    elif any(file[0].key for file in files):
        files[1][0].notes.append("only a session has Python names, so the interpreter's rows have no peers")
    base, new = (_profiles(arguments, side) for side in sides)
    pairs = [
        (was, now) for now in new for was in base if _without_period(was.event) == _without_period(now.event)
    ]
    if not pairs:
        raise PmuError(
            f"the captures have no event in common: {_events(base)} in the first, "
            f"{_events(new)} in the second. Sample both on the same event."
        )
    document = tables.diff_document(pairs, _limit(arguments))
    _show(arguments, files, document, tables.diff_lines(document))


def _export(arguments: Namespace, files: _Files) -> None:
    (inputs,), output = files, arguments.output
    name = output.name.lower()
    if name.endswith(_OTHER_FORMS):
        raise PmuError(
            f"a capture cannot be exported as {output.suffix}. Name a .pb.gz file for pprof, a .folded file "
            "for flame graph tools, or a perf.data file."
        )
    if not name.endswith((".pb.gz", ".pprof", ".folded")):
        _export_perf_data(arguments, inputs)
        return
    implied = "none" if name.endswith(".folded") else "gzip"
    if arguments.used_mappings or arguments.compress not in (None, implied):
        raise PmuError(
            f"--compress and --used-mappings are for perf.data, and {output} is not that. Drop them."
        )
    profiles = _profiles(arguments, inputs, stacks=True)
    if name.endswith(".folded"):
        from pytest_pmu.profiles.folded import folded

        sampled = [profile for profile in profiles if profile.costs]
        if len(sampled) > 1:
            inputs[0].notes.append(f"folded stacks hold one event: {sampled[0].event}. --event picks another")
        data = folded(sampled[0]) if sampled else b""
    else:
        from pytest_pmu.profiles.pprof import pprof

        data = pprof(sorted(profiles, key=lambda profile: not profile.costs))
    with replacing(output) as file:
        file.write(data)


def _export_perf_data(arguments: Namespace, inputs: Sequence[Input]) -> None:
    from pytest_pmu.perfdata.rewrite import Compress, rewrite

    if arguments.event is not None:
        raise PmuError("a perf.data export keeps every event. Drop --event, or export to .pb.gz or .folded.")
    if len(inputs) > 1:
        listed = "".join(f"\n  {printable(capture.name)}" for capture in inputs[:10])
        raise PmuError(
            f"a perf.data file holds one capture, and there are {len(inputs)}. "
            f"Choose with --test and --region, from such as:{listed}"
        )
    compress: Compress = arguments.compress or ("gzip" if arguments.output.suffix == ".gz" else "zstd")
    with replacing(arguments.output) as file, inputs[0].reader() as reader:
        rewrite(reader, file, compress, used_mappings=arguments.used_mappings)
