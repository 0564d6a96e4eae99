"""Does the gate stay green on unchanged code, and go red on 1% and 10% more work?

python benchmarks/gate/reliability.py                  # this machine's back end, at default settings
python benchmarks/gate/reliability.py --peer           # pytest-benchmark on the same workloads
"""

import argparse
import itertools
import json
import tempfile
from collections import Counter
from pathlib import Path

from suite import Checkout, chosen
from unchanged import busy_processes, print_largest_moves


def short(row):
    return row["test"].partition("::test_")[2]


def measure_gate(folder, names, seeds, baselines, comparisons, busy):
    unchanged, extras = [], []
    for _ in range(baselines):
        recording = Checkout(folder, next(seeds), names)
        recording.pytest("-p", "pmu", "--pmu-record=base.pmu")
        baseline = recording.path / "base.pmu"
        for _ in range(comparisons):
            checkout = Checkout(folder, next(seeds), names)
            with busy_processes(busy):
                counts, others = checkout.compare(baseline)
            unchanged += counts
            extras += others
            print(f"unchanged code: {dict(Counter(row['verdict'] for row in unchanged))}", flush=True)
    print(f"back end: {', '.join({row['backend'] for row in unchanged})}")
    alarms = [row for row in unchanged if row["verdict"] not in ("unchanged", "inconclusive")]
    alarms += [row for row in extras if row["verdict"] not in ("unchanged", None)]
    print(f"false alarms, `improved` among them: {len(alarms)} in {len(unchanged):,} comparisons")
    for row in alarms:
        print(f"  {short(row)}: {row['name']} {row['verdict']}, {row['change']}, noise {row['noise']}")
    moves = sorted(abs(row["change"]) for row in unchanged if row["change"] is not None)
    print(f"  counts moved by {moves[len(moves) // 2]:.4%} at the median, and by {moves[-1]:.2%} at most")
    print_largest_moves(extras)
    for percent in (1, 10):
        rows, _ = Checkout(folder, next(seeds), names, size=100 + percent).compare(baseline)
        missed = [row for row in rows if row["verdict"] != "regressed"]
        print(f"{percent}% more work: caught in {len(rows) - len(missed)} of {len(rows)}", flush=True)
        for row in missed:
            said = (
                "says so"
                if row["verdict"] == "inconclusive" or row["detectable"] > percent / 100
                else "DOES NOT SAY SO"
            )
            figures = f"{row['change']:+.2%}, detects {row['detectable']:.2%}"
            print(f"  {short(row)}: {row['verdict']}, {figures}: {said}")


def measure_peer(folder, names, seeds, comparisons):
    def medians(size):
        checkout = Checkout(folder, next(seeds), names, size=size, forms=("peer",))
        checkout.pytest("-p", "benchmark", "--benchmark-json=times.json")
        results = json.loads((checkout.path / "times.json").read_text())["benchmarks"]
        return {result["name"]: result["stats"]["median"] for result in results}

    base = medians(100)
    runs = {"unchanged code": [medians(100) for _ in range(comparisons)]}
    runs |= {f"{percent}% more work": [medians(100 + percent)] for percent in (1, 10)}
    # The rule of --benchmark-compare-fail=median:N%, applied to one set of runs for both values of N.
    for threshold in (0.005, 0.05):
        for label, results in runs.items():
            red = [result[name] > base[name] * (1 + threshold) for result in results for name in base]
            print(f"pytest-benchmark at median:{threshold:.1%}, {label}: red in {sum(red)} of {len(red)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("only", nargs="*", help="parts of the names of the workloads to run")
    parser.add_argument("--baselines", type=int, default=3)
    parser.add_argument("--comparisons", type=int, default=6, help="runs of unchanged code for each baseline")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--busy", type=int, default=0, help="busy processes beside the runs of unchanged code"
    )
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the checkouts")
    parser.add_argument("--peer", action="store_true")
    options = parser.parse_args()
    names, seeds = chosen(options.only), itertools.count(options.seed)
    print(f"{len(names)} workloads", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep.absolute() if options.keep else scratch
        if options.peer:
            measure_peer(folder, names, seeds, options.comparisons)
        else:
            measure_gate(folder, names, seeds, options.baselines, options.comparisons, options.busy)


if __name__ == "__main__":
    main()
