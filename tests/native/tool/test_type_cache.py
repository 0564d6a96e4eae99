"""What looking up a type's attribute costs does not depend on where its name lies."""

import os

import pytest

from pytest_pmu.backends.valgrind.columns import UNSTEERED
from pytest_pmu.backends.valgrind.readings import readings_of
from pytest_pmu.events.catalog import EventCatalog
from pytest_pmu.native.allocator import find_allocator
from tests.native.tool.running import PYTHONS, run_script

pytestmark = [pytest.mark.needs("valgrind", "allocator"), pytest.mark.slow]

SCRIPT = """
    from collections import deque
    from functools import partial
    from itertools import repeat

    names = [sys.intern(f"name{number:05}") for number in range(10_000)]
    Base = type("Base", (), {name: name for name in names})
    class Class(Base): pass
    instance = Class()
    by_slot = {}
    for name in names:
        by_slot.setdefault(id(name) >> 3 & 0xFFF, []).append(name)

    def steady(case, work):
        for _ in range(12):
            count(case, work)

    def look_up(owner, names): deque(map(getattr, repeat(owner), names), 0)
    def computed(): look_up(instance, map("name{:05}".format, range(200)))
    def with_writes(written):
        for _ in range(100):
            setattr(written, "number", 1)
            look_up(instance, names[:20])

    together, apart = max(by_slot.values(), key=len)[:2], [each[0] for each in by_slot.values()][:2]
    for case, pair in ("together", together), ("apart", apart):
        steady(f"instance, {case}", partial(look_up, instance, pair * 500))
        steady(f"class, {case}", partial(look_up, Class, pair * 500))
    command("command", [sys.executable, "-c", "import json"])
    steady("computed", computed)
    results["right"] = all(getattr(instance, name) is name for name in names * 2)
    count("computed later", computed)
    steady("no writes", partial(with_writes, type("Other", (), {})))
    steady("writes", partial(with_writes, Class))
"""


@pytest.fixture(scope="module", params=PYTHONS)
def results(request, tmp_path_factory):
    if not os.path.exists(python := PYTHONS[request.param]):
        pytest.skip(f"needs a {request.param} Python")
    environment = {} if request.param == "free-threaded" else find_allocator().environment()
    return run_script(tmp_path_factory.mktemp("types"), SCRIPT, python=python, environment=environment)


@pytest.mark.parametrize("owner", ["instance", "class"])
def test_names_that_would_share_a_slot_cost_no_more(results, owner):
    assert results.count(f"{owner}, together") == pytest.approx(results.count(f"{owner}, apart"), rel=0.01)


@pytest.mark.parametrize("case", ["instance, together", "computed", "writes", "command"])
def test_every_lookup_is_recognised(results, case):
    assert not results.count(case, UNSTEERED)


def test_lookups_stay_right_when_there_are_more_than_the_cache_holds(results):
    assert results["right"]


def test_names_that_are_made_for_one_lookup_cost_the_same_whatever_the_cache_held(results):
    assert results.count("computed later") == pytest.approx(results.count("computed"), rel=0.01)


def test_setting_a_class_attribute_still_costs_the_lookups_that_it_invalidates(results):
    assert results.count("writes") > 1.2 * results.count("no writes")


def test_an_interpreter_that_is_not_recognised_has_the_cache_in_its_noise(results):
    counts = {**results["instance, apart"]["counts"], UNSTEERED: 1}
    (reading,) = readings_of(tuple(EventCatalog().parse("instructions")), counts, {})
    assert reading.noise > 3000
