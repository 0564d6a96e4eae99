import pytest

from pytest_pmu.model import Frame, Profile
from pytest_pmu.profiles.diff import culprits
from pytest_pmu.sessions.slimming import abridged

TEST = Frame("test_it", "", "test_it.py", 1, own=True)
PARSE = Frame("parse", "", "src/parse.py", 88, own=True)
HASH = Frame("hash", "_fast.so", "src/fast.c", 10, own=True)
LEAF = Frame("leaf", "", "src/leaf.py", 3, own=True, digest=7)
DEEPCOPY = Frame("deepcopy", "", "copy.py", 128)
EVAL = Frame("_PyEval_EvalFrameDefault", "libpython3.12.so.1.0")
MEMCPY = Frame("memcpy", "libc.so.6")


def named(base, new, **options):
    def profiles(by_event):
        return [Profile(event, costs) for event, costs in by_event.items()]

    return [(c.frame.function, c.delta) for c in culprits(profiles(base), profiles(new), **options)]


def test_the_interpreters_work_belongs_to_the_python_function():
    base = {(TEST, PARSE, EVAL): 1000, (TEST, PARSE, MEMCPY): 100, (TEST, EVAL): 50}
    new = {(TEST, PARSE, EVAL): 1900, (TEST, PARSE, MEMCPY): 200, (TEST, EVAL): 50}
    assert named({"instructions": base}, {"instructions": new}) == [("parse", 1000), ("memcpy", 100)]


def test_a_new_library_call_names_its_caller_then_the_library():
    base = {(PARSE, EVAL): 1000}
    new = {(PARSE, EVAL): 1010, (PARSE, DEEPCOPY, EVAL): 5000}
    assert named({"instructions": base}, {"instructions": new}) == [("parse", 5010), ("deepcopy", 5000)]


def test_bytecodes_name_the_function_where_the_main_profile_is_native():
    base = {"bytecodes": {(PARSE,): 100}, "instructions": {(EVAL,): 10_000}}
    new = {"bytecodes": {(PARSE,): 120}, "instructions": {(EVAL,): 11_000}}
    assert named(base, new) == [("parse", 20), (EVAL.function, 1000)]


def test_a_few_bytecodes_do_not_hide_own_native_code():
    base = {"bytecodes": {(PARSE,): 100}, "instructions": {(EVAL,): 10_000, (HASH,): 10_000}}
    new = {"bytecodes": {(PARSE,): 102}, "instructions": {(EVAL,): 10_040, (HASH,): 90_000}}
    assert named(base, new) == [("hash", 80_000)]


def test_a_trivial_own_change_follows_the_real_cause():
    base = {"instructions": {(HASH,): 1000, (MEMCPY,): 1000}}
    new = {"instructions": {(HASH,): 1200, (MEMCPY,): 11_000}}
    assert named(base, new) == [("memcpy", 10_000), ("hash", 200)]
    assert named(base, new, limit=1) == [("memcpy", 10_000)]
    assert named(base, new, rising=False) == []
    assert named(new, base, rising=False) == [("memcpy", -10_000), ("hash", -200)]


def test_a_function_that_moved_is_the_same_function():
    base, new = Profile("bytecodes", {(PARSE,): 100}), Profile("bytecodes", {(PARSE._replace(line=95),): 110})
    (culprit,) = culprits([base], [new])
    assert (culprit.delta, culprit.frame.line, culprit.event) == (10, 95, "bytecodes")


def test_different_events_are_never_compared():
    assert named({"cycles": {(HASH,): 1}}, {"instructions": {(HASH,): 100}}) == []


def test_sampling_noise_names_nobody():
    def sampled(count):
        return [Profile("cycles", {(HASH,): count * 1000}, {(HASH,): count})]

    assert culprits(sampled(100), sampled(115)) == ()
    (culprit,) = culprits(sampled(100), sampled(200))
    assert (culprit.delta, culprit.sampled) == (100_000, True)


def test_a_function_below_a_slimmed_baselines_floor_is_not_blamed_for_its_whole_cost():
    base = [Profile("instructions", {(PARSE,): 9000}, floor=500)]
    (culprit,) = culprits(base, [Profile("instructions", {(PARSE,): 9000, (MEMCPY,): 400, (HASH,): 2000})])
    assert (culprit.frame, culprit.delta, culprit.at_least) == (HASH, 1500, True)


def version(frame, digest):
    return frame._replace(digest=digest)


def looping(test, parse, turns):
    """PARSE calls LEAF in a loop, and the test calls it too."""
    test, parse = version(TEST, test), version(PARSE, parse)
    return Profile(
        "instructions", {(test, parse): 10 * turns, (test, parse, LEAF): 1000 * turns, (test, LEAF): 90_000}
    )


def listed(base, new, **options):
    return [(c.frame.function, c.delta) for c in culprits(base, new, **options)]


@pytest.mark.parametrize("cut", [lambda profile: profile, abridged], ids=["whole", "abridged"])
def test_an_edited_caller_answers_for_its_unedited_callees(cut):
    base = [cut(looping(1, 1, 10))]
    assert listed(base, [looping(1, 2, 15)]) == [("parse", 5050), ("leaf", 5000)]
    assert listed(base, [looping(2, 2, 15)]) == [("parse", 5050), ("leaf", 5000)]
    assert listed(base, [looping(1, 2, 5)], rising=False) == [("parse", -5050), ("leaf", -5000)]
    assert listed(base, [looping(1, 1, 15)]) == [("leaf", 5000)]


def test_an_edit_that_costs_nothing_is_not_blamed():
    base, new = ({(TEST, version(PARSE, n)): 500, (TEST, LEAF): 1000 * n} for n in (1, 2))
    assert named({"instructions": base}, {"instructions": new}) == [("leaf", 1000)]


def test_own_native_code_comes_before_the_python_that_only_calls_it():
    base, new = (
        {"instructions": {(PARSE,): 500 + cost}, "native instructions": {(EVAL,): 500, (HASH,): cost}}
        for cost in (1000, 3000)
    )
    assert named(base, new) == [("hash", 2000)]


def test_the_evaluator_is_not_named_beside_the_python_function():
    base = {"instructions": {(PARSE,): 600}, "native instructions": {(EVAL,): 500, (MEMCPY,): 100}}
    new = {"instructions": {(PARSE,): 900}, "native instructions": {(EVAL,): 700, (MEMCPY,): 200}}
    assert named(base, new) == [("parse", 300), ("memcpy", 100)]
    del base["instructions"]
    assert named(base, new) == [(EVAL.function, 200), ("memcpy", 100)]
