"""Projects that real installers have put into a real environment."""

import pytest

from tests.plugin.against.library import SETUPTOOLS, TEST, code

pytestmark = pytest.mark.needs("git")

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
    library.write("fast.c", EXTENSION.replace("STEPS", "110"))
    library.activate()
    library.install("-e", ".")
    library.gate().expect(1).says("different extension modules: only today's has shelf._fast", "--pmu-build")
    in_place = "--pmu-build=python setup.py build_ext --inplace"
    for build in (in_place, "--pmu-build=pip install . --no-deps --target {dest}"):
        result = library.gate(build).expect(1, failed=1)
        result.says("bytecodes rose", "work src/shelf/__init__.py:")
        assert "extension modules" not in result.out
    next(library.project.path.glob("src/shelf/*.so")).unlink()
    library.gate(in_place).expect(1).says("only the revision has shelf._fast")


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
    library.gate().expect(1, passed=1).says("only today's has libsteps.so")


@pytest.mark.needs("cc")
def test_a_difference_of_builds_is_told_from_one_of_sources(library):
    loader = """
        import ctypes, pathlib
        steps = ctypes.CDLL(str(pathlib.Path(__file__).with_name("libsteps.so"))).steps

        def work():
            for _ in range(steps()):
                pass
    """
    library.flat().write("shelf/__init__.py", loader)
    source = "int steps(void) { int n = 0; for (int i = 0; i < 100; i++) n += EACH; return n; }"
    library.write("steps.c", source)
    library.commit("Load a library")
    library.write("shelf/__init__.py", loader + "\n        # Python that has changed is no source of it.")
    build = "cc -g -shared -o shelf/libsteps.so steps.c"
    library.project.run("sh", "-c", f"{build} -O0 -DEACH=2").expect(0)
    result = library.gate(f"--pmu-build={build} -O2 -DEACH=1").expect(4)
    assert "tolerance" not in result.says("built differently: shelf/libsteps.so").out
    result = library.gate(f"--pmu-build={build} -O0 -DEACH=2").expect(0, passed=1)
    assert "machine code" not in result.out
    library.write("steps.c", source.replace("100", "200"))
    library.gate(f"--pmu-build={build} -O0 -DEACH=2").says("steps.c changed after today's code was built")
