"""What the reports' own words mean, for a reader who has seen no documentation."""

DETECTS = "Detects: the smallest change that would have failed the test."
NOT_GATED = "Not gated: shown for information. It does not decide whether the test passes."
NOISE = "how far a figure moves on unchanged code"
UNMARKED = "This test has no pmu marker, so only a large rise fails it, or a rise that many tests share."
OVERLAP = "A function or line may include what it calls, so these changes overlap and do not add up."
MEANINGS = {
    "regressed": "got worse by more than the tolerance and the noise",
    "not compared": "could not be held against the baseline in full",
    "inconclusive": "got worse by more than the tolerance, but that may be noise",
    "accepted": "got worse, which this change allows with a Pmu-Accept line",
    "slightly worse": "has no pmu marker, and rose by over 10%, but not by enough to fail",
    "improved": "got better by more than the tolerance",
    "new": "is not in the baseline",
    "removed": "is in the baseline, and no longer exists",
    "not measured": "had a figure earlier, and has none now",
    "not reached": "was not measured, since it runs none of the changed code",
    "not sampled": "has no pmu marker, and was not among those picked to measure the change",
    "not measurable": "has no pmu marker, and could not be measured on both sides",
    "unchanged": "stayed within the tolerance",
    "not gated": "is shown for information, and cannot fail",
    "drifting": "got worse in steps that were each too small to fail",
    "stepped": "got worse from one session to the next, and has not recovered",
    "recovered": "moved, and is back within the tolerance of where it began",
    "steady": "made no step, and is within the tolerance of where it began",
    "failing": "failed when it last ran, so it has no current figure",
    "measured once": "has no earlier figure to be compared with",
}
PARTS_OF_A_TEST = {
    "test": "of the whole test with its function fixtures",
    "first-test": "of the first run of the whole test with its function fixtures",
    "import": "of importing the modules that have changed",
    "setup": "of the shared fixtures and of importing the project's other modules",
}
"""For a figure such as `test(cpu-time)`, which belongs to no one region."""
_FIGURES = {
    "instructions": "the machine instructions that ran",
    "bytecodes": "the Python bytecode instructions that ran",
    "python-calls": "the calls of Python functions",
    "peak-memory": "the most memory held at once",
    "allocated-bytes": "all the memory asked for, even if it was freed again",
    "allocations": "the blocks of memory asked for",
    "gc-instructions": "the garbage collector's work",
    "syscalls": "the system calls made",
    "io-bytes": "the bytes that system calls read and wrote",
    "blocked-time": "the time spent sleeping or waiting",
    "estimated-cycles": "instructions, plus the cost of simulated cache misses",
    "cpu-time": "the CPU time of all its threads and processes",
    "wall-time": "the time that passed, without any spent waiting for a CPU",
    "peak-rss": "how far the resident memory of all its processes rose",
    "retained-bytes": "the memory that each further call leaves allocated",
    **PARTS_OF_A_TEST,
    "line": "the cost of the test's line that rose most, with all that it calls",
    "first": "the count of the first run, before any cache was warm",
    "mean": "the mean over the runs, which includes work that only some of them do",
}


def meaning_of(figure: str) -> str:
    """Empty for a figure that is not one of the default ones."""
    return _FIGURES.get(figure.partition("(")[0], "")
