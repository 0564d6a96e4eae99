"""The back ends that count work exactly, for tests that must hold on each."""

from dataclasses import dataclass

import pytest


@dataclass(frozen=True)
class Backend:
    name: str
    event: str
    turn: int
    """A lower bound on what one turn of `work` counts."""

    @property
    def options(self):
        return (f"--pmu-backend={self.name}", f"--pmu-events={self.event}")

    def source(self, text):
        return text.replace("EVENT", self.event).replace("TURN", str(self.turn))


PYTHON = Backend("python", "bytecodes", 5)
VALGRIND = Backend("valgrind", "instructions", 100)
EXACT = [
    pytest.param(PYTHON, id="python"),
    pytest.param(VALGRIND, id="valgrind", marks=[pytest.mark.needs("valgrind", "cc"), pytest.mark.slow]),
]

LIBRARY = """
    import os

    EXTRA = float(os.environ.get("EXTRA", 0))

    def work(turns):
        total = 0
        for number in range(round(turns * (1 + EXTRA))):
            total += number
        return total

    def note(event):
        with open("events.txt", "a") as file:
            print(event, file=file)
"""
