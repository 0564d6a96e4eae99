"""Does the gate stay green on a real project's own unit tests, where their work has not changed?

python benchmarks/gate/unit_tests.py CLONE             # of a project such as tomlkit or click

Each run is of a copy at another path, with another environment size and test order, and with unused data
added to the package. Runs alternate between a stored baseline and --pmu-against.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from applications import cpu_time
from unchanged import busy_processes

_GIT = ("git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid")
_GATE_EACH = ("--pmu-all", "--pmu-select=all", "--pmu-tolerance=0.5%")


class Copy:
    def __init__(self, clone, parent, seed):
        self._chance = chance = random.Random(seed)
        self.path = Path(parent) / f"{seed}{'x' * chance.randrange(60)}"
        shutil.copytree(clone, self.path, ignore=shutil.ignore_patterns(".git", "__pycache__", ".pmu"))
        for words in (("init", "-q"), ("add", "-A"), ("commit", "-q", "-m", "Base")):
            subprocess.run([*_GIT, *words], cwd=self.path, check=True)
        source = self.path / "src" if (self.path / "src").is_dir() else self.path
        package = next(each for each in sorted(source.glob("*/__init__.py")) if each.parent.name != "tests")
        sizes = [chance.randrange(1, 900) for _ in range(chance.randrange(3000))]
        names = "".join(f"unused_{number} = 0\n" for number in range(chance.randrange(5)))
        with package.open("a") as file:
            file.write(f"\n{names}_UNUSED = [b'x' * size for size in {sizes}][::2]\n")
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(("PYTEST_", "PYTHONDONTWRITE"))}
        self.env.update(PADDING="x" * chance.randrange(4000), PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
        self.env.update(PYTHONPATH=str(source))
        self._pytest = [sys.executable, "-m", "pytest", "-q", "-p", "pmu"]

    def passing_tests(self):
        run = subprocess.run(
            [*self._pytest, "-rp", "--continue-on-collection-errors"],
            cwd=self.path,
            env=self.env,
            capture_output=True,
            text=True,
        )
        return [
            line.removeprefix("PASSED ") for line in run.stdout.splitlines() if line.startswith("PASSED ")
        ]

    def pytest(self, tests, *options):
        shuffled = self._chance.sample(tests, len(tests))
        cpu_time([*self._pytest, *_GATE_EACH, "--pmu-report=report.json", *options, *shuffled], self, (0, 1))
        return json.loads((self.path / "report.json").read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clone", type=Path)
    parser.add_argument("--tests", type=int, default=60, help="how many to draw")
    parser.add_argument("--comparisons", type=int, default=4)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--busy", type=int, default=0, help="busy processes beside the comparisons")
    options, verdicts, alarms = parser.parse_args(), Counter(), 0
    with tempfile.TemporaryDirectory() as folder:
        first = Copy(options.clone, folder, options.seed)
        tests = random.Random(options.seed).sample(first.passing_tests(), options.tests)
        first.pytest(tests, "--pmu-record=base.pmu")
        for number in range(1, options.comparisons + 1):
            baseline = f"--pmu-compare={first.path / 'base.pmu'}" if number % 2 else "--pmu-against=HEAD"
            with busy_processes(options.busy):
                report = Copy(options.clone, folder, options.seed + number).pytest(tests, baseline)
            verdicts.update(row["verdict"] for row in report["rows"] if row["name"] == "instructions")
            rows = (*report["rows"], *report["extras"])
            moved = [row for row in rows if row["verdict"] not in ("unchanged", "inconclusive", None)]
            for row in moved:
                print(f"  {row['test']}: {row['name']} {row['verdict']}, {row['base']} to {row['new']}")
            for each in report["not_compared"]:
                print(f"  {each['test']} was not compared: {each['cause']}")
            alarms += len({each["test"] for each in (*moved, *report["not_compared"])})
            print(f"{baseline.partition('=')[0]}: so far {dict(verdicts)}", flush=True)
    print(f"false alarms, `improved` among them: {alarms} in {verdicts.total():,} comparisons")
    return bool(alarms)


if __name__ == "__main__":
    sys.exit(main())
