"""Projects that real installers have put into a real environment."""

import pytest

from tests.plugin.against.library import SETUPTOOLS, TEST, code

pytestmark = [pytest.mark.needs("git"), pytest.mark.slow]

SCRIPT = '    [project.scripts]\n    shelf = "shelf:main"\n'
HATCHLING = SETUPTOOLS.replace("setuptools.build_meta", "hatchling.build").replace("setuptools", "hatchling")
EDITABLE = {
    "setuptools-pth": ("src/shelf", SETUPTOOLS + SCRIPT),
    "setuptools-finder": (
        "odd",
        f'{SETUPTOOLS}{SCRIPT}    [tool.setuptools]\n    package-dir = {{shelf = "odd"}}',
    ),
    "hatchling-finder": (
        "src/shelf",
        f"{HATCHLING}{SCRIPT}    [tool.hatch.build]\n    dev-mode-exact = true",
    ),
}
SUBPROCESSES = """
    import subprocess, sys

    @pytest.mark.pmu(rounds=1, warmup=0, children=False)
    def test_subprocesses():
        start = "import shelf; shelf.main()"
        isolated = ([sys.executable, "-I", "-c", start], {})
        for argv, env in (isolated, (["python", "-c", start], None), (["shelf"], None)):
            assert int(subprocess.check_output(argv, cwd="/", env=env)) == shelf.STEPS
"""
EXTENSION = """
    #include <Python.h>
    static PyObject *steps(PyObject *self, PyObject *unused) { return PyLong_FromLong(STEPS); }
    static PyMethodDef methods[] = {{"steps", steps, METH_NOARGS, NULL}, {NULL}};
    static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_fast", NULL, -1, methods};
    PyMODINIT_FUNC PyInit__fast(void) { return PyModule_Create(&module); }
"""
WITH_FALLBACK = """
    try:
        from shelf._fast import steps
    except ImportError:
        steps = lambda: 1000

    def work():
        for _ in range(steps()):
            pass
"""


@pytest.mark.parametrize("kind", EDITABLE)
def test_an_editable_install_leads_to_the_revision_in_subprocesses_too(library, kind):
    folder, settings = EDITABLE[kind]
    library.write("pyproject.toml", settings)
    library.write(f"{folder}/__init__.py", code(100))
    library.write("tests/test_shelf.py", TEST + SUBPROCESSES)
    library.commit("First")
    library.activate("../environment" if kind == "setuptools-pth" else ".venv")
    library.install("-e", ".")
    library.write(f"{folder}/__init__.py", code(110))
    result = library.gate("--pmu-tolerance=5%").expect(1, failed=1, passed=1)
    result.says(f"work {folder}/__init__.py:", "1 regressed, 1 unchanged")


def test_an_ordinary_install_is_refused_until_the_revision_is_installed_too(library):
    library.write("pyproject.toml", SETUPTOOLS + SCRIPT)
    library.write("src/shelf/__init__.py", code(100))
    library.write("tests/test_shelf.py", TEST + SUBPROCESSES)
    library.commit("First")
    library.write("src/shelf/__init__.py", code(110))
    library.activate()
    library.install(".")
    before = library.state()
    library.gate().expect(4).says("both sides would import the same files", "pip install -e .")
    result = library.gate("--pmu-tolerance=5%", "--pmu-build=pip install --no-deps .")
    result.expect(1, failed=1, passed=1).says("pmu: building main", "work shelf/__init__.py:", "1 unchanged")
    assert library.state() == before


@pytest.mark.slow
def test_a_program_that_reads_only_the_installed_bytecode_of_a_changed_module_is_reached(library):
    library.write("pyproject.toml", SETUPTOOLS)
    library.write("src/shelf/__init__.py", "")
    library.write("src/shelf/tool.py", code(100))
    started = "subprocess.run([sys.executable, '-c', 'from shelf.tool import work; work()'], check=True)"
    library.write(
        "tests/test_tool.py",
        f"import pytest, shelf, subprocess, sys\n@pytest.mark.pmu\ndef test(): {started}",
    )
    library.commit("First")
    library.activate()
    library.install(".")
    library.write("src/shelf/tool.py", code(101))
    result = library.gate("--pmu-build=pip install --no-deps .")
    result.says("Gate ")
    assert "not reached" not in result.out and "no test measured" not in result.out, result.out


@pytest.mark.needs("cc")
def test_a_compiled_project(library):
    library.write("src/shelf/__init__.py", WITH_FALLBACK)
    library.write("fast.c", EXTENSION.replace("STEPS", "100"))
    library.write("pyproject.toml", SETUPTOOLS)
    library.write(
        "setup.py", "from setuptools import *\nsetup(ext_modules=[Extension('shelf._fast', ['fast.c'])])"
    )
    library.write("tests/test_shelf.py", TEST)
    library.commit("First")
    library.activate()
    library.install("-e", ".")
    library.write("fast.c", EXTENSION.replace("STEPS", "110"))  # the user has not built this
    library.gate().expect(1).says("different extension modules: only today's has shelf._fast", "--pmu-build")
    builds = {
        "python setup.py build_ext --inplace": "src/shelf",
        "pip install . --no-deps --target {dest}": "shelf",
    }
    for build, folder in builds.items():
        result = library.gate(f"--pmu-build={build}").expect(1, failed=1)
        result.says("bytecodes rose", f"work {folder}/__init__.py:")
        assert "extension modules" not in result.out


@pytest.mark.needs("cc", "valgrind")
def test_a_program_in_another_language(library):
    program = "int main(void) { for (volatile int i = 0; i < STEPS; i++); return 0; }"
    build = "cc -g -o benchmarks/spin c/spin.c"
    library.write("c/spin.c", program.replace("STEPS", "1000000"))
    library.write(
        "benchmarks/test_spin.py", "def test_spin(pmu): pmu.command(['benchmarks/spin'], check=True)"
    )
    library.commit("First")
    library.write("c/spin.c", program.replace("STEPS", "1020000"))
    library.project.run("sh", "-c", build).expect(0)
    options = ("--pmu-events=instructions", "--pmu-backend=valgrind", "--pmu-rounds=1", "--pmu-warmup=0")
    library.gate(f"--pmu-build={build}", *options).expect(1, failed=1).says("+120,000 main c/spin.c")


@pytest.mark.needs("cc")
def test_a_shared_library_that_only_one_side_loads(library):
    loader = """
        import ctypes, pathlib
        try:
            steps = ctypes.CDLL(str(pathlib.Path(__file__).with_name("libsteps.so"))).steps
        except OSError:
            steps = lambda: 1000

        def work():
            for _ in range(steps()):
                pass
    """
    library.flat().write("shelf/__init__.py", loader)
    library.write("steps.c", "int steps(void) { return 100; }")
    library.commit("Load a library")
    library.project.run("cc", "-shared", "-o", "shelf/libsteps.so", "steps.c").expect(0)
    library.write("shelf/__init__.py", loader.replace("range(steps())", "range(steps() * 0 + 1000)"))
    for _ in range(2):  # the second run has the cache
        result = library.gate().expect(1, passed=1, failed=1).says("only today's has libsteps.so")
    result.says("confirmed 1 of 1")


@pytest.mark.parametrize(
    ("option", "install"), [("--pmu-build", ["."]), ("--pmu-install", ["."]), ("--pmu-install", ["-e", "."])]
)
def test_tests_that_are_installed_with_the_package(library, option, install):
    library.packaged()
    library.write("src/shelf/__init__.py", code(100))
    library.write("src/shelf/tests/__init__.py", "")
    library.write("src/shelf/tests/test_shelf.py", TEST)
    library.commit("First")
    library.write("src/shelf/__init__.py", code(110))
    library.activate()
    library.install(*install)
    result = library.gate("--pyargs", "shelf.tests", f"{option}=pip install --no-deps .")
    result.expect(1, failed=1).says("bytecodes rose 9.")
