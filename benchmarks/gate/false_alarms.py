"""Does the native check stay green on unchanged code, on a quiet machine and on a loaded one?

python benchmarks/gate/false_alarms.py --runs 15
python benchmarks/gate/false_alarms.py --runs 16 --seed 100 --jobs 8 --busy 2

A run gates about a hundred tests against HEAD, after a comment was added to each module: the small workloads,
and suites with threads, pools, sockets, Django, pandas and polars. Work is counted in bytecodes and not
gated, which is quicker and leaves the native check the same. `--count instructions` takes the
default settings. Any red or `improved` test is a false alarm, and gives status 1.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from applications import SUITES, commit_all
from suite import Checkout, chosen
from unchanged import busy_processes, print_largest_moves

EDITED = ("workloads.py", "services.py", "report.py", "shop/views.py")
COUNTING = {
    "bytecodes": (
        *("--pmu-backend=python", "--pmu-max-time=0.01", "--pmu-tolerance=bytecodes=1000%"),
        "--pmu-also=cpu-time,wall-time,peak-rss,retained-bytes",
    ),
    "instructions": ("--pmu-backend=valgrind",),
}


def gate(folder, counting, seed):
    """The rows of one run, the tests that it compared or failed to, and the load at its end."""
    checkout = Checkout(folder, seed, [name for name in chosen([]) if not name.startswith("c_")])
    for suite in ("services", "pandas_report", "django_shop"):
        shutil.copytree(SUITES / suite, checkout.path, dirs_exist_ok=True)
    if counting == "bytecodes":  # that back end cannot count other processes. They are timed all the same.
        for path in (checkout.path / name for name in ("test_services.py", "test_frames.py")):
            path.write_text(path.read_text().replace("mark.pmu", "mark.pmu(children=False, threads=False)"))
    commit_all(checkout.path)
    for name in EDITED:
        with (checkout.path / name).open("a") as file:
            file.write(f"# {seed}\n")
    gating = ("--pmu-against=HEAD", "--pmu-select=all", "--pmu-report=report.json", *COUNTING[counting])
    checkout.pytest("-p", "pmu", "-p", "django", *gating, statuses=(0, 1))
    report = json.loads((checkout.path / "report.json").read_text())
    rows = [row for row in report["rows"] + report["extras"] if row["name"] != "bytecodes"]
    return rows, [f"{each['test']}: {each['cause']}" for each in report["not_compared"]], os.getloadavg()[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=4)
    parser.add_argument("--seed", type=int, default=0, help="that of the first run")
    parser.add_argument("--count", choices=COUNTING, default="bytecodes")
    parser.add_argument("--jobs", type=int, default=1, help="runs at once")
    parser.add_argument("--busy", type=int, default=0, help="busy processes beside them")
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.runs)
    every, totals = [], Counter()
    with (
        tempfile.TemporaryDirectory() as folder,
        busy_processes(options.busy),
        ThreadPoolExecutor(options.jobs) as pool,
    ):
        for seed, (rows, alarms, load) in zip(
            seeds, pool.map(partial(gate, folder, options.count), seeds), strict=True
        ):
            wrong = [row for row in rows if row["verdict"] not in ("unchanged", "inconclusive", None)]
            alarms += [f"{r['test']}: {r['name']} {r['verdict']}, {r['base']} → {r['new']}" for r in wrong]
            timed = {row["test"] for row in rows if "cpu-time" in row["name"]}
            totals.update(comparisons=len(timed), alarms=len(alarms), figures=len(rows))
            print(
                *(f"  {alarm}" for alarm in alarms), f"seed {seed}, load {load:.1f}: {dict(totals)}", sep="\n"
            )
            sys.stdout.flush()
            every += rows
    print_largest_moves(every)
    return bool(totals["alarms"]) or not totals["comparisons"]


if __name__ == "__main__":
    sys.exit(main())
