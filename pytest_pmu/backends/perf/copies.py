"""Making glibc copy and fill memory in loops, whose instructions grow with the size.

On x86 it otherwise uses one `rep` instruction from about 2 kB, which a PMU counts once.
"""

from collections.abc import Mapping
from typing import Any

from pytest_pmu.machine import architecture
from pytest_pmu.unpatched import os

VARIABLE = "GLIBC_TUNABLES"
# Neither way serves every version, and glibc ignores a name that it does not know. The thresholds exist
# from 2.32 on. From 2.41 on, hiding ERMS no longer keeps memset from `rep`.
_THRESHOLDS = ("glibc.cpu.x86_rep_movsb_threshold", "glibc.cpu.x86_rep_stosb_threshold")
_NEVER = str(2**62)  # some versions compare it as a signed number
_FEATURE_LISTS = ("glibc.cpu.hwcaps", "glibc.tune.hwcaps")  # the second is its name in 2.28
_FEATURES = ("ERMS", "Prefer_ERMS", "Prefer_FSRM")


def needs_tunables() -> bool:
    """On aarch64 glibc loops by itself, except on a CPU with `mops`, where no tunable makes it do so."""
    return architecture() == "x86_64"


def tunables_with_loops(given: str) -> str:
    """A value of GLIBC_TUNABLES that keeps all other settings of the given one."""
    pairs = (setting.partition("=") for setting in given.split(":"))
    settings = {name: value for name, equals, value in pairs if equals}
    settings.update(dict.fromkeys(_THRESHOLDS, _NEVER))
    for name in _FEATURE_LISTS:
        features = settings.get(name, "").split(",")
        kept = [each for each in features if each and each.removeprefix("-") not in _FEATURES]
        # Without the last comma, older versions go on to parse the rest of the environment as features.
        settings[name] = ",".join([*kept, *(f"-{each}" for each in _FEATURES), ""])
    return ":".join(f"{name}={value}" for name, value in settings.items())


def environment_with_loops(given: Mapping[Any, Any] | None) -> dict[str, str]:
    """The same for the `env` of `subprocess.run`, which may hold bytes and paths."""
    variables = os.environ if given is None else given
    environment = {os.fsdecode(name): os.fsdecode(value) for name, value in variables.items()}
    environment[VARIABLE] = tunables_with_loops(environment.get(VARIABLE, ""))
    return environment
