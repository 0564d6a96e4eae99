"""Fuzz the reader of callgrind's dumps: `python tests/fuzz/fuzz_callgrind.py FOLDER_OF_DUMPS`."""

import sys
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["pytest_pmu"]):
    from pytest_pmu.backends.valgrind.callgrind.dump import read_totals
    from pytest_pmu.backends.valgrind.callgrind.functions import profile_of
    from pytest_pmu.errors import PmuError


def try_input(data):
    text = data.decode(errors="replace")
    with suppress(PmuError):
        for inclusive in (True, False):
            read_totals(text, inclusive_costs=inclusive)
        profile_of([0], lambda _: text, Path("/project"))


if __name__ == "__main__":
    atheris.Setup(sys.argv, try_input)
    atheris.Fuzz()
