"""Does the gate, at default settings, catch realistic regressions and stay green on unchanged code?

python benchmarks/regressions/run.py                         # all parts
python benchmarks/regressions/run.py --part gate --set later polars fsync
python benchmarks/regressions/run.py --unchanged 10 --busy 2

plain   measures each case with neither plugin, and refuses one that costs less than 50% more
gate    gates the change with --pmu-against
stored  records the code before the change, and compares the code after it. It has no target
peer    does the same with pytest-benchmark, and also compares the unchanged code
memray  compares `peak-memory` with memray's peak, wherever either is above 1 MB

Each set is reported apart, and the exit status is 1 if one misses a target. cases.py says how to add a case.
"""

import argparse
import re
import sys
import tempfile
from collections import Counter
from functools import cached_property
from pathlib import Path

from cases import SETS, Checkout, load
from unchanged import busy_processes, print_largest_moves

PARTS = ("plain", "gate", "stored", "peer", "memray")
PLAIN_RUNS = 3
PEER_THRESHOLD = 0.1
# Code that is part of a function's text, and that Python names apart.
COMPREHENSION = re.compile(r"(\.<locals>)?\.<(listcomp|setcomp|dictcomp|genexpr)>")


def amount(value, costs):
    return f"{value / 1e6:.2f} MB" if "memory" in costs else f"{value * 1e3:.1f} ms"


def counted(rows):
    return [row for row in rows if row["base"] is not None and row["new"] is not None]


def with_verdict(rows, *verdicts):
    return [row for row in rows if row["verdict"] in verdicts]


def described(row):
    if row["change"] is not None:
        return f"{row['name']} {row['change']:+.1%}"
    return f"{row['name']} {row['base']} → {row['new']}"


def is_edited_function(case, culprit):
    function = COMPREHENSION.sub("", culprit["function"])
    is_named = case.edited in ([function], []) or function.startswith("import ")
    return is_named and culprit["file"] == f"shop/{case.name}.py"


class Benchmark:
    """The parts, on one set of cases. Each prints its result and returns whether it met its targets."""

    def __init__(self, folder, cases):
        self.folder, self.cases = folder, cases

    def checkout(self, label, **options):
        return Checkout(self.folder, label, self.cases, **options)

    @cached_property
    def baseline(self):
        return self.checkout("gate-before").record()

    @cached_property
    def changed_rows(self):
        checkout = self.checkout("gate-after", changed=True)
        rows = checkout.compare(self.baseline)
        notes = (note for note in checkout.read("report.json")["notes"] if note["code"] == "own-allocator")
        files = {test.partition("::")[0] for note in notes for test in note["concerns"]}
        self.with_own_allocator = {case.name for case in self.cases if case.test_file in files}
        return rows

    def plain_run(self, label, changed):
        costs = self.checkout(label, changed=changed).plain()
        for case in self.cases:
            if case.costs in ("resident memory", "whole test"):  # what another case left would hide them
                alone = Checkout(self.folder, f"{label}-{case.name}", [case], changed=changed)
                costs |= alone.plain(*["--whole-test"] * (case.costs == "whole test"))
        return costs

    def plain(self):
        """The sides take turns, and each is given its best run, since other processes only add time."""
        befores, afters = [], []
        for number in range(PLAIN_RUNS):
            befores.append(self.plain_run(f"plain-before-{number}", False))
            afters.append(self.plain_run(f"plain-after-{number}", True))

        def best(case, costs):
            return [min(run[case.name][costs] for run in runs) for runs in (befores, afters)]

        print(
            f"{'case':26}{'library':9}{'kind':18}{'costs':16}{'before':>10}{'after':>10}{'ratio':>8}  a call"
        )
        refused = 0
        for case in self.cases:
            before, after = best(case, case.costs)
            enough = after >= 1.5 * before and after > 0
            refused += not enough
            amounts = f"{amount(before, case.costs):>10}{amount(after, case.costs):>10}"
            ratio = f"{after / before:.1f}×" if before else "-"
            call = " → ".join(amount(value, "time") for value in best(case, "time"))
            names = f"{case.name:26}{case.library:9}{case.kind:18}{case.costs:16}"
            print(f"{names}{amounts}{ratio:>8}  {call}{'' if enough else '  REFUSED'}")
        print(f"50% dearer or more: {len(self.cases) - refused} of {len(self.cases)} (target: all)")
        return not refused

    def gate(self):
        return self.print_verdicts(self.checkout("gate").against())

    def stored(self):
        self.print_verdicts(self.changed_rows)
        return True

    def print_verdicts(self, rows_by_case):
        results, named = Counter(), 0
        for case in self.cases:
            # A figure that could not be counted fails a run too, but has not seen the regression.
            rows = counted(rows_by_case[case.name])
            red, improved = with_verdict(rows, "regressed"), with_verdict(rows, "improved")
            result = "red" if red else "ONLY IMPROVED" if improved else "GREEN" if rows else "NOT COMPARED"
            results[result] += 1
            results["improved"] += bool(improved)
            print(f"{case.name:26}{case.kind:18}{result:15}{', '.join(map(described, red))}")
            for verdict in ("improved", "inconclusive"):
                if others := with_verdict(rows, verdict):
                    print(f"{'':59}{verdict}: {', '.join(map(described, others))}")
            culprits = red[0]["culprits"] if red else []
            if culprits and is_edited_function(case, culprits[0]):
                named += 1
            elif red:
                first = culprits[0]["function"] if culprits else "none"
                print(f"{'':59}FIRST CULPRIT: {first}, not {case.edited or 'its module'}")
        total = len(self.cases)
        backends = {row["backend"] for rows in rows_by_case.values() for row in rows}
        print(f"back end: {', '.join(sorted(backends))}")
        print(f"red: {results['red']} of {total} (target: 98%)")
        print(f"only `improved`: {results['ONLY IMPROVED']} (target: none)")
        print(f"with any figure that reads `improved`: {results['improved']}")
        print(f"the edited function is first in the first failing row: {named} of {total} (target: 85%)")
        return results["red"] >= 0.98 * total and not results["ONLY IMPROVED"] and named >= 0.85 * total

    def peer(self):
        """The rule of --benchmark-compare-fail, applied to its JSON. The peer has no target to meet."""
        base = self.checkout("peer-before").peer_means()
        runs = {
            "changed": self.checkout("peer-after", changed=True).peer_means(),
            "unchanged": self.checkout("peer-again").peer_means(),
        }
        print(f"{'case':26}{'changed':>11}{'unchanged':>11}")
        for name, mean in base.items():
            print(f"{name:26}" + "".join(f"{means[name] / mean - 1:+11.0%}" for means in runs.values()))
        for label, means in runs.items():
            red = sum(means[name] > mean * (1 + PEER_THRESHOLD) for name, mean in base.items())
            print(f"pytest-benchmark at mean:{PEER_THRESHOLD:.0%}, {label} code: red in {red} of {len(base)}")
        return True

    def memray(self):
        print(f"{'case':26}{'side':8}{'memray':>12}{'peak-memory':>13}  difference")
        within = []
        for side, key in (("before", "base"), ("after", "new")):
            peaks = self.checkout(f"memray-{side}", changed=side == "after").plain("--memray-peak")
            for name, rows in self.changed_rows.items():
                theirs = peaks[name]["memray"]
                ours = next((row[key] for row in rows if row["name"] == "peak-memory"), None)
                if max(theirs, ours or 0) <= 1e6:
                    continue
                if name in self.with_own_allocator:
                    print(
                        f"{name:26}{side:8}{theirs:12,}{ours or 0:13,}  a note says that memory is left out"
                    )
                    continue
                within.append(ours is not None and abs(ours - theirs) <= 0.05 * theirs)
                figure = "not counted" if ours is None else f"{ours:,.0f}"
                difference = f"{ours / theirs - 1:+.1%}" if ours is not None and theirs else "-"
                mark = "" if within[-1] else "  OUTSIDE"
                print(f"{name:26}{side:8}{theirs:12,}{figure:>13}  {difference}{mark}")
        print(f"within 5% of memray: {sum(within)} of {len(within)} (target: all, and at least one)")
        return bool(within) and all(within)

    def unchanged(self, seeds, busy):
        """The baseline is recorded without the busy processes. Odd seeds also shuffle the tests."""
        baseline, alarms, compared, figures = self.baseline, Counter(), 0, []
        for seed in seeds:
            checkout = self.checkout(f"unchanged-{seed}", shuffled=seed % 2 == 1)
            with busy_processes(busy):
                results = checkout.compare(baseline)
            for name, rows in results.items():
                wrong = with_verdict(rows, "regressed", "improved", "not-comparable", "missing")
                reasons = [f"{row['verdict']}, {described(row)}" for row in wrong]
                if not counted(rows):
                    reasons.append("nothing was compared")
                if reasons:
                    alarms[name] += 1
                    print(f"  seed {seed}, {name}: {'; '.join(reasons)}")
                figures += rows
            compared += len(results)
            print(f"seed {seed}: {alarms.total()} false alarms in {compared:,} comparisons so far")
        print_largest_moves(figures)
        print(f"false alarms by test, `improved` among them: {dict(alarms) or 'none'}")
        print(f"{alarms.total()} in {compared:,} comparisons, beside {busy} busy processes (target: none)")
        return not alarms


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("only", nargs="*", help="libraries, or parts of the names of the cases to run")
    parser.add_argument("--set", action="append", choices=SETS, help="may be repeated")
    parser.add_argument("--part", action="append", choices=PARTS, help="may be repeated")
    parser.add_argument(
        "--unchanged", type=int, default=0, metavar="N", help="compare unchanged code N times"
    )
    parser.add_argument("--busy", type=int, default=0, metavar="N", help="busy processes beside those runs")
    parser.add_argument("--seed", type=int, default=0, help="the first of those runs' seeds")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="work in this new folder, and keep it")
    options = parser.parse_args()
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists. Name a new folder.")
    if options.busy and not options.unchanged:
        parser.error("--busy needs --unchanged.")
    return options


def main():
    options = parse_options()
    sets = {name: cases for name in options.set or SETS if (cases := load(name, options.only))}
    if not sets:
        sys.exit(f"No case matches {options.only}.")
    sys.stdout.reconfigure(line_buffering=True)
    print(f"Python {sys.version.split()[0]}")
    met = []
    with tempfile.TemporaryDirectory() as scratch:
        for name, cases in sets.items():
            benchmark = Benchmark((options.keep or Path(scratch)).absolute() / name, cases)
            for part in dict.fromkeys(options.part or (() if options.unchanged else PARTS)):
                print(f"\nThe {name} set: {part}")
                met.append(getattr(benchmark, part)())
            if options.unchanged:
                print(f"\nThe {name} set: unchanged")
                seeds = range(options.seed, options.seed + options.unchanged)
                met.append(benchmark.unchanged(seeds, options.busy))
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
