"""How often a red gate names the function and the line that were changed, under valgrind.

Each case is a module of a throw-away project, in which `«before¦after»` marks the planted change. All are
recorded in one run and compared in another, and the lines of every module move in between.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import culprit_cases
import culprit_later_cases
from culprit_cases import EXTENSION

SETS = {
    "The cases that the ranking was developed with": culprit_cases.CASES,
    "The cases written afterwards": culprit_later_cases.CASES,
}
CASES = culprit_cases.CASES | culprit_later_cases.CASES
CHANGE = re.compile("«(.*?)¦(.*?)»", re.S)
SHIFT = 3
FORMS = (
    "@pytest.mark.pmu\ndef test_{name}():\n    {name}.run()\n",
    "def test_{name}(pmu):\n    pmu({name}.run)\n",
)


def write_project(folder, *, changed):
    def version(text):
        return "\n" * (SHIFT * changed) + CHANGE.sub(lambda match: match[1 + changed], text)

    folder.mkdir()
    (folder / "pytest.ini").write_text("[pytest]\n")
    (folder / "shop").mkdir()
    (folder / "shop" / "fast.c").write_text(version(EXTENSION))
    include = f"-I{sysconfig.get_path('include')}"
    compiler = ["cc", "-O2", "-g", "-shared", "-fPIC", include, "-o", "shop/fast.so", "shop/fast.c"]
    subprocess.run(compiler, cwd=folder, check=True)
    for name, case in CASES.items():
        (folder / "shop" / f"{name}.py").write_text(version(case.source))
    tests = (FORMS[number % 2].format(name=name) for number, name in enumerate(CASES))
    (folder / "test_shop.py").write_text(
        "\n".join([f"import pytest\nfrom shop import {', '.join(CASES)}", *tests])
    )


def run(folder, *arguments, statuses=(0,)):
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, "-m", *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode not in statuses:
        sys.exit(f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def gated_rows(document):
    rows = (row for row in json.loads(document)["rows"] if row["name"] == "instructions")
    return {row["test"].partition("::test_")[2]: row for row in rows}


def edited_lines(case):
    """The numbers of the lines that the change wrote, in the changed file."""
    marked = CHANGE.sub(lambda match: "«" + match[2].replace("\n", "\n«"), "\n" * SHIFT + case.source)
    return [number for number, line in enumerate(marked.splitlines(), 1) if "«" in line]


def score(label, rows, cases):
    """A change in Python is found by line if it wrote the first culprit's first line. C has no lines."""
    print(f"\n{label}\n{'case':32}{'kind':13}{'change':>7}  rank  share  line  first culprit")
    ranks, shares, by_line = [], [], []
    for name, case in cases.items():
        row = rows[name]
        names = [culprit["function"] for culprit in row["culprits"]]
        rank = names.index(case.changed) + 1 if case.changed in names else 0
        share = row["culprits"][rank - 1]["delta"] / (row["new"] - row["base"]) if rank else 0
        ranks.append(rank)
        shares += [share] if rank else []
        first = row["culprits"][0] if names else {"lines": []}
        line = first["lines"][0]["line"] if first["lines"] else None
        found = line in edited_lines(case) and first["file"] == f"shop/{name}.py"
        by_line += [found] * (case.kind != "C")
        verdict = "-" if case.kind == "C" else "yes" if found else "NO"
        figures = f"{row['change']:+7.1%}  {rank or '-':>4}  {share:5.2f}  {verdict:>4}"
        print(f"{name:32}{case.kind:13}{figures}  {names[0] if names else ''}:{line or ''}")
    first, near = ranks.count(1), sum(1 <= rank <= 3 for rank in ranks)
    changes = [rows[name]["change"] for name in cases]
    print(f"the edited line is first in {sum(by_line)} of {len(by_line)} (target: 90%)")
    print(f"the function is first in {first} of {len(ranks)} (target: 90%), among the first three in {near}")
    print(f"the changes are of {min(changes):.1%} to {max(changes):.1%}")
    print(f"deltas are {min(shares):.2f} to {max(shares):.2f} of the count's")
    return first >= 0.9 * len(ranks) and sum(by_line) >= 0.9 * len(by_line)


def measure(parent):
    before, after = parent / "before", parent / "after-the-change"
    write_project(before, changed=False)
    write_project(after, changed=True)
    pytest = ("pytest", "-q", "-p", "pmu", "--pmu-backend=valgrind")
    run(before, *pytest, "--pmu-record=../base.pmu")
    run(parent, "pytest_pmu", "merge", "-o", "base.jsonl", "base.pmu")
    compare = ("--pmu-compare=../base.jsonl", "--pmu-record=../new.pmu", "--pmu-report=../gate.json")
    (parent / "gate.txt").write_text(run(after, *pytest, *compare, statuses=(1,)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="work in this new folder, and keep it")
    with tempfile.TemporaryDirectory() as scratch:
        parent = (parser.parse_args().keep or Path(scratch)).absolute()
        parent.mkdir(exist_ok=True)
        measure(parent)
        print(f"Python {sys.version.split()[0]}")
        diff = run(parent, "pytest_pmu", "diff", "base.pmu", "new.pmu", "--format=json", statuses=(1,))
        baselines = {".jsonl": gated_rows((parent / "gate.json").read_text()), ".pmu": gated_rows(diff)}
        met = [
            score(f"{title}, against a {suffix} baseline", rows, cases)
            for suffix, rows in baselines.items()
            for title, cases in SETS.items()
        ]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
