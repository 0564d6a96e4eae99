"""What to tell the user about the dependencies of the two sides."""

from collections.abc import Iterator, Mapping

from pytest_pmu.against.baseline_checks import listed
from pytest_pmu.against.checkout import Checkout
from pytest_pmu.model import Note, Session
from pytest_pmu.sessions.packages import packages_of


def ungated_dependencies(checkout: Checkout) -> Iterator[Note]:
    """For a run without --pmu-install."""
    if files := set(checkout.changed_pins.values()):
        yield Note(
            "dependencies-ungated",
            f"the dependencies changed in {listed(files)}, and that is not gated: both sides "
            "ran with the packages that are installed now. To gate it, give --pmu-install the command that "
            "installs them.",
        )
    if checkout.built and checkout.built.unused:
        yield Note(
            "built-dependencies-unused",
            f"--pmu-build installed {listed(checkout.built.unused)}, but both sides ran with your "
            "dependencies. To gate dependencies, give that command to --pmu-install instead.",
        )


def installed_differently(then: Mapping[str, str], now: Mapping[str, str]) -> Iterator[Note]:
    names = {name for name, _ in then.items() ^ now.items()}
    if changes := [f"{name} {then.get(name, 'none')} → {now.get(name, 'none')}" for name in names]:
        yield Note("installed-differently", f"installed differently: {listed(changes)}")


def borrowed_by_one_side(
    then: Mapping[str, str], now: Mapping[str, str], base: Session, run: Session
) -> Iterator[Note]:
    """A dependency that a change adds or removes is still found, if the user's environment has it."""
    sides = (
        ("the revision", base, now.keys() - then.keys()),
        ("today's side", run, then.keys() - now.keys()),
    )
    for side, session, of_the_other in sides:
        if names := of_the_other & packages_of(session).keys():
            yield Note(
                "dependency-borrowed",
                f"{side} does not install {listed(names)}, but imported it from your environment. "
                "To gate having it against not having it, uninstall it there.",
            )
