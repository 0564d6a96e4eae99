"""The extra figures: those that a recording or comparing test gates beside its count of work, unnamed."""

from collections.abc import Iterable
from functools import lru_cache

from pytest_pmu.errors import SpecError, did_you_mean
from pytest_pmu.events.names import identity, part_and_figure
from pytest_pmu.model import Note, Reading

WORK = ("instructions", "bytecodes")
"""The counts of work. A test has extra figures if it counts one of these."""
GC, PEAK, BLOCKED, ESTIMATE = "gc-instructions", "peak-memory", "blocked-time", "estimated-cycles"

NATIVE = "native"
"""The back end of these figures, and their source."""
NATIVE_FIGURES = CPU_TIME, WALL_TIME, RSS, RETAINED = "cpu-time", "wall-time", "peak-rss", "retained-bytes"
IN_TURNS = "in turns with the other side, in run "
"""How the encoding of a time begins that can be compared, and only with one of the same encoding."""

COLLECTOR_OFF = "with the garbage collector off"
"""The encoding of a peak that comes from the rounds alone. Any other has the rounds' peak in `raw`."""

NOISE_OF_A_WAIT = 4_000_000
"""On a busy machine, a thread or program that is waited for may get a CPU this many nanoseconds later."""

EXPLICIT_COLLECTION = Note(
    "explicit-collection",
    "it calls gc.collect(), which visits every object of the process. That cost is in gc-instructions, "
    "and grows with all that is imported.",
)

# docs/trust.md gives the noise that these were set from.
TOLERANCES = {
    PEAK: "20%+256kB",
    "allocated-bytes": "50%+1MB",
    "first": "25%+100k",
    "mean": "25%+20k",
    GC: "50%+100k",
    "syscalls": "50%+20",
    "io-bytes": "25%+64kB",
    BLOCKED: "25%+500us",
    ESTIMATE: "75%+100k",
    CPU_TIME: "30%+10us",
    WALL_TIME: "30%+500us",
    RSS: "20%+8MB",
    RETAINED: "25%+8kB",
}
"""By the name that `pmu_also` has. There, "first" and "mean" alone are those of the test's count of work."""
PARTS = {
    "": {},
    "test": {CPU_TIME: "30%+100us", WALL_TIME: "30%+1ms"},
    "first": {CPU_TIME: "30%+1ms", WALL_TIME: "30%+5ms"},
    "first-test": {CPU_TIME: "30%+2ms", WALL_TIME: "30%+5ms"},
    "import": {CPU_TIME: "30%+2ms", WALL_TIME: "30%+5ms"},
    "setup": {CPU_TIME: "30%+5ms", WALL_TIME: "30%+10ms"},
}
"""What the native figures are taken of, as in `import(cpu-time)`, with the tolerances that differ there."""
_IN_BYTECODES = {"first": "25%+2k", "mean": "25%+500"}
# Far below the tolerances' slack, a figure needs no culprits.
_LEAST_PROFILED = {
    PEAK: 50_000,
    "allocated-bytes": 200_000,
    "syscalls": 5,
    "io-bytes": 10_000,
    BLOCKED: 200_000,
    ESTIMATE: 100_000,
}


def worth_a_profile(readings: Iterable[Reading]) -> list[str]:
    """The names of the extra figures among these that are large enough to be told apart by line."""
    return [
        r.name for r in readings if r.name in _LEAST_PROFILED and (r.value or 0) > _LEAST_PROFILED[r.name]
    ]


def is_native(name: str) -> bool:
    return part_and_figure(name)[1] in NATIVE_FIGURES


def is_native_time(name: str) -> bool:
    return part_and_figure(name)[1] in (CPU_TIME, WALL_TIME)


@lru_cache(maxsize=1024)
def default_tolerance(name: str) -> str | None:
    """For one of these figures, whether the test names it or not. None for any other."""
    wrapper, inner = part_and_figure(identity(name))
    if inner in NATIVE_FIGURES:
        return PARTS.get(wrapper, {}).get(inner, TOLERANCES[inner])
    if not wrapper or (inner in TOLERANCES and inner != ESTIMATE):
        return TOLERANCES.get(inner)
    return {"instructions": TOLERANCES, "bytecodes": _IN_BYTECODES}.get(inner, {}).get(wrapper)


def checked_names(setting: str, names: Iterable[str]) -> tuple[str, ...]:
    """From a list such as "peak-memory, first". "none" and nothing at all give none."""
    words = [identity(word) for text in names for word in text.replace(",", " ").split()]
    if words in (["none"], ["all"]):
        return tuple(TOLERANCES) if words == ["all"] else ()
    for word in words:
        if word not in TOLERANCES and (is_native(word) or not default_tolerance(word)):
            advice = did_you_mean(word, TOLERANCES) or " To gate another event, name it in events=."
            raise SpecError(
                f"{setting} takes none, or some of {', '.join(TOLERANCES)}; not {word[:80]!r}.{advice}"
            )
    return tuple(dict.fromkeys(words))
