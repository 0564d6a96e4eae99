"""Lists what users of the installed pytest-pmu can rely on, through its public entry points alone.

Each part of the surface is a set of facts, so that an addition to the product only ever adds some.
data/surface.json is this script's output on release 0.1.0.
"""

import contextlib
import inspect
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from unittest import mock
from xml.etree import ElementTree

import pytest_pmu
from pytest_pmu.cli import main

DATA = Path(__file__).with_name("data")
# Objects whose keys are names of events, or describe one machine.
FREE_FORM = {"machine", "conditions", "values"}
CAPTURE_ACTIONS = ("stats", "top", "diff", "export")
JSON_COMMANDS = (
    "doctor",
    "list",
    "encode {page-faults,task-clock}:u",
    "eval IPC instructions=2 cycles=1",
    "show base.pmu",
    "diff base.pmu slower.pmu --strict",
    "history stored",
    "accept base.jsonl slower.pmu",
    "capture stats base.pmu",
    "capture top base.pmu",
    "capture diff base.pmu slower.pmu",
)
OTHER_COMMANDS = (
    "--version",
    "diff base.pmu base.pmu",
    "diff base.pmu absent.pmu",
    "diff base.pmu slower.pmu -o diff.md",
    "show base.pmu -o show.html",
    "show killed.journal",
    "merge -o recovered.pmu killed.journal",
    "merge -o both.pmu base.pmu slower.pmu",
    "accept base.jsonl slower.pmu -k absent",
    "encode no-such-event",
    "no-such-command",
)

CONFTEST = """
import json

def keep(name, document):
    with open(f"{name}.json", "w") as file:
        json.dump(document, file)

def pytest_pmu_metrics(config): return {"twice": "2 * bytecodes"}
def pytest_pmu_machine(config): return {"rack": 7}
def pytest_pmu_measured(config, measurement): keep("pytest_pmu_measured", measurement)
def pytest_pmu_compared(config, comparison): keep("pytest_pmu_compared", comparison)

def pytest_sessionfinish(session):
    hooks = vars(session.config.hook).items()
    keep("hooks", {name: hook.spec.argnames for name, hook in hooks if name.startswith("pytest_pmu_")})
"""
TESTS = """
import json, os, pytest

def work():
    for _ in range(int(os.environ["SIZE"])): pass

@pytest.mark.pmu(
    "bytecodes < 1M", events="bytecodes", metrics="twice", tolerance="1%", rounds=2, warmup=1, threads=True,
    children=True, sample=False, backend="python", isolate=True, affinity=min(os.sched_getaffinity(0)),
)
def test_body(): work()

def test_regions(pmu):
    with pmu.measure("block"): work()
    with pmu.measure(): work()
    pmu(work)
    pmu.run(work, name="run")

def test_benchmark(benchmark):
    benchmark(work)
    with open("benchmark.json", "w") as file:
        json.dump([name for name in dir(benchmark) if not name.startswith("_")], file)
"""


def call_facts(function):
    """How it may be called: each keyword, each position, and each number of arguments that is enough."""
    signature = inspect.signature(function)
    for position, each in enumerate(signature.parameters.values()):
        if each.name == "self":
            continue
        if each.default is not each.empty:
            yield f"{each.name} is optional"
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
            yield f"{each.name}="
        if each.kind is each.POSITIONAL_OR_KEYWORD:
            yield f"{each.name}@{position}"
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield "*" if each.kind is each.VAR_POSITIONAL else "**"
    needed = [
        each.name
        for each in signature.parameters.values()
        if each.kind is each.KEYWORD_ONLY and each.default is each.empty
    ]
    for count in range(len(signature.parameters) + 1):
        with contextlib.suppress(TypeError):
            signature.bind(*[None] * count, **dict.fromkeys(needed))
            yield f"takes {count}" + "".join(f" and {name}" for name in needed)


def python_facts():
    yield "__all__", pytest_pmu.__all__
    # Users make only these themselves. The order of a Reading's fields is documented as private.
    for name in ("mark", "Counters", "NotCounted"):
        yield f"{name}()", call_facts(getattr(pytest_pmu, name))
    yield "NotCounted", vars(pytest_pmu.NotCounted("cycles", "why"))
    for name in pytest_pmu.__all__:
        if isinstance(cls := getattr(pytest_pmu, name), type):
            public = [each for each in dir(cls) if not each.startswith("_") and not hasattr(tuple, each)]
            protocols = {"__call__", "__enter__", "__exit__", "__getitem__", "__iter__", "__len__"}
            members = [*public, *(() if issubclass(cls, tuple) else protocols & {*dir(cls)})]
            bases = {"Exception", "Mapping", "PmuError"} & {base.__name__ for base in cls.__mro__[1:]}
            yield name, [*members, *(f"is a {base}" for base in bases)]
            for member in {*public, "__call__"}.intersection(members):
                if inspect.isfunction(method := getattr(cls, member)):
                    yield f"{name}.{member}()", call_facts(method)


def json_facts(value, path=""):
    """Each key's path, and again with its type unless it is null."""
    if isinstance(value, dict) and path.rpartition(".")[2] not in FREE_FORM:
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from json_facts(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from json_facts(item, f"{path}[]")
    elif value is not None:
        yield f"{path}: {'number' if type(value) in (int, float) else type(value).__name__}"


def without_repeats(facts):
    """A path that comes with a type, or with keys below it, need not be listed by itself."""
    return {
        fact
        for fact in facts
        if not any(other.startswith((f"{fact}:", f"{fact}.", f"{fact}[")) for other in facts)
    }


def run(module, words, **variables):
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(("PYTEST_", "GITHUB_"))
    }
    fixed = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "COLUMNS": "500", "PY_COLORS": "0", "NO_COLOR": "1"}
    argv = [sys.executable, "-m", module, *words.split()]
    return subprocess.run(argv, env=inherited | fixed | variables, capture_output=True, text=True)


def command(words):
    """In this process, through the entry point that pyproject.toml names. Gives its status and output."""
    out = io.StringIO()
    with (
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(io.StringIO()),
        mock.patch.dict(os.environ, COLUMNS="500", PY_COLORS="0", NO_COLOR="1"),
    ):
        try:
            status = main(words.split())
        except SystemExit as error:
            status = error.code
    return status, out.getvalue()


def flags_in(usage):
    """Each flag, and each of its choices."""
    yield from re.findall(r"(?:^  |, )(--?[a-z][\w-]*)", usage, re.MULTILINE)
    for flag, choices in re.findall(r"(--[\w-]+) \{([\w,.-]+)\}", usage):
        yield from (f"{flag}={choice}" for choice in choices.split(","))


def command_facts():
    shutil.copytree(DATA, ".", dirs_exist_ok=True)
    os.mkdir("stored")
    for name in ("base.pmu", "slower.pmu"):
        shutil.copy(name, "stored")
    commands = re.findall(r"^    (\w+) ", command("--help")[1], re.MULTILINE)
    yield "commands", commands
    for name in (*commands, *(f"capture {action}" for action in CAPTURE_ACTIONS)):
        yield f"flags of {name}", flags_in(command(f"{name} --help")[1])
    for words in JSON_COMMANDS:
        status, out = command(f"{words} --format json")
        yield "exit statuses", [f"{words}: {status}"]
        yield f"JSON of {words}", json_facts(json.loads(out or "null"))
    yield "exit statuses", [f"{words}: {command(words)[0]}" for words in OTHER_COMMANDS]


def plugin_facts():
    for name, text in (("pytest.ini", "[pytest]\n"), ("conftest.py", CONFTEST), ("test_it.py", TESTS)):
        Path(name).write_text(text)

    def pytest(words, size=100):
        return run(
            "pytest", f"-p pmu --strict-markers --pmu-benchmark --pmu-backend=python {words}", SIZE=str(size)
        )

    def kept(name):
        return json.loads(Path(f"{name}.json").read_text()) if Path(f"{name}.json").exists() else {}

    usage = pytest("--help").stdout
    yield "options", re.findall(r"^  (--pmu-[\w-]+)", usage, re.MULTILINE)
    yield "options whose value is optional", re.findall(r"^  (--pmu-[\w-]+)=\[\w+\]\s", usage, re.MULTILINE)
    yield "ini keys", re.findall(r"^  (pmu_\w+ \(\w+\))", usage, re.MULTILINE)
    yield "fixtures", re.findall(r"^(\w+) -- .*pytest_pmu", pytest("--fixtures").stdout, re.MULTILINE)
    for words, size in (
        ("--pmu-record=base.pmu --pmu-report=recorded.json --junitxml=junit.xml", 100),
        ("--pmu-compare=base.pmu", 100),
        ("--pmu-compare=base.pmu --pmu-report=compared.json", 200),
        ("--pmu-compare=absent.pmu", 100),
        ("--pmu-rounds=many", 100),
        ("-k body", 500_000),
    ):
        yield "exit statuses", [f"pytest {words}, size {size}: {pytest(words, size).returncode}"]
    for name in ("recorded", "compared", "pytest_pmu_measured", "pytest_pmu_compared"):
        yield f"JSON of {name}", json_facts(kept(name))
    yield "JSON of recorded", kept("recorded").get("machine", {}).keys() & {"rack", "host", "cpus", "python"}
    yield (
        "hooks",
        [f"{name}({argument})" for name, arguments in kept("hooks").items() for argument in arguments],
    )
    yield "BenchmarkFixture", kept("benchmark")
    yield "JUnit properties", [each.get("name") for each in ElementTree.parse("junit.xml").iter("property")]


def surface():
    parts = defaultdict(set)
    for facts_of in (python_facts, command_facts, plugin_facts):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            for part, facts in facts_of():
                parts[part].update(facts)
    return parts


if __name__ == "__main__":
    lines = (
        f"{json.dumps(part)}: {json.dumps(sorted(without_repeats(facts)))}"
        for part, facts in sorted(surface().items())
    )
    print("{\n" + ",\n".join(lines) + "\n}")
