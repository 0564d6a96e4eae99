from pathlib import Path

from pytest_pmu.backends.valgrind.callgrind.functions import profile_of

DUMP = """events: Ir

ob=/lib/libpython3.12.so
fl=/build/ceval.c
fn=_PyEval_EvalFrameDefault
10 100
cob=/project/fast.so
cfn=squares
calls=1 5
11 1000

fl=/build/object.h
20 19

fn=PyLong_FromLong
30 300
cfn=malloc
calls=5 1
31 777

ob=/project/fast.so
fl=/usr/include/python3.12/object.h
fn=squares
770 1
fi=/project/src/fast.c
5 50
cfn=PyLong_FromLong
calls=5 30
6 500

ob=/lib/libc.so.6
fl=???
fn=malloc
0 777

totals: 1247
"""


def costs():
    profile = profile_of([0], lambda _: DUMP, Path("/project"))
    return {tuple(frame.function for frame in stack): (stack, cost) for stack, cost in profile.costs.items()}


def test_a_function_goes_on_where_only_its_file_changes():
    assert costs()[("_PyEval_EvalFrameDefault",)][1] == 119


def test_an_own_function_is_placed_in_its_source_and_not_in_an_inlined_header():
    (frame,), cost = costs()[("squares",)]
    assert (frame.file, frame.line, frame.own, cost) == ("src/fast.c", 5, True, 51)


def test_it_has_the_library_code_below_it_and_the_allocator_at_its_fixed_cost():
    found = {names: cost for names, (_, cost) in costs().items() if len(names) > 1}
    assert found == {("squares", "PyLong_FromLong"): 300, ("squares", "malloc"): 200}
