"""What the two sides pay before a test begins: importing, and the fixtures that it shares."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

from pytest_pmu.backends.protocol import Cost, ImportedModule
from pytest_pmu.events.extras import NATIVE_FIGURES
from pytest_pmu.measure.job import Preparation
from pytest_pmu.model import Frame


class Spent(NamedTuple):
    total: int
    by_module: Mapping[Frame, int]
    """Without the fixtures."""


def spent_on(own: Preparation, other: Preparation, figures: Collection[str]) -> dict[str, Spent]:
    """By name: the `import(…)` and `setup(…)` of these figures on one side, given the other.

    `import` is of the modules that differ between the sides. `setup` is of the project's other modules, and
    of the fixtures. A module that only one side imports is charged to its importer. Any other library is
    left out, since whichever module asks for it first pays for it.
    """
    modules, spent = own.modules, {}
    changed = {
        name for name, each in modules.items() if other.modules.get(name, each).checksum != each.checksum
    }
    payers = {name: _payer(name, modules, other.modules) for name in modules}
    for at, figure in enumerate(NATIVE_FIGURES[: len(Cost._fields)]):
        if figure not in figures:
            continue
        of_changed: Counter[Frame] = Counter()
        of_others: Counter[Frame] = Counter()
        for name, payer in payers.items():
            if payer in changed:
                of_changed[modules[payer].frame._replace(own=True)] += modules[name].cost[at]
            elif modules[payer].frame.own:
                of_others[modules[payer].frame] += modules[name].cost[at]
        if changed:
            spent[f"import({figure})"] = Spent(max(0, of_changed.total()), +of_changed)
        spent[f"setup({figure})"] = Spent(max(0, of_others.total() + own.fixtures[at]), +of_others)
    return spent


def _payer(name: str, modules: Mapping[str, ImportedModule], of_other_side: Collection[str]) -> str:
    passed = set()  # a module that is imported again may be its importer's importer
    while name not in of_other_side and name not in passed and modules[name].importer in modules:
        passed.add(name)
        name = modules[name].importer
    return name
