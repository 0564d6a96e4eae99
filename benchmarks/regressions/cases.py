"""The cases, read from SET/LIBRARY.toml, and throw-away checkouts of a project that holds them.

A set is a folder beside this file. `first` and `uncounted` were at hand while the default tolerances were
chosen, and `later` and `uncounted-later` were written afterwards. The `uncounted` sets hold costs that no
count of a region's instructions shows. A case is a table, whose name is that of its module:

change       one sentence on what the pull request did
kind         such as "waiting" or "memory held"
costs        what grows by half or more: "time" (the mean of the calls after the first), "first call",
             "memory" (tracemalloc's peak), "retained memory" (what it holds after each further call),
             "resident memory" (with ended children) or "whole test" (with its fixtures and its module)
application  the module shop/NAME.py, in which `«before¦after»` marks the changes, in at most one function
test         a file with one test, which calls `benchmark(function, *args)`. The module is imported as `app`.

project/ holds what the cases share: Django's settings, two models and the `orders` fixture.
"""

import ast
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import NamedTuple

sys.path.append(str(Path(__file__).parents[1] / "gate"))
from applications import commit_all

HERE = Path(__file__).parent
SETS = sorted({path.parent.name for path in HERE.glob("*/*.toml")})
COSTS = ("time", "first call", "memory", "retained memory", "resident memory", "whole test")
_CHANGE = re.compile("«(.*?)¦(.*?)»", re.S)


class Case(NamedTuple):
    name: str
    library: str
    change: str
    kind: str
    costs: str
    application: str
    test: str

    @property
    def test_file(self):
        return f"test_{self.name}.py"

    def source(self, *, changed):
        return _CHANGE.sub(lambda match: match[1 + changed], self.application)

    @property
    def edited(self):
        """The qualified names of the functions that differ. A valid case has at most one."""
        before, after = (dict(_functions(ast.parse(self.source(changed=side)))) for side in (False, True))
        return [name for name in before | after if before.get(name) != after.get(name)]


def _functions(scope, prefix=""):
    for node in scope.body:
        if isinstance(node, ast.ClassDef):
            yield from _functions(node, f"{prefix}{node.name}.")
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield prefix + node.name, ast.dump(node)


def load(set_name, patterns):
    """The set's cases whose name or library holds one of the patterns, or all if there is no pattern."""
    cases = {}
    for path in sorted((HERE / set_name).glob("*.toml")):
        for name, fields in tomllib.loads(path.read_text()).items():
            case = Case(name, path.stem, **fields)
            if name in cases:
                sys.exit(f"{path}: {name} is also in {cases[name].library}.toml. Rename one.")
            if case.costs not in COSTS:
                sys.exit(f"{path}: {name}: `costs` must be one of {COSTS}.")
            if len(case.edited) > 1:
                sys.exit(f"{path}: {name} may change one function, and changes {case.edited}.")
            cases[name] = case
    return [
        case
        for case in cases.values()
        if not patterns or any(pattern in case.name or pattern == case.library for pattern in patterns)
    ]


class Checkout:
    """Each label gives another path, environment size and heap."""

    def __init__(self, parent, label, cases, *, changed=False, shuffled=False):
        chance = random.Random(label)
        self.path = parent / f"{label}-{'x' * chance.randrange(60)}"
        self.cases = chance.sample(cases, len(cases)) if shuffled else cases
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(("PYTEST_", "PYTHONDONTWRITE"))}
        self.env.update(PADDING="x" * chance.randrange(4000), PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
        shutil.copytree(HERE / "project", self.path)
        sizes = [chance.randrange(1, 900) for _ in range(chance.randrange(3000))]
        with (self.path / "conftest.py").open("a") as conftest:
            conftest.write(f"\n\nBALLAST = [b'x' * size for size in {sizes}][::2]\n")
        for case in cases:
            (self.path / "shop" / f"{case.name}.py").write_text(case.source(changed=changed))
            (self.path / case.test_file).write_text(f"from shop import {case.name} as app\n{case.test}")

    def pytest(self, plugin, *arguments, statuses=(0,)):
        """Run every case in one pytest run, and leave its output in output.txt."""
        files = [case.test_file for case in self.cases]
        command = [sys.executable, "-m", "pytest", "-q", "-p", "django", "-p", plugin, *arguments, *files]
        with (self.path / "output.txt").open("w") as output:
            run = subprocess.run(command, cwd=self.path, env=self.env, stdout=output, stderr=output)
        if run.returncode not in statuses:
            sys.exit(f"{command} exited with {run.returncode}:\n{(self.path / 'output.txt').read_text()}")

    def read(self, name):
        return json.loads((self.path / name).read_text())

    def plain(self, *arguments):
        """What project/plain_fixture.py measures, by case."""
        self.pytest("plain_fixture", *arguments)
        return {case.name: self.read(f"plain/test_{case.name}.json") for case in self.cases}

    def against(self):
        """As `compare`, with the code before the changes as the revision."""
        commit_all(self.path)
        for case in self.cases:
            (self.path / "shop" / f"{case.name}.py").write_text(case.source(changed=True))
        return self._gate("--pmu-against=HEAD")

    def record(self):
        self.pytest("pmu", "--pmu-benchmark", "--pmu-record=base.pmu")
        return self.path / "base.pmu"

    def compare(self, baseline):
        """The rows by case: the gated ones, worst first, and then those that are only reported."""
        return self._gate(f"--pmu-compare={baseline}")

    def _gate(self, baseline):
        self.pytest("pmu", "--pmu-benchmark", baseline, "--pmu-report=report.json", statuses=(0, 1))
        report = self.read("report.json")
        rows = report["rows"] + report["reported"] + report["extras"]
        return {case.name: [row for row in rows if _is_of(case, row["test"])] for case in self.cases}

    def peer_means(self):
        """pytest-benchmark's mean time, by case."""
        self.pytest("benchmark", "--benchmark-max-time=0.25", "--benchmark-json=times.json")
        results = self.read("times.json")["benchmarks"]
        return {
            case.name: result["stats"]["mean"]
            for case in self.cases
            for result in results
            if _is_of(case, result["fullname"])
        }


def _is_of(case, test):
    return test.startswith(f"{case.test_file}::")
