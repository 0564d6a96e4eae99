"""Telling a difference between two builds from a difference between their sources."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from pytest_pmu.against.baseline_checks import listed
from pytest_pmu.against.checkout import Checkout
from pytest_pmu.errors import PmuError
from pytest_pmu.model import Note
from pytest_pmu.symbols import elf

_NATIVE_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".pyx", ".pxd", ".rs", ".go", ".zig", ".f90")
_PROSE = (".md", ".rst")
# Building in another folder can reorder functions, and so change the padding between them.
_SAME_SIZE = 0.01
_REMEDY = (
    "Build both with the same command and flags: either rebuild today's code as --pmu-build builds the "
    "revision, or give --pmu-build the command that built today's. An editable install often has other "
    "flags than an ordinary one."
)


def check_builds(checkout: Checkout, used: Mapping[Path, Path], changed: Collection[Path]) -> Iterator[Note]:
    """`changed` are the files that differ from the revision's. Raises PmuError if the builds must differ."""
    pairs = ((elf.load(str(file)), elf.load(str(todays)), todays) for file, todays in used.items())
    sizes = {todays: (a.section_size(".text"), b.section_size(".text")) for a, b, todays in pairs if a and b}
    imported = {todays for todays in used.values() if todays.suffix == ".py"}
    sources = [
        checkout.today / file
        for file in changed
        if file.suffix not in _PROSE
        and checkout.top / file not in checkout.tests.carried_tests
        and not any(each.parts[-2:] == (checkout.today / file).parts[-2:] for each in imported)
    ]
    unlike = {todays: pair for todays, pair in sizes.items() if pair[0] != pair[1]}
    for todays, (then, now) in unlike.items():
        if not sources and abs(now - then) > _SAME_SIZE * then:
            raise PmuError(
                f"the two sides are built differently: {checkout.shown(todays)} has the same sources, "
                f"but {then:,} bytes of machine code on the revision and {now:,} today. {_REMEDY}"
            )
    if unlike:
        yield Note(
            "binaries-differ",
            f"the machine code of {listed(map(checkout.shown, unlike))} differs. To see whether the sources "
            "or the builds are the cause, commit your changes and run with --pmu-against=HEAD.",
        )
    edited = [file for file in sources if file.suffix in _NATIVE_SOURCES and file.exists()]
    built = max((todays.stat().st_mtime for todays in sizes), default=None)
    if late := [checkout.shown(file) for file in edited if built and file.stat().st_mtime > built]:
        yield Note(
            "stale-build",
            f"{listed(late)} changed after today's code was built. Rebuild it: "
            "--pmu-build builds only the revision.",
        )
