"""Comparisons for the reports to show."""

from pytest_pmu.gate.evidence import tolerances_beside
from pytest_pmu.gate.judge import judge
from pytest_pmu.model import Acceptance, Frame, Line, Profile
from tests.sessions.builders import count, measured, own, profile_of, session_of

MARKUP = "</script><img src=x onerror=alert(1)> `a` \\| *b* [c](d) @e \x1b[31m\u202e\n$style"


def compared(base, new):
    return judge(session_of(*base), session_of(*new))


def large(size, *, every_nth_regresses=10, profile=None, **fields):
    """Test n rises by 1% + n/100,000 if it regresses. `profile` makes a measurement's from its count."""

    def run(changed):
        for n in range(size):
            value = 100_000 + (1000 + n if changed and n % every_nth_regresses == 0 else 0)
            profiles = (profile(value),) if profile else ()
            test = f"tests/unit/test_module_{n % 7}.py::test_case[{n:04}]"
            yield measured(test, readings=[count(value, noise=20)], profiles=profiles, **fields)

    return compared(run(False), run(True))


def with_extras(test, instructions=100_000, memory=1_000_000, **fields):
    """A measurement with figures that the test did not name."""
    unnamed = {"incidental": True, "extra": True}
    readings = [
        count(instructions),
        count(memory, "peak-memory", kind="varying", unit="B", **unnamed),
        count(3, "syscalls", kind="varying", **unnamed),
        count(instructions // 10, "allocations", incidental=True),
    ]
    return measured(test, readings=readings, **fields)


SOURCE = ["def parse(text):", *(f"    step_{number}(text)" for number in range(2, 41))]


def with_lines(test, costs, text=SOURCE):
    """A measurement of `parse`, whose lines cost 100 each unless `costs` has their number."""
    sizes = {number: costs.get(number, 100) for number in range(1, len(text) + 1)}
    lines = tuple(Line(number, cost, cost, number, text[number - 1]) for number, cost in sizes.items())
    total = sum(sizes.values())
    profile = profile_of({"test;parse": total})._replace(lines={("parse", "src/lib.py"): lines})
    return measured(test, total, profiles=(profile,))


def accepting():
    """One rise is accepted, another is not, and a third line matches no test."""
    acceptances = (Acceptance("test_a +20%", "commit 3f2a9c1"), Acceptance("test_typo +5%", "--pmu-accept"))
    base = session_of(measured("test_a"), measured(r"test_b[\xe9]"))
    new = session_of(
        measured("test_a", 1100), measured(r"test_b[\xe9]", 1300), against="3f2a9c1", acceptances=acceptances
    )
    return judge(base, new)


def as_evidence(test, line_cost, *, rest=100_000, source="total += each", function="parse"):
    """An unmarked test of two lines. The first calls `function`, and the second costs `rest`."""
    caller = Frame(test, file="test_x.py", line=1, own=True)
    stacks = {(caller, own(function)): line_cost, (caller, own("prepare")): rest}
    lines = {
        (test, "test_x.py"): (Line(2, 0, line_cost, 1, "parse(text)"), Line(3, 0, rest, 2, "prepare()")),
        (function, "src/lib.py"): (Line(7, line_cost, line_cost, len(source), source),),
    }
    profile = Profile("instructions", stacks)._replace(lines=lines)
    return measured(
        test, line_cost + rest, profiles=(profile,), evidence=True, tolerances=tolerances_beside(())
    )


def against_a_revision(base, new, **fields):
    return judge(session_of(*base), session_of(*new, against="3f2a9c1", **fields))
