import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_pmu.backends.valgrind.callgrind.dump import COST_OF_ALLOCATOR_CALL, read_totals
from pytest_pmu.backends.valgrind.callgrind.launch import Callgrind
from pytest_pmu.backends.valgrind.checks import checks
from pytest_pmu.errors import PmuError

DUMP = """# callgrind format
events: Ir Dr
summary: 0

ob=/lib/libwork.so
fn=work
3 1000 50
cfn=realloc
calls=2 10
4 500 30
cfn=free@@GLIBC_2.2.5
calls=1 20
5 80

ob=/lib/libc.so.6
fn=realloc
10 100 10
cfn=malloc
calls=1 30
11 250 15
cfn=memcpy
calls=1 40
12 150 5

fn=malloc
30 250 15

fn=memcpy
40 150 5

fn=free@@GLIBC_2.2.5
20 80

totals: 1580 80
"""


def test_the_allocator_is_taken_out_with_all_that_it_calls():
    totals = read_totals(DUMP, inclusive_costs=True)
    assert totals.raw == {"Ir": 1580, "Dr": 80, "allocations": 2, "addresses hashed": 0}
    assert totals.adjusted == {"Ir": 1000 + 3 * COST_OF_ALLOCATOR_CALL, "Dr": 50, "allocations": 2}
    assert not totals.spawned


@pytest.mark.parametrize(("text", "inclusive"), [(DUMP, False), (DUMP.replace("4 500", "4 697000000"), True)])
def test_self_costs_are_used_where_inclusive_ones_are_garbage(text, inclusive):
    assert read_totals(text, inclusive_costs=inclusive).adjusted["Ir"] == 1150 + 3 * COST_OF_ALLOCATOR_CALL


@pytest.mark.parametrize("text", [DUMP[:-12], DUMP.replace("libwork", "\0" * 7)], ids=["cut short", "a hole"])
def test_an_incomplete_dump_is_an_error(text):
    with pytest.raises(PmuError, match="incomplete"):
        read_totals(text)


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.integers(0, len(DUMP)), st.integers(0, 30), st.text("0123456789 \n=fnc", max_size=10), st.booleans()
)
def test_damage_gives_totals_or_an_error(start, length, text, inclusive):
    try:
        totals = read_totals(DUMP[:start] + text + DUMP[start + length :], inclusive_costs=inclusive)
    except PmuError:
        return
    assert all(count >= 0 for count in totals.adjusted.values())


@pytest.mark.needs("valgrind")
def test_a_known_loop_counts_exactly():
    check = checks(Callgrind())[0]
    assert check.measure(None) == check.expected == 1_000_000
