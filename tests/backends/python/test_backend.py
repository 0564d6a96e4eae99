import dis
import sys
from pathlib import Path

from pytest_pmu.backends.protocol import ProcessContext
from pytest_pmu.backends.python.backend import PythonBackend
from pytest_pmu.events.catalog import EventCatalog
from pytest_pmu.measure.spans import Span, SpanCounter, call_in
from pytest_pmu.model import Scope


def tally(function, *arguments):
    groups, context = EventCatalog().parse("bytecodes,python-calls"), ProcessContext(Path(__file__).parent)
    counter = SpanCounter(
        lambda: PythonBackend().open(groups, Scope(), context, "beside counts"), ["bytecodes", "python-calls"]
    )
    span = Span(counter, "call")
    call_in(span, function, arguments, {})
    counter.close()
    return span.tally


def counts(function, *arguments):
    return tuple(reading.value for reading in tally(function, *arguments).readings)


def straight(a):
    b = a + 1
    return b * b


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def test_each_instruction_of_straight_code_counts_once_from_the_first_call():
    expected = sum(each.opname != "RESUME" for each in dis.get_instructions(straight))
    assert {counts(straight, 1) for _ in range(20)} == {(expected, 1)}


def test_calls_are_exact_and_resuming_a_generator_is_none():
    def numbers():
        yield from range(50)

    assert counts(fibonacci, 10)[1] == 177
    assert counts(lambda: sum(numbers()))[1] == 2
    assert counts(sorted, range(100)) == (0, 0)


def test_the_profile_adds_up_and_folds_recursion():
    result = tally(lambda: fibonacci(8))
    assert sum(result.profile.costs.values()) == result.readings[0].value
    assert sorted(map(len, result.profile.costs)) == [1, 2]


def test_calls_have_a_profile_of_their_own():
    (profile,) = tally(lambda: fibonacci(8)).extra_profiles
    assert (profile.event, sum(profile.costs.values())) == ("python-calls", 68)


def test_a_region_that_takes_the_tracer_is_not_undercounted():
    def displacing():
        sys.settrace(None)
        fibonacci(5)

    assert counts(displacing)[1] in (None, 16)
