"""What the two sides pay before a test begins: importing, and the fixtures that it shares."""

from collections import Counter
from collections.abc import Collection, Mapping
from operator import attrgetter
from typing import NamedTuple

from pytest_pmu.backends.protocol import ImportedModule
from pytest_pmu.events.extras import CPU_TIME, RSS, WALL_TIME
from pytest_pmu.measure.job import Preparation
from pytest_pmu.model import Frame

_FIELDS = {CPU_TIME: "cpu_time", WALL_TIME: "wall_time", RSS: "resident_bytes"}  # of `Cost`


class Spent(NamedTuple):
    total: int
    by_module: Mapping[Frame, int]
    """Without the fixtures."""


def spent_on(own: Preparation, other: Preparation, figures: Collection[str]) -> dict[str, Spent]:
    """By name: the `import(…)` and `setup(…)` of these figures on one side, given the other.

    `import` is of the modules that differ between the sides. `setup` is of the project's other modules, and
    of the fixtures. A module that only one side needs is charged to its importer. Any other library is
    left out, since whichever module asks for it first pays for it.
    """
    modules, spent = own.modules, {}
    changed = {
        name for name, each in modules.items() if other.modules.get(name, each).checksum != each.checksum
    }
    payers = {name: _payer(name, modules, other.modules) for name in modules}
    # A test or a plugin may import on both sides what a changed package needs on only one.
    packages = {name.partition(".")[0] for name in changed}
    needed_by_other = _needed_by(other.modules, packages, ())
    paid_by_changed = {name: payer for name, payer in payers.items() if payer in changed}  # new ones too
    for name, importer in _needed_by(modules, packages, paid_by_changed).items():
        if name not in needed_by_other and importer in paid_by_changed:
            payers[name] = paid_by_changed[importer]
    for figure, field in _FIELDS.items():
        if figure not in figures:
            continue
        cost_in = attrgetter(field)
        of_changed: Counter[Frame] = Counter()
        of_others: Counter[Frame] = Counter()
        for name, payer in payers.items():
            if payer in changed:
                of_changed[modules[payer].frame._replace(own=True)] += cost_in(modules[name].cost)
            elif modules[payer].frame.own:
                of_others[modules[payer].frame] += cost_in(modules[name].cost)
        if changed:
            spent[f"import({figure})"] = Spent(max(0, of_changed.total()), +of_changed)
        spent[f"setup({figure})"] = Spent(max(0, of_others.total() + cost_in(own.fixtures)), +of_others)
    return spent


def _payer(name: str, modules: Mapping[str, ImportedModule], of_other_side: Collection[str]) -> str:
    passed = set()  # a module that is imported again may be its importer's importer
    while name not in of_other_side and name not in passed and modules[name].importer in modules:
        passed.add(name)
        name = modules[name].importer
    return name


def _needed_by(
    modules: Mapping[str, ImportedModule], packages: Collection[str], first: Collection[str]
) -> dict[str, str]:
    """What the packages' modules import, directly or not. Each has one that does, if possible of `first`."""
    own = [name for name in modules if name.partition(".")[0] in packages]
    needed = {name: name for name in own}
    for importer in sorted(own, key=lambda name: name not in first):
        waiting = [importer]
        while waiting:
            name = waiting.pop()
            for each in (*modules[name].imports, name.rpartition(".")[0]):
                if each in modules and each not in needed:
                    needed[each] = importer
                    waiting.append(each)
    return needed
