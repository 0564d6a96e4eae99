from pytest_pmu.report.flames import flame_nodes
from pytest_pmu.sessions.slimming import abridged
from tests.sessions.builders import profile_of


def tree(base, new, limit=1000):
    return [(depth, node.frame.function, *node.costs) for depth, node in flame_nodes(base, new, limit)]


def test_each_node_has_its_cost_with_callees_on_both_sides():
    base, new = profile_of({"a": 1, "a;b": 10, "a;gone": 5}), profile_of({"a": 1, "a;b": 30, "c": 2})
    assert tree(base, new) == [
        (0, "all", 16, 33),
        (1, "a", 16, 31),
        (2, "b", 10, 30),
        (2, "gone", 5, 0),
        (1, "c", 0, 2),
    ]


def test_a_small_function_that_changed_outlasts_large_ones_that_did_not():
    steady = {f"f{n}": 1000 for n in range(50)}
    nodes = tree(profile_of(steady | {"a;b": 1}), profile_of(steady | {"a;b": 100}), limit=3)
    assert [node[1] for node in nodes] == ["all", "a", "b"]


def test_an_abridged_baseline_shows_no_change_where_there_is_none():
    profile = profile_of({f"main;f{n};lib.g{n % 40}": 1000 + n for n in range(100)})
    for nodes in (tree(abridged(profile), profile), tree(profile, abridged(profile))):
        assert len(nodes) > 24
        assert all(base == new for _, _, base, new in nodes)


def test_functions_without_callers_are_grouped_by_library_or_file():
    nodes = tree(None, profile_of({"libc.memcpy": 5, "libc.strlen": 4, "parse": 1}))
    assert [node[1] for node in nodes] == ["all", "libc.so", "memcpy", "strlen", "src/lib.py", "parse"]


def test_deep_recursion_is_no_obstacle():
    assert len(tree(None, profile_of({";".join(["f"] * 5000): 1}))) == 1000
