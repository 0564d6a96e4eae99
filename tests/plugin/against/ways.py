"""The ways in which an edit can reach a test, each as a part of a sample project.

In each text, `NAME` stands for the way's name, and `<<old|new>>` for an edit that triples the test's work.
"""

import re
from contextlib import suppress
from textwrap import dedent, indent
from typing import NamedTuple

SPIN = "def spin(steps):\n    for _ in range(steps):\n        pass\n"
STEPS = "<<100|300>>"
GIVES_STEPS = f"def steps():\n    return {STEPS}\n"
SPINS = "spin(shelf.NAME.steps())"
STARTS = "import subprocess; spin(int(subprocess.check_output({})))"


class Way(NamedTuple):
    module: str
    """`shelf/NAME.py`, which the test's file imports."""
    body: str = SPINS
    files: dict = {}  # noqa: RUF012
    fixture: str = ""
    """The scope of a fixture, `steps`, that has called the module."""
    reaches_all: bool = False


WAYS = {
    "function": Way(GIVES_STEPS),
    "method": Way(f"class Box:\n    def steps(self):\n        return {STEPS}\nsteps = Box().steps"),
    "closure": Way(
        f"def make():\n    def steps():\n        return {STEPS}\n    return steps\nsteps = make()"
    ),
    "lambda_": Way(f"steps = lambda: {STEPS}"),
    "generator": Way(f"def some():\n    yield {STEPS}\nsteps = lambda: next(some())"),
    "ran_at_import": Way(GIVES_STEPS + "STEPS = steps()", "spin(shelf.NAME.STEPS)"),
    "function_fixture": Way(GIVES_STEPS, "spin(steps_NAME)", fixture="function"),
    "session_fixture": Way(GIVES_STEPS, "spin(steps_NAME)", fixture="session"),
    "cached": Way("import functools\n@functools.cache\n" + GIVES_STEPS),
    "later_call": Way(
        GIVES_STEPS + "calls = []\ndef later():\n    calls.append(0)\n    return steps() if calls[2:] else 1",
        "spin(shelf.NAME.later())",
    ),
    "removed_override": Way(
        """
        class Base:
            def steps(self): return 300
        class Box(Base):
            size = 1
            <<def steps(self): return 100|>>
        steps = Box().steps
        """
    ),
    "added_override": Way(
        """
        class Base:
            def steps(self): return 100
        class Box(Base):
            size = 1
            <<|steps = staticmethod(300 .__int__)>>
        steps = Box().steps
        """
    ),
    "constant": Way(f"STEPS = {STEPS}\ndef steps():\n    return STEPS"),
    "imported_constant": Way(
        "from shelf.NAME_limits import STEPS\nsteps = lambda: STEPS",
        files={"shelf/NAME_limits.py": f"STEPS = {STEPS}"},
    ),
    "default_argument": Way(f"def steps(number={STEPS}):\n    return number"),
    "decorator": Way("<<|@lambda steps: lambda: 3 * steps()>>\ndef steps():\n    return 100"),
    "other_import": Way("from math import <<floor|ceil>> as f\nsteps = lambda: 100 + 200 * f(0.5)"),
    "lazy_import": Way(
        "def steps():\n    from shelf.NAME_late import STEPS\n    return STEPS",
        files={"shelf/NAME_late.py": f"STEPS = {STEPS}"},
    ),
    "new_module": Way(
        "try:\n    from shelf.NAME_extra import STEPS\nexcept ImportError:\n    STEPS = 100",
        "spin(shelf.NAME.STEPS)",
        files={"shelf/NAME_extra.py": "<<|STEPS = 300>>"},
        reaches_all=True,
    ),
    "annotation": Way(f"def steps() -> {STEPS}:\n    return steps.__annotations__['return']"),
    "docstring": Way(f"def steps():\n    '{STEPS}'\n    return int(steps.__doc__)"),
    "comment": Way(f"def steps():\n    return int(open(__file__).read()[-4:])\n# {STEPS}\n"),
    "executed_source": Way(
        "import runpy\nSTEPS = runpy.run_path('shelf/NAME_script.py')['STEPS']",
        "spin(shelf.NAME.STEPS)",
        files={"shelf/NAME_script.py": f"STEPS = {STEPS}"},
    ),
    "data": Way("steps = lambda: int(open('shelf/NAME.txt').read())", files={"shelf/NAME.txt": STEPS}),
    "data_at_import": Way(
        "STEPS = int(open('shelf/NAME.txt').read())", "spin(shelf.NAME.STEPS)", {"shelf/NAME.txt": STEPS}
    ),
    "prose": Way("steps = lambda: int(open('shelf/NAME.md').read())", files={"shelf/NAME.md": STEPS}),
    "size_of_data": Way(
        "import os\nsteps = lambda: 100 * os.path.getsize('shelf/NAME.txt')",
        files={"shelf/NAME.txt": "<<1|123>>"},
    ),
    "prose_looked_for": Way(
        "import pathlib\nsteps = lambda: 300 if pathlib.Path('NAME_pages/b.md').exists() else 100",
        files={"NAME_pages/a.md": "first", "NAME_pages/b.md": "<<|second>>"},
    ),
    "listed_folder": Way(
        "import os\nsteps = lambda: 200 * len(os.listdir('shelf/NAME_pages')) - 100",
        files={"shelf/NAME_pages/a.md": "a", "shelf/NAME_pages/b.md": "<<|b>>"},
    ),
    "new_folder": Way(
        "import os\nsteps = lambda: 200 * len(os.listdir('shelf/NAME_pages')) - 100",
        files={"shelf/NAME_pages/a.md": "one", "shelf/NAME_pages/more/b.md": "<<|two>>"},
    ),
    "bytecode": Way(
        "import dis\ndef rule(x):\n    return <<x|x + x * x + x>>\n"
        "steps = lambda: 100 * len(list(dis.get_instructions(rule)))"
    ),
    "thread": Way(
        GIVES_STEPS,
        """
        import _thread
        done, found = _thread.allocate_lock(), []
        done.acquire()
        _thread.start_new_thread(lambda: (found.append(shelf.NAME.steps()), done.release()), ())
        done.acquire()
        spin(found[0])
        """,
    ),
    "fork": Way(
        GIVES_STEPS,
        """
        import os
        if not (child := os.fork()):
            os._exit(shelf.NAME.steps() // 100)
        spin(100 * os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        """,
    ),
    "other_python": Way(
        GIVES_STEPS, STARTS.format("[sys.executable, '-Sc', 'import shelf.NAME as m; print(m.steps())']")
    ),
    "other_program": Way("", STARTS.format("['sh', 'shelf/NAME.sh']"), {"shelf/NAME.sh": f"echo {STEPS}"}),
    "removed_module": Way(
        "try:\n    from shelf.NAME_quick import STEPS\nexcept ImportError:\n    STEPS = 300",
        "spin(shelf.NAME.STEPS)",
        files={"shelf/NAME_quick.py": "<<STEPS = 100|>>"},
        reaches_all=True,
    ),
    "module_looked_for": Way(
        "import os\nsteps = lambda: 300 if os.path.exists('hooks/NAME.py') else 100",
        files={"hooks/NAME.py": "<<|pass>>"},
        reaches_all=True,
    ),
    "new_data_outside_the_package": Way(
        "import glob\nsteps = lambda: 200 * len(glob.glob('NAME_rules/*.json')) - 100",
        files={"NAME_rules/a.json": "[]", "NAME_rules/b.json": "<<|{}>>"},
        reaches_all=True,
    ),
    "file_looked_for": Way(
        "import os\nsteps = lambda: 300 if os.path.exists('shelf/NAME.cfg') else 100",
        files={"shelf/NAME.cfg": "<<|slow>>"},
        reaches_all=True,
    ),
}
_EDIT = re.compile(r"<<(.*?)\|(.*?)>>")
_FIXTURE = "@pytest.fixture(scope='{}')\ndef steps_NAME():\n    return shelf.NAME.steps()\n"
_TEST = """
@pytest.mark.pmu(children=False, threads=False)
@pytest.mark.parametrize("copy", {})
def test_NAME(copy{}):
"""


def write_tests(library, files):
    """`files` lists the ways of each test file. The test of a cache is there twice."""
    library.write("shelf/__init__.py", SPIN)
    for number, names in enumerate(files):
        parts = ["import pytest, sys\nfrom shelf import spin\n"]
        for name in names:
            way = WAYS[name]
            text = "import shelf.NAME\n" + (way.fixture and _FIXTURE.format(way.fixture))
            text += _TEST.format([0, 1][: 1 + (name == "cached")], way.fixture and ", steps_NAME")
            parts.append((text + indent(dedent(way.body), "    ")).replace("NAME", name))
        library.write(f"tests/test_{number}.py", "\n".join(parts))


def write_code(library, names, *, edited):
    for name in names:
        way = WAYS[name]
        files = {"shelf/NAME.py": way.module + "\n" * (not way.module), **way.files}
        named = {place.replace("NAME", name): text.replace("NAME", name) for place, text in files.items()}
        write_edit(library, named, edited=edited)


def write_edit(library, files, *, edited):
    for place, template in files.items():
        text = _EDIT.sub(lambda found: found[1 + edited], template)
        file = library.write(place, text)
        if not text:
            file.unlink()
            with suppress(OSError):
                file.parent.rmdir()
