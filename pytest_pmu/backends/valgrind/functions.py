"""The cost of each native function in callgrind's dumps."""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from pytest_pmu.backends.protocol import Tally
from pytest_pmu.backends.valgrind.dump import is_allocator
from pytest_pmu.model import Profile, Stack
from pytest_pmu.profiles.frames import native_frame

_PLACE = re.compile(r"^(ob|fl|fn)=(.*)\n((?:(?!ob=|fl=|fn=).*\n)*)", re.M)
_COST = re.compile(r"^(calls=.*\n)?(\d{1,10}) (\d{1,20})", re.M)


def profile_of(tally: Tally, read_dump: Callable[[int], str], root: Path) -> Profile | None:
    """Self costs, without the allocator's, which the count leaves out too."""
    costs: Counter[Stack] = Counter()
    for text in map(read_dump, tally.dumps):
        place = {"ob": "", "fl": ""}
        for kind, name, lines in _PLACE.findall(text):
            if kind != "fn":
                place[kind] = "" if name == "???" else name
            elif not is_allocator(name) and (
                own := [(int(n), int(c)) for call, n, c in _COST.findall(lines) if not call]
            ):
                # An address differs from build to build.
                function = "(no symbol)" if name.startswith("0x") else name.partition("@")[0]
                frame = native_frame(function, place["ob"], place["fl"], own[0][0], root)
                costs[(frame,)] += sum(cost for _, cost in own)
    return Profile("instructions", dict(+costs)) if costs else None
