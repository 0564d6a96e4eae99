"""A throw-away project that runs the workloads, in checkouts that differ in all that should not matter."""

import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

from applications import cpu_time
from workloads import WORKLOADS

HERE = Path(__file__).parent
_IMPORTS = [
    "argparse",
    "asyncio",
    "csv",
    "email.message",
    "fractions",
    "http.client",
    "statistics",
    "uuid",
    "zipfile",
]
_FORMS = {
    "body": "@pytest.mark.pmu\ndef test_{name}_body():\n    RUN[{name!r}]()\n",
    "call": "def test_{name}_call(pmu):\n    pmu(RUN[{name!r}])\n",
    "peer": "def test_{name}_{copy}(benchmark):\n    benchmark(RUN[{name!r}])\n",
}


class Checkout:
    """Each seed gives another path, environment size, set of imports, heap and test order."""

    def __init__(self, parent, seed, names, *, size=100, forms=("body", "call")):
        chance = random.Random(seed)
        self.path = Path(parent) / f"{seed}{'x' * chance.randrange(60)}"
        self.path.mkdir(parents=True)
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(("PYTEST_", "PYTHONDONTWRITE"))}
        self.env.update(PADDING="x" * chance.randrange(4000), PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
        shutil.copy(HERE / "workloads.py", self.path)
        if any(name.startswith("c_") for name in names):
            library = [
                "cc",
                "-O2",
                "-g",
                "-shared",
                "-fPIC",
                "-o",
                self.path / "libnative.so",
                HERE / "native.c",
            ]
            subprocess.run(library, check=True)
        tests = [_FORMS[form].format(name=n, copy=copy) for n in names for copy, form in enumerate(forms)]
        random.Random(seed).shuffle(tests)
        ballast = [chance.randrange(1, 900) for _ in range(chance.randrange(3000))]
        (self.path / "pytest.ini").write_text("[pytest]\n")
        (self.path / "test_workloads.py").write_text(
            "\n".join(
                [
                    f"import {', '.join(['pytest', *chance.sample(_IMPORTS, chance.randrange(5))])}",
                    f"BALLAST = [b'x' * size for size in {ballast}][::2]",
                    "from workloads import WORKLOADS",
                    f"RUN = {{name: WORKLOADS[name]({size}) for name in {chance.sample(names, len(names))}}}",
                    *tests,
                ]
            )
        )

    def pytest(self, *arguments, prefix=(), statuses=(0,)):
        """The CPU time that it took, with all that it started."""
        return cpu_time([*prefix, sys.executable, "-m", "pytest", "-q", *arguments], self, statuses)

    def compare(self, baseline):
        """The rows of `instructions`, and those of the extra figures."""
        self.pytest("-p", "pmu", f"--pmu-compare={baseline}", "--pmu-report=report.json", statuses=(0, 1))
        report = json.loads((self.path / "report.json").read_text())
        rows = report["rows"] + report["reported"] + report["extras"]
        return [row for row in rows if row["name"] == "instructions"], [row for row in rows if row["extra"]]


def chosen(patterns):
    return [name for name in WORKLOADS if not patterns or any(pattern in name for pattern in patterns)]
