"""The allocator as a condition of counts."""

from pytest_pmu.backends import allocator
from pytest_pmu.errors import NotCounted
from pytest_pmu.native import call_costs


def test_builds_whose_costs_cannot_be_counted_compare_only_if_they_are_the_same(monkeypatch, tmp_path):
    def refuse(path, count):
        raise NotCounted("instructions", "there is no PMU")

    def conditions(name, content):
        library = tmp_path / f"libpytest_pmu_allocator.{name}.so"
        library.write_bytes(content)
        monkeypatch.setitem(allocator.environment_at_start, "LD_PRELOAD", str(library))
        return allocator.allocator_conditions(None)

    monkeypatch.setattr(call_costs, "call_costs", refuse)
    assert conditions("here", b"one") == conditions("there", b"one") != conditions("here", b"other")
