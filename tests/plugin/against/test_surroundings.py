"""Both sides are measured in one place, and the user sees only their own paths."""

import json

import pytest

from tests.plugin.against.library import MEASURE_ALL, SETUPTOOLS, TEST, code
from tests.support.project import NO_NATIVE_CHECK

pytestmark = pytest.mark.needs("git")

LOOKS_AROUND = """
    import json, os, pathlib, sys, tempfile, pytest, shelf

    def tree(folder):
        return [
            (entry.name, entry.is_symlink(), entry.is_dir(follow_symlinks=False) and tree(entry))
            for entry in os.scandir(folder)
        ]

    @pytest.mark.pmu(rounds=1, warmup=1)
    def test_look(tmp_path, cache):
        seen = {
            "paths": [*map(os.path.realpath, (__file__, shelf.__file__, "outside", "downloads/data"))],
            "folder": os.getcwd(),
            "python": [sys.executable, sys.prefix, sys.path, sys.argv],
            "environment": list(os.environ.items()),
            "temporary": [str(tmp_path), tempfile.gettempdir(), tree(tempfile.gettempdir())],
            "files": tree("."),
            "import folders": [os.listdir(each) for each in sys.path if "/tree/" in each or "/env0/" in each],
            "left over": [cache.get("a/b", None), pathlib.Path("downloads/data").read_text()],
        }
        with open(os.environ["SEEN"], "a") as file:
            print(json.dumps(seen), file=file)
        __import__("shelf.lazy")
        cache.set("a/b", 1)
        for name in ("written", "downloads/data", os.path.join(tempfile.gettempdir(), "written")):
            pathlib.Path(name).write_text("by the test")
"""


def test_nothing_that_a_test_can_look_at_differs(library):
    library.write("shelf/lazy.py", "")
    library.write("tests/test_look.py", LOOKS_AROUND)
    library.write(".gitignore", "__pycache__\nbuild\ndownloads\n*.log\n")
    library.write("../outside/data", "")
    (library.project.path / "outside").symlink_to("../outside")
    library.flat().activate()
    for ignored in ("downloads/data", "build/lib/shelf.py", "old.log"):
        library.write(ignored, "ignored")
    library.write("shelf/__init__.py", code(101))
    library.project.env["SEEN"] = str(seen := library.temporary / "seen")
    library.project.env["PYTHONPATH"] = str(library.project.path)
    before = library.state()
    library.gate("tests/test_look.py", NO_NATIVE_CHECK, MEASURE_ALL).expect(0, passed=1)
    runs = [json.loads(line) for line in seen.read_text().splitlines()]
    assert len(runs) == 6  # on each side, one that compiles the lazy module, a first and a later one
    assert runs[:3] == runs[3:]
    assert runs[0]["left over"] == [None, "ignored"]
    assert library.state() == before


@pytest.mark.slow
@pytest.mark.parametrize("install", [["."], ["-e", "."]], ids=["ordinary", "editable"])
def test_a_built_package_is_in_the_same_place(library, install):
    library.write("pyproject.toml", SETUPTOOLS + '    [tool.setuptools]\n    package-dir = {shelf = "odd"}')
    library.write("odd/__init__.py", code(100))
    look = "        print(os.path.realpath(shelf.__file__), file=open(os.environ['SEEN'], 'a'))\n"
    library.write("tests/test_shelf.py", TEST.replace("import ", "import os, ") + look)
    library.commit("First")
    library.activate()
    library.install(*install)
    library.project.env["SEEN"] = str(seen := library.temporary / "seen")
    library.gate(f"--pmu-build=pip install --no-deps {' '.join(install)}").expect(0, passed=1)
    assert len(set(seen.read_text().splitlines())) == 1


@pytest.mark.slow
def test_todays_side_has_its_ignored_code_and_the_revision_does_not(library):
    library.write(".gitignore", "__pycache__\ngenerated\ntable.txt\n")
    library.write(
        "shelf/__init__.py",
        """
        import pathlib

        def work():
            from generated.steps import STEPS

        def read():
            pathlib.Path(__file__).with_name("table.txt").read_text()
        """,
    )
    library.write("tests/test_shelf.py", TEST + TEST.replace("work", "read"))
    library.commit("First")
    library.write("generated/steps.py", "STEPS = 1")
    library.write("shelf/table.txt", "")
    library.gate("--pmu-report=report.json").expect(1, failed=2).says("--pmu-build")
    assert len(library.report()["not_compared"]) == 2
    build = "--pmu-build=mkdir generated; echo STEPS = 1 >generated/steps.py; touch shelf/table.txt"
    library.gate(build).expect(0, passed=2).says("2 unchanged")


@pytest.mark.slow
def test_only_the_users_own_paths_are_shown(library):
    library.write(
        "tests/test_paths.py",
        """
        import json, os, warnings, pytest, shelf

        pytestmark = pytest.mark.pmu

        @pytest.mark.parametrize("path", [__file__], ids=[__file__])
        def test_path_in_id(path):
            warnings.warn(f"in {os.getcwd()}")

        def test_raises():
            print(shelf.__file__)
            open(shelf.__file__ + "-absent")

        def test_dies():
            os.abort()
        """,
    )
    library.flat().write("shelf/__init__.py", code(100) + "\n        UNUSED = 1")
    result = library.gate("--junitxml=junit.xml", "--pmu-report=report.json")
    here = library.project.path
    result.expect(1, failed=2, passed=2).says(f"in {here}", f"{here}/shelf/__init__.py-absent")
    result.says(f'File "{here}/tests/test_paths.py"')
    assert library.verdicts()[f"test_path_in_id[{here}/tests/test_paths.py]"] == "unchanged"
    for text in (result.out, library.project.read("junit.xml"), library.project.read("report.json")):
        assert "/tree/" not in text and "/env0/" not in text


STARTS_BY_ABSOLUTE_PATH = """
    import os, subprocess, pytest, shelf

    TREE = {tree!r}
    PROGRAM = TREE + "/bin/steps"
    pytestmark = pytest.mark.pmu(rounds=1, warmup=0, children=False)

    @pytest.mark.parametrize("start", [
        lambda: subprocess.run([PROGRAM]),
        lambda: subprocess.run(f"true && {{PROGRAM}}", shell=True),
        lambda: subprocess.run(["bin/steps"], cwd=TREE),
        lambda: subprocess.run(["steps"], env={{**os.environ, "PATH": TREE + "/bin"}}),
        lambda: os.system(PROGRAM),
        lambda: os.waitpid(os.posix_spawn(PROGRAM, [PROGRAM], os.environ), 0),
    ])
    def test_program(start, capfd):
        start()
        assert capfd.readouterr().out == f"{{shelf.STEPS}}\\n"
"""


@pytest.mark.slow
def test_a_program_that_is_named_by_its_path_in_the_working_tree_is_each_sides_own(library):
    library.write("bin/steps", "#!/bin/sh\necho 100").chmod(0o755)
    tests = STARTS_BY_ABSOLUTE_PATH.format(tree=str(library.project.path))
    library.flat().write("tests/test_shelf.py", tests)
    library.commit("Start a program")
    library.write("bin/steps", "#!/bin/sh\necho 200")
    library.write("shelf/__init__.py", code(200))
    library.gate("--pmu-tolerance=50%").expect(0, passed=6).says("6 unchanged")
