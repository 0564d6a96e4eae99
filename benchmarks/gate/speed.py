"""What recording under valgrind costs: against pytest-codspeed's simulation, and for unmarked tests."""

import argparse
import tempfile

from suite import Checkout, chosen

CALLGRIND = ("env", "CODSPEED_ENV=local", "valgrind", "--tool=callgrind", "--instr-atstart=no")
RECORD = ("-p", "pmu", "--pmu-backend=valgrind", "--pmu-record=base.pmu")
UNMARKED = "".join(f"def test_{number}():\n    assert sum(range(400_000))\n" for number in range(500))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="the least time of these is taken")
    repeats = parser.parse_args().repeats
    names = [name for name in chosen([]) if not name.startswith(("numpy", "c_"))]
    with tempfile.TemporaryDirectory() as folder:
        ours, mixed = Checkout(f"{folder}/ours", 0, names), Checkout(f"{folder}/mixed", 0, names)
        peer = Checkout(f"{folder}/peer", 0, names, forms=("peer", "peer"))
        (mixed.path / "test_unmarked.py").write_text(UNMARKED)
        runs = {
            "ours": lambda: ours.pytest(*RECORD),
            "peer": lambda: peer.pytest(
                "-p", "codspeed", "--codspeed", "--codspeed-mode=simulation", prefix=CALLGRIND
            ),
            "mixed": lambda: mixed.pytest(*RECORD),
            "native": lambda: mixed.pytest("test_unmarked.py"),
        }
        for checkout in (ours, mixed, peer):  # so that every run finds its bytecode cached
            checkout.pytest("-p", "pmu", "-p", "codspeed", "--collect-only")
        # Interleaved, so that a busy spell does not fall on one side.
        times = [{label: run() for label, run in runs.items()} for _ in range(repeats)]
    best = {label: min(each[label] for each in times) for label in runs}
    print(f"{2 * len(names)} measured tests: {best['ours']:.1f} s, pytest-codspeed {best['peer']:.1f} s")
    print(f"  ratio {best['ours'] / best['peer']:.2f} (target: at most 1)")
    added = best["mixed"] - best["ours"]
    print(f"500 unmarked tests add {added:.1f} s, and take {best['native']:.1f} s by themselves")
    print(f"  ratio {added / best['native']:.2f} (target: at most 1.2)")


if __name__ == "__main__":
    main()
