"""Whether the two sides got the dependencies that their files ask for, and what to tell the user."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from packaging.version import Version

from pytest_pmu.against.baseline_checks import listed
from pytest_pmu.against.pins import Pin, allows
from pytest_pmu.model import Note

# pytest imports these for itself.
_OF_PYTEST = ("pytest", "pluggy", "iniconfig", "execnet", "coverage")
# pytest, this plugin or a new environment import these too, but so may a project.
_MAY_BE_OF_PYTEST = ("packaging", "pygments", "setuptools", "zstandard", "pyelftools")


class Dependencies(NamedTuple):
    """Of one side."""

    pins: Sequence[Pin]
    imported: Mapping[str, str]
    installed: Mapping[str, str]
    """What its own command installed, each with its `Distribution.release`."""


def changed_pins(then: Sequence[Pin], now: Sequence[Pin]) -> list[Pin]:
    """Those that one side has more often than the other. Moving one to another file is no change."""
    counts = Counter(pin[:3] for pin in then)
    counts.subtract(pin[:3] for pin in now)
    return [
        pin for pin in sorted({*then} ^ {*now}) if counts[pin[:3]] and not pin.name.startswith(_OF_PYTEST)
    ]


def ungated_pins(then: Dependencies, now: Dependencies, used: Collection[str]) -> str | None:
    """Why nothing counts as compared. `used` are the files of the repository that the tests read."""
    imported = {**then.imported, **now.imported}
    changed = [
        pin
        for pin in changed_pins(then.pins, now.pins)
        if pin.name in imported
        and (not pin.other_project or any(file.startswith(f"{pin.other_project}/") for file in used))
    ]
    missed = {pin: got for pin in changed if (got := _got_despite(pin, then, now, imported[pin.name]))}
    if not missed:
        return None
    names, files = listed({pin.name for pin in missed}), listed({pin.file for pin in missed})
    releases = listed({f"{pin.name} {got}" for pin, got in missed.items()})
    cause = f"the pin of {names} changed in {files}, but both sides ran with {releases}"
    if any(pin.name in now.installed for pin in missed):
        return f"{cause}. Have the install command follow that file, or bring the lock file up to date"
    return f"{cause}. Give --pmu-install=auto, or the command that installs the dependencies"


def _got_despite(pin: Pin, then: Dependencies, now: Dependencies, version: str) -> str | None:
    """The release that both sides got, unless it is right for both."""
    name = pin.name
    release = then.installed.get(name, version)
    if release != now.installed.get(name, version):
        return None
    if name in _MAY_BE_OF_PYTEST and now.installed and name not in {*then.installed, *now.installed}:
        return None  # a lock file also has those of the groups that were not installed
    if not allows(pin.asked, version):
        return release
    if name in then.installed or name in now.installed:
        return None
    # No installer has shown that both sides would get it.
    before, after = ([each for each in side.pins if each.name == name] for side in (then, now))
    if not (before and after):  # the side without it has had it from the user's environment
        return release if name in (now if before else then).imported else None
    has_other_extras = {each.extras for each in before} - {""} != {each.extras for each in after} - {""}
    return release if has_other_extras or _is_capped(before, after, version) else None


def _is_capped(before: Sequence[Pin], after: Sequence[Pin], version: str) -> bool:
    """Whether the change rules out a later version, which the revision might have got."""
    limits = re.findall(r"\d+(?:\.\d+)*", " ".join(pin.asked for pin in (*before, *after)))
    with suppress(ValueError):
        later = (
            each for limit in limits for each in _at_and_above(limit) if Version(each) > Version(version)
        )
        return any(
            all(allows(pin.asked, each) for pin in before)
            and not all(allows(pin.asked, each) for pin in after)
            for each in later
        )
    return True


def _at_and_above(limit: str) -> Iterator[str]:
    """The versions near a limit at which a range may begin or end."""
    parts = [*map(int, limit.split(".")), 0, 0, 0]
    yield limit
    for place, part in enumerate(parts):
        yield ".".join(map(str, [*parts[:place], part + 1]))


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
