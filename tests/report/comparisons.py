"""Comparisons for the reports to show."""

from pytest_pmu.gate.judge import judge
from tests.sessions.builders import count, measured, session_of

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
