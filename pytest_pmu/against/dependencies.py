"""What to tell the user about the dependencies of the two sides."""

from collections.abc import Collection, Iterator, Mapping

from pytest_pmu.against.baseline_checks import listed
from pytest_pmu.model import Note

# pytest imports these for itself.
_OF_PYTEST = ("pytest", "pluggy", "iniconfig", "execnet", "coverage")


def ungated_pins(changed_pins: Mapping[str, str], shared: Collection[str]) -> str | None:
    """Why nothing counts as compared. `shared` are the imported packages that no side installed itself."""
    names = [name for name in changed_pins if name in shared and not name.startswith(_OF_PYTEST)]
    if not names:
        return None
    files = listed({changed_pins[name] for name in names})
    return (
        f"the pin of {listed(names)} changed in {files}, but both sides ran with the version that is "
        "installed now. Give --pmu-install the command that installs the dependencies"
    )


def installed_differently(then: Mapping[str, str], now: Mapping[str, str]) -> Iterator[Note]:
    names = {name for name, _ in then.items() ^ now.items()}
    if changes := [f"{name} {then.get(name, 'none')} → {now.get(name, 'none')}" for name in names]:
        yield Note("installed-differently", f"installed differently: {listed(changes)}")


def borrowed(
    side: str, imported: Collection[str], own: Collection[str], others: Collection[str]
) -> Iterator[Note]:
    """A dependency that a change adds or removes is still found, if the user's environment has it.

    `own` are those that this side installed, and `others` those that the other side did.
    """
    if names := [name for name in others if name in imported and name not in own]:
        yield Note(
            "dependency-borrowed",
            f"{side} does not install {listed(names)}, but imported it from your environment. "
            "To gate having it against not having it, uninstall it there.",
        )
