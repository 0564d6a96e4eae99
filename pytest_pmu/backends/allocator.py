"""Whether a back end counts under the allocator whose cost never varies."""

from typing import TYPE_CHECKING, NamedTuple

from pytest_pmu.backends.protocol import ALLOCATOR_CONDITION, Conditions
from pytest_pmu.model import Note

if TYPE_CHECKING:
    from pytest_pmu.native.allocator import Allocator

_NOT_IN_BASELINE = Note(
    "older-method",
    "counted without the fixed-cost allocator, because the baseline was. "
    "A baseline recorded anew, without --pmu-compare, gives steadier counts.",
)


class AllocatorChoice(NamedTuple):
    """For the fields of the same names in a `Launcher`."""

    allocator: "Allocator | None"
    notes: tuple[Note, ...] = ()


def choose_allocator(recorded: Conditions | None) -> AllocatorChoice:
    """The allocator, unless it cannot be used here or the baseline's conditions, `recorded`, lack it."""
    from pytest_pmu.native.allocator import find_allocator

    found = find_allocator()
    if isinstance(found, str):
        text = f"counted without the fixed-cost allocator, which makes counts steadier: {found}"
        return AllocatorChoice(None, (Note("no-allocator", text),))
    if recorded is not None and ALLOCATOR_CONDITION not in recorded:
        return AllocatorChoice(None, (_NOT_IN_BASELINE,))
    return AllocatorChoice(found)
