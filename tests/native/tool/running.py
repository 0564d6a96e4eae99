"""Running a script under the valgrind tool, and reading what its cases counted."""

import json
import os
import subprocess
import sys
import textwrap

from pytest_pmu.backends.valgrind.tool.profile import profiles_in
from pytest_pmu.native.tool import Tool, find_tool
from tests.support.needs import FREE_THREADED_PYTHON, ROOT

PYTHONS = {"this": sys.executable, "stripped": "/usr/bin/python3", "free-threaded": FREE_THREADED_PYTHON}
_PRELUDE = """\
import json, os, sys
from pathlib import Path
from pytest_pmu.backends.valgrind.tool.counting import Counted, RegionCounter, run_command
from pytest_pmu.backends.valgrind.tool.launch import CountingTool
from pytest_pmu.backends.valgrind.tool.layout_check import describe_python
from pytest_pmu.counters.known_work import loop_of
from pytest_pmu.model import Scope

FOLDER, results = Path(sys.argv[1]), {}

def keep(name, found):
    results[name] = found._asdict()

def count(name, function, **scope):
    counter = RegionCounter(Scope(**scope), FOLDER, profile=True)
    counter.prepare()
    counter.begin()
    function()
    counter.end()
    keep(name, counter.collect())

def command(name, argv, **options):
    keep(name, run_command(FOLDER, argv, CountingTool.command_options(options))[1])
"""
_ENDING = """
with open(FOLDER / "results.json", "w") as file:
    json.dump(results, file)
os._exit(0)
"""


def the_tool():
    tool = find_tool()
    assert isinstance(tool, Tool), tool
    return tool


class Results(dict):
    """By case: `counts` and `report`, or the `code` and `text` of the reason why it was not counted."""

    def __init__(self, folder):
        super().__init__(json.loads((folder / "results.json").read_text()))
        self.folder = folder

    def count(self, case, column="Ir"):
        assert "counts" in self[case], self[case]
        return self[case]["counts"][column]

    def profile(self, case, event="instructions"):
        (profile,) = (p for p in profiles_in([self[case]["report"]], self.folder) if p and p.event == event)
        return profile


def run_script(folder, source, *options, python=sys.executable, environment=(), under=None):
    """The script is `folder`/script.py, and `folder` is its project. `under` replaces the tool."""
    (folder / "prelude.py").write_text(_PRELUDE)
    script = f"from prelude import *\n{textwrap.dedent(source)}{_ENDING}"
    (folder / "script.py").write_text(script, encoding="utf-8")
    tool = under or [*the_tool().command(), f"--folder={folder}", f"--project={folder}"]
    done = subprocess.run(
        [*tool, "--quiet", "--vgdb=no", "--fair-sched=try", *options, python, folder / "script.py", folder],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": str(ROOT), "PYTHONHASHSEED": "0", **dict(environment)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return Results(folder)


def compile_c(folder, name, source, *flags):
    (folder / f"{name}.c").write_text(textwrap.dedent(source))
    subprocess.run(["cc", "-O1", "-g", "-o", name, f"{name}.c", *flags], cwd=folder, check=True)
