"""What the gate costs under valgrind, as ratios of CPU time in one run. A missed target gives status 1.

python benchmarks/gate/speed.py                        # all parts
python benchmarks/gate/speed.py small long             # against pytest-codspeed, and with no extra figures
python benchmarks/gate/speed.py applications           # against the last release, and red against green
python benchmarks/gate/speed.py parallel               # -n 2 against a serial run, in wall-clock time
python benchmarks/gate/speed.py native                 # --pmu-against with the native check and without
python benchmarks/gate/speed.py change                 # pull requests that reach few benchmarks, or none
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from applications import REGRESSIONS, Application, commit_all
from suite import Checkout, chosen

LAST_RELEASE = "15ec570"
CALLGRIND = ("env", "CODSPEED_ENV=local", "valgrind", "--tool=callgrind", "--instr-atstart=no")
RECORD = ("--pmu-backend=valgrind", "--pmu-record=base.pmu")
AGAINST_HEAD = ("-p", "pmu", "--pmu-backend=valgrind", "--pmu-against=HEAD", "--pmu-no-cache")
NO_NATIVE_CHECK = (
    "--pmu-also=peak-memory,allocated-bytes,first,mean,gc-instructions,syscalls,io-bytes,blocked-time,"
    "estimated-cycles"
)
NO_EXTRAS = "--pmu-also=none"
UNMARKED = "".join(f"def test_{number}():\n    assert sum(range(400_000))\n" for number in range(500))
NAMES = [name for name in chosen([]) if not name.startswith(("numpy", "c_"))]
LONG_SIZE = 10500  # about 70 million instructions on average


def codspeed(checkout):
    checkout.pytest("-p", "codspeed", "--collect-only")  # so that it finds its bytecode cached
    return lambda: checkout.pytest(
        "-p", "codspeed", "--codspeed", "--codspeed-mode=simulation", prefix=CALLGRIND
    )


def recording(checkout, *options):
    checkout.pytest("-p", "pmu", "--collect-only")
    return lambda: checkout.pytest("-p", "pmu", *RECORD, *options)


def against_peer_and_without_extras(label, ours, peer):
    yield label, recording(ours), "pytest-codspeed", codspeed(peer), 0.65
    yield label, recording(ours), "without the extra figures", recording(ours, NO_EXTRAS), 1.4


def small(folder):
    peer = Checkout(folder / "peer", 0, NAMES, forms=("peer", "peer"))
    yield from against_peer_and_without_extras(
        f"{2 * len(NAMES)} small tests", Checkout(folder, 0, NAMES), peer
    )


def long(folder):
    names = [name for name in NAMES if not name.startswith("addresses")][:20]
    ours = Checkout(folder, 0, names, size=LONG_SIZE, forms=("call",))
    peer = Checkout(folder / "peer", 0, names, size=LONG_SIZE, forms=("peer",))
    yield from against_peer_and_without_extras(f"{len(names)} long tests", ours, peer)


def parallel(folder):
    """It needs two idle cores."""
    names = [name for name in NAMES if not name.startswith("addresses")][:20]
    checkout = Checkout(folder, 0, names, size=LONG_SIZE)

    def elapsed(run):
        started = time.monotonic()
        run()
        return time.monotonic() - started

    spread, serial = recording(checkout, "-p", "xdist", "-n2"), recording(checkout)
    yield (
        f"{2 * len(names)} long tests with -n 2",
        lambda: elapsed(spread),
        "serial",
        lambda: elapsed(serial),
        0.7,
    )


def unmarked(folder):
    alone, mixed = Checkout(folder, 0, NAMES[:1]), Checkout(folder / "mixed", 0, NAMES[:1])
    (mixed.path / "test_unmarked.py").write_text(UNMARKED)
    without, both = recording(alone), recording(mixed)
    native = lambda: mixed.pytest("test_unmarked.py")  # noqa: E731
    yield "500 unmarked tests add", lambda: both() - without(), "by themselves", native, 1.2


def applications(folder):
    release = folder / "release"
    release.mkdir()
    archive = subprocess.check_output(
        ["git", "archive", LAST_RELEASE, "pytest_pmu"], cwd=Path(__file__).parents[2]
    )
    subprocess.run(["tar", "-x"], input=archive, cwd=release, check=True)
    for name in REGRESSIONS:
        now, slower = Application(name, folder / name), Application(name, folder / f"{name}2", slower=True)
        then = Application(name, folder / f"{name}1", PYTHONPATH=str(release))
        for each in (now, then, slower):
            each.pytest("--pmu-disable")
        compare = f"--pmu-compare={now.path / 'base.pmu'}"
        yield (
            name,
            lambda now=now: now.pytest(*RECORD),
            LAST_RELEASE,
            lambda then=then: then.pytest(*RECORD),
            1.3,
        )
        red = lambda slower=slower, compare=compare: slower.pytest(compare, status=1)  # noqa: E731
        yield f"{name}, red", red, "green", lambda now=now, compare=compare: now.pytest(compare), 1.7


def red(folder):
    """Every test rises by 5%, and so must be measured again."""
    base, same, slower = (Checkout(folder, n, NAMES, size=size) for n, size in enumerate((100, 100, 105)))
    recording(base)()
    options = ("-p", "pmu", f"--pmu-compare={base.path / 'base.pmu'}")
    yield (
        "all small tests red",
        lambda: slower.pytest(*options, statuses=(1,)),
        "green",
        lambda: same.pytest(*options),
        1.7,
    )


def native(folder):
    names = [name for name in NAMES if not name.startswith("addresses")][:20]
    projects = {
        f"{2 * len(NAMES)} small tests": Checkout(folder, 0, NAMES),
        f"{len(names)} long tests": Checkout(folder, 1, names, size=LONG_SIZE, forms=("call",)),
        **{name: Application(name, folder / name) for name in REGRESSIONS},
    }
    for label, project in projects.items():
        commit_all(project.path)
        gate = partial(project.pytest, *AGAINST_HEAD, "--pmu-select=all")
        yield label, gate, "without the native check", partial(gate, NO_NATIVE_CHECK), 1.25


def hundred_benchmarks(folder, fixture):
    """Each calls a function of its own in `library.py`."""
    names = [name for name in NAMES if not name.startswith("addresses")][:20]
    checkout = Checkout(folder, 0, names, size=LONG_SIZE, forms=())
    (checkout.path / "test_workloads.py").rename(checkout.path / "inputs.py")
    functions = (f"def work_{n}():\n    return RUN[{names[n // 5]!r}]()  # {n}\n" for n in range(100))
    tests = (f"def test_{n}({fixture}):\n    {fixture}(library.work_{n})\n" for n in range(100))
    (checkout.path / "library.py").write_text("\n".join(["from inputs import RUN", *functions]))
    (checkout.path / "test_library.py").write_text("\n".join(["import library", *tests]))
    (checkout.path / "README.md").write_text("A library.\n")
    commit_all(checkout.path)
    return checkout


def change(folder):
    code, docs = (hundred_benchmarks(folder / name, "pmu") for name in ("code", "docs"))
    library = code.path / "library.py"
    library.write_text(re.sub(r"(?m)  # \d?0$", " or None", library.read_text()))
    (docs.path / "README.md").write_text("A good library.\n")
    peer = codspeed(hundred_benchmarks(folder / "peer", "benchmark"))
    plain = partial(docs.pytest, "-p", "pmu", "--pmu-disable")
    yield "a change of docs", partial(docs.pytest, *AGAINST_HEAD), "plain pytest", plain, 4
    yield "10 of 100 long tests reached", partial(code.pytest, *AGAINST_HEAD), "pytest-codspeed", peer, 0.3


PARTS = {part.__name__: part for part in (small, long, parallel, unmarked, applications, red, native, change)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    parser.add_argument("--repeats", type=int, default=3, help="the least time of these is taken")
    options, missed = parser.parse_args(), False
    for part in options.parts or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            for label, ours, peers_label, peer, target in PARTS[part](Path(folder)):
                # Interleaved, so that a busy spell does not fall on one side.
                took, peer_took = map(
                    min, zip(*((ours(), peer()) for _ in range(options.repeats)), strict=True)
                )
                missed |= took > target * peer_took
                ratio = f"{took / peer_took:.2f} (target: at most {target})"
                print(f"{label}: {took:.1f} s; {peers_label}: {peer_took:.1f} s; ratio {ratio}", flush=True)
    return missed


if __name__ == "__main__":
    sys.exit(main())
