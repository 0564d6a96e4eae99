"""For the benchmarks that compare unchanged code: a load to do it under, and how far each figure moved."""

import subprocess
import sys
from collections import Counter, defaultdict
from contextlib import ExitStack, contextmanager


@contextmanager
def busy_processes(count):
    with ExitStack() as processes:
        for _ in range(count):
            process = processes.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            processes.callback(process.kill)
        yield


def print_largest_moves(rows):
    """`rows` are of JSON reports."""
    by_figure = defaultdict(list)
    for row in rows:
        if row["base"] is not None and row["new"] is not None:
            by_figure[row["name"]].append(row)
    for figure, its_rows in by_figure.items():
        print(f"{figure}: {dict(Counter(row['verdict'] or 'not gated' for row in its_rows))}")
        sizes = {
            "nearest to its limit": lambda row: abs(row["change"] or 0) / (row["detectable"] or 1),
            "largest": lambda row: abs(row["new"] - row["base"]),
        }
        for label, size in sizes.items():
            row = max((row for row in its_rows if row["verdict"]), key=size, default=its_rows[0])
            share = (
                ""
                if row["change"] is None
                else f" ({row['change']:+.2%}, detects {row['detectable'] or 0:.1%})"
            )
            move = f"{row['new'] - row['base']:+,.0f}{share} from {row['base']:,.0f}"
            print(f"  {label}: {move}, in {row['test']}")
