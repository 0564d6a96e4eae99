"""Dumps on disk. They are read outside valgrind, where parsing is eighty times faster."""

from collections import Counter, defaultdict
from itertools import count
from pathlib import Path

from pytest_pmu.backends.protocol import ProcessContext
from pytest_pmu.backends.valgrind.callgrind.dump import Totals, read_totals
from pytest_pmu.errors import PmuError

_numbers = count()


def ask_for_totals(context: ProcessContext, pattern: str) -> Totals | str:
    """In a worker: the sum of the dumps in its folder that match, or the reason why there is none."""
    assert context.ask, "not under valgrind"
    totals: Totals | str = context.ask(pattern)
    return totals


def take_dumps(folder: Path, pattern: str) -> Totals:
    """The sum of the dumps that match. They are renamed and kept, in case a profile is wanted."""
    raw, adjusted, spawned, numbers = Counter[str](), Counter[str](), False, []
    for path in sorted(folder.glob(pattern)):
        if path.stat().st_size:  # callgrind creates the file for its last dump at the start
            numbers.append(next(_numbers))
            path.replace(folder / f"kept.{numbers[-1]}")
            totals = read_totals(kept_dump(folder, numbers[-1]))
            raw.update(totals.raw)
            adjusted.update(totals.adjusted)
            spawned |= totals.spawned
    if not numbers:
        raise PmuError("callgrind wrote no dump. Check that the temporary folder has room.")
    # A Counter is slow to unpickle under valgrind.
    return Totals(defaultdict(int, raw), defaultdict(int, adjusted), spawned, tuple(numbers))


def kept_dump(folder: Path, number: int) -> str:
    return (folder / f"kept.{number}").read_text(encoding="utf-8", errors="replace")


def forget_dumps(folder: Path) -> None:
    for path in folder.glob("kept.*"):
        path.unlink()
