"""How does `--pmu-all --pmu-against` judge the real history of libraries that have no benchmarks?

python benchmarks/against/history.py CASES.toml --clones FOLDER --python ENV/bin/python

The clones are yours, and are only read. The environment needs pytest-pmu and the tests' dependencies.
Each commit is gated against its first parent, with its own tests. A case is one of these:

[[case]]                     # a known regression, which should be red
clone = "jinja"
commit = "86b4b38d"
guilty = ["Environment._load_template"]      # or "<module>", for an import
pythonpath = "."
arguments = ["tests"]

[[case]]                     # ordinary history, which should mostly pass
clone = "click"
commit = "2c8cd3ac"
commits = 30                 # that one, and its first parents
pythonpath = "src"
arguments = ["tests"]
"""

import argparse
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from statistics import median
from typing import NamedTuple


class Gated(NamedTuple):
    causes: list[str]
    """Why it is red, apart from tests that fail by themselves."""
    culprits: list[str]
    """One for each red finding."""
    cost: float
    """CPU time, as a multiple of plain pytest's."""


def git(folder, *arguments):
    return subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout


def timed(command, folder, variables, log):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    with log.open("w") as output:
        subprocess.run(command, cwd=folder, env=variables, stdout=output, stderr=output, check=False)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def gate(case, commit, checkout, options):
    git(checkout, "checkout", "-qf", commit)
    git(checkout, "clean", "-qxdf", "-e", "__pycache__")
    paths = [checkout / case["pythonpath"], *options.pythonpath]
    variables = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, paths))}
    command = [options.python, "-m", "pytest", "-q", "-p", "no:cacheprovider", *case["arguments"]]
    log = options.keep / f"{case['clone']}-{commit[:8]}.log"
    report = log.with_suffix(".json")
    report.unlink(missing_ok=True)
    plain = timed(command, checkout, variables, log)
    gating = ["--pmu-all", "--pmu-against=HEAD~", "--pmu-no-cache", f"--pmu-report={report}"]
    cost = timed([*command, *gating], checkout, variables, log) / plain
    if not report.exists():
        return Gated([f"no answer: {log.read_text().strip().splitlines()[-1]}"], [], cost)
    result = json.loads(report.read_text())
    red = [finding for finding in result["findings"] if finding["fails"]]
    causes = [f"{each['text']} ({each['worst']['name']})" for each in red]
    causes += (f"{each['test']}: {each['cause']}" for each in result["not_compared"] if each["fails"])
    causes += (text for text in result["objections"] if not text.startswith("pytest reports a failure"))
    return Gated(causes, [each["culprit"]["function"] if each["culprit"] else "" for each in red], cost)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", type=Path)
    parser.add_argument("only", nargs="*", help="clones, or beginnings of commits")
    parser.add_argument("--clones", type=Path, required=True)
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--pythonpath", action="append", default=[], help="such as a folder of shims")
    parser.add_argument("--keep", type=Path, help="a folder for each run's output and report")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    regressions, ordinary = [], []
    for case in tomllib.loads(options.cases.read_text())["case"]:
        if options.only and not (
            case["clone"] in options.only or case["commit"].startswith(tuple(options.only))
        ):
            continue
        with tempfile.TemporaryDirectory() as folder:
            options.keep = (options.keep or Path(folder)).absolute()
            options.keep.mkdir(parents=True, exist_ok=True)
            git(folder, "clone", "-q", options.clones.absolute() / case["clone"])
            checkout, results = Path(folder, case["clone"]), []
            listed = git(checkout, "rev-list", "--first-parent", f"-{case.get('commits', 1)}", case["commit"])
            for commit in listed.split():
                results.append(gated := gate(case, commit, checkout, options))
                verdict = "; ".join(gated.causes[:3]) or "green"
                print(f"{case['clone']} {commit[:8]} {gated.cost:5.1f}× {verdict}")
        if "guilty" in case:
            first = re.sub("^import .*", "<module>", gated.culprits[0]) if gated.culprits else None
            regressions.append((bool(gated.culprits), first in case["guilty"]))
        else:
            ordinary += results
            print(
                f"{case['clone']}: the median takes {median(each.cost for each in results):.1f}× plain pytest"
            )
    if regressions:
        red, named = map(sum, zip(*regressions, strict=True))
        print(f"of {len(regressions)} regressions, {red} are red, and {named} name the guilty function first")
    if ordinary:
        print(
            f"of {len(ordinary)} ordinary commits, {sum(bool(each.causes) for each in ordinary)} are blocked"
        )


if __name__ == "__main__":
    main()
