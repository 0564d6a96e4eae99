"""Nothing that either side does in the checkout reaches the user's files."""

import os
import sys

import pytest

from pytest_pmu.copying import remove
from tests.plugin.against.library import MEASURE_ALL, TEST, code

pytestmark = pytest.mark.needs("git")
MB = 1_000_000


@pytest.fixture(autouse=True)
def own_copies(project, tmp_path_factory):
    """They are large, and other tests may be using the usual place."""
    project.env["XDG_CACHE_HOME"] = str(cache := tmp_path_factory.mktemp("cache"))
    yield
    remove(cache)


def contents(*folders):
    """Every byte, mode and link, except the bytecode and results that the user's own pytest writes."""
    return {
        path: (
            path.lstat().st_mode,
            path.readlink() if path.is_symlink() else path.is_dir() or path.read_bytes(),
        )
        for folder in folders
        for path in folder.rglob("*")
        if not {"__pycache__", ".pytest_cache", ".pmu"} & set(path.parts)
    }


def many_files(library, folder):
    for number in range(2100):
        library.write(f"{folder}/raw-{number}", str(number))


def large_file(library, name, size=70 * MB):
    os.truncate(library.write(name, "large"), size)


CLEANS_UP = """
    import pathlib

    def work():
        for file in pathlib.Path("data").glob(PATTERN):
            file.unlink()
"""
CACHES = """
    import pathlib, sys

    def work():
        for folder in ("data", "small", "elsewhere", sys.prefix, *sys.modules["gear"].__path__):
            result = pathlib.Path(folder, "result")
            assert not result.exists(), "the other side has left it"
            result.write_text(str(sum(1 for _ in range(STEPS))))
"""
ONCE = TEST.replace("pmu", "pmu(rounds=1, warmup=0)")


@pytest.mark.slow
def test_a_revision_that_deletes_its_data_deletes_none_of_the_users_or_of_todays_side(library):
    library.write(".gitignore", "__pycache__\ndata\n")
    library.write("shelf/__init__.py", CLEANS_UP.replace("PATTERN", '"raw-*"'))
    counts = (
        "        assert len(os.listdir('data')) == (0 if 'raw' in open(shelf.__file__).read() else 2100)\n"
    )
    library.write("tests/test_shelf.py", ONCE.replace("import ", "import os, ") + counts)
    library.commit("First")
    library.write("shelf/__init__.py", CLEANS_UP.replace("PATTERN", '"scratch-*"'))
    many_files(library, "data")
    before = contents(library.project.path)
    library.gate("--pmu-tolerance=100%", "--pmu-also=none").expect(0, passed=1)
    assert contents(library.project.path) == before


@pytest.mark.slow
def test_what_the_revision_caches_is_gone_for_todays_side_and_for_the_next_run(library):
    library.write(".gitignore", "__pycache__\n.venv\ndata\nsmall\n")
    library.write("shelf/__init__.py", CACHES.replace("STEPS", "1000"))
    library.write("tests/test_shelf.py", ONCE.replace("shelf\n", "shelf, gear\n", 1))
    library.write("../elsewhere/input", "")
    (library.project.path / "elsewhere").symlink_to("../elsewhere")
    library.commit("First")
    library.write("shelf/__init__.py", CACHES.replace("STEPS", "8800"))
    library.write("small/input", "")
    many_files(library, "data")
    library.activate()
    library.importable()
    library.unpack(library.publish("1", 1))
    for _ in range(2):
        library.gate("--pmu-no-cache").expect(1, failed=1).says("bytecodes rose")
    assert not list(library.project.path.parent.rglob("result"))


# It keeps to this test's own folder and to copies of it, so a failure cannot harm the machine.
# It spares the second environment, from which pytest itself runs.
DESTROYS = '''
    import os, re, shutil, sys
    from contextlib import suppress

    def given():
        texts = [os.getcwd(), sys.prefix, *sys.path, *sys.argv, *os.environ.values()]
        paths = {path for text in texts for path in re.findall(r"/[^:,=]+", text)}
        return {path for path in paths if re.search("/(project|env0|build)(/|$)", path)}

    def below(path, seen):
        real = os.path.realpath(path)
        if os.environ["ONLY_IN"] not in real or real in seen or os.path.basename(path) == ".git":
            return
        seen.add(real)
        for name in os.listdir(path) if os.path.isdir(path) else ():
            yield from below(os.path.join(path, name), seen)
        yield real

    def destroy(side, *kept):
        """The files in `kept` are only written to, and keep their place."""
        seen = set()
        places = [each for path in sorted(given()) for each in below(path, seen)]
        with open(os.environ["LOG"], "a") as log:
            print(side, *(os.path.basename(path) for path in places), file=log)
        for number, path in enumerate(places):
            with suppress(OSError):
                os.chmod(path, 0o777)
                with open(os.path.join(path, "added") if os.path.isdir(path) else path, "a") as file:
                    file.write("\\n#\\n")
            if not any(f"{os.path.realpath(each)}/".startswith(f"{path}/") for each in kept):
                with suppress(OSError):
                    os.rename(path, renamed := f"{path}.renamed")
                    if number % 2:
                        (shutil.rmtree if os.path.isdir(renamed) else os.unlink)(renamed)
'''
DESTROYS_AFTERWARDS = """
    from destroy import destroy

    @pytest.fixture(autouse=True)
    def afterwards():
        yield
        destroy(shelf.STEPS, __file__, shelf.__file__)
"""
EVERY_KIND = {
    *("raw-7", "small-input", "huge.bin", "loose.bin", "tracked.txt", "test-input", "linked-input"),
    *("absolute-input", "linked-file", "inner-input", "gear.txt", "db.sqlite"),
}


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["plain", "build", "install"])
def test_both_sides_write_delete_and_rename_through_every_path_that_they_are_given(library, mode):
    root, outside = library.project.path, library.project.path.parent / "outside"
    library.write(".gitignore", "__pycache__\n.venv\ndata\nsmall\nout\n*.bin\n*.sqlite\n")
    library.packaged()
    library.write("shelf/__init__.py", code(100))
    library.write("tests/destroy.py", DESTROYS)
    library.write("tests/test_shelf.py", ONCE + DESTROYS_AFTERWARDS)
    inputs = (f"{name}/{name}-input" for name in ("linked", "absolute", "inner"))
    for name in (*inputs, "linked-file", "old/input"):
        library.write(outside / name, "outside")
    links = {"linked": "../outside/linked", "absolute": outside / "absolute", "file": outside / "linked-file"}
    for name, destination in {**links, "gone": outside / "old", "back": root / "tracked.txt"}.items():
        (root / name).symlink_to(destination)
    library.write("tracked.txt", "tracked")
    library.commit("First")
    (root / "gone").unlink()
    library.write("shelf/__init__.py", code(110))
    for name in ("small/small-input", "out/generated.py", "db.sqlite"):
        library.write(name, "ignored")
    many_files(library, "data")
    many_files(library, "tests/data")
    library.write("tests/data/test-input", "")
    (root / "data/inner").symlink_to(outside / "inner")
    (root / "data/back").symlink_to(root / "tracked.txt")
    large_file(library, "huge.bin")
    large_file(library, "loose.bin", 2 * MB)
    library.activate()
    library.importable()
    library.unpack(library.publish("1", 1))
    library.write(library.site / "gear/gear.txt", "installed")
    log = root.parent / "log"
    library.project.env.update(ONLY_IN=root.parent.name, LOG=str(log), DATA=str(root / "data"))
    library.project.env.update(DATABASE=f"sqlite:///{root}/db.sqlite", LINKED=f"{root}/linked/linked-input")
    # As uv installs from its cache.
    hard_link = f"ln {outside}/linked-file {{dest}}/hard.txt"
    # The build spoils all that it is given, but for its own checkout and environment.
    library.write(script := root.parent / "in_build.py", DESTROYS + "    destroy(0)")
    in_build = f"ONLY_IN=files{root.parent} python {script}"
    options = {
        "plain": [],
        "build": [f"--pmu-build={hard_link} && {in_build}"],
        "install": [f"--pmu-install=pip install --no-deps . && {hard_link}"],
    }
    before = contents(root, outside)
    result = library.gate("--pmu-tolerance=100%", "--pmu-also=none", MEASURE_ALL, *options[mode])
    assert contents(root, outside) == before
    result.expect(0, passed=1)
    reached = [line.split() for line in log.read_text().splitlines()]
    revision, today = (
        next(set(names) for side, *names in reached if side == each) for each in ("100", "110")
    )
    assert revision >= EVERY_KIND | {"input"}
    assert today >= EVERY_KIND


@pytest.mark.parametrize("how", ["by-name", "by-path", "activated"])
def test_a_command_that_empties_the_environment_of_its_own_python_empties_a_copy(library, how):
    """As pip-sync does."""
    library.flat().activate()
    library.importable()
    library.unpack(library.publish("1", 1))
    wipe = "import os, sysconfig\nos.remove(sysconfig.get_path('purelib') + '/gear/__init__.py')"
    library.write(".venv/bin/wipe", f"#!{library.python}\n{wipe}").chmod(0o755)
    programs = library.python.parent
    command = {"by-name": "wipe", "by-path": f"{programs}/wipe", "activated": f". {programs}/activate; wipe"}
    before = contents(library.project.path)
    result = library.gate(f"--pmu-install={command[how]} && echo wiped it >&2 && false").expect(4)
    assert "\nwiped it" in result.out
    assert contents(library.project.path) == before


BESIDE_THE_DATA = """
    import os, pathlib, subprocess

    def work():
        for name in ("data/table.csv", "corpus", "linked"):
            cache = pathlib.Path(name).resolve().with_suffix(".cache")
            assert not cache.exists(), "an earlier side has left it"
            cache.touch()
        assert not os.path.exists("../cache")
        pathlib.Path("../cache").touch()
        assert pathlib.Path("data/table.csv").resolve().with_suffix(".index").read_text() == "small"
        assert os.path.exists("corpus/.git/HEAD")
"""


@pytest.mark.slow
def test_beside_a_resolved_link_are_its_neighbours_and_nothing_of_an_earlier_side(library):
    library.write(".gitignore", "__pycache__\ndata/*\n!data/.keep\ncorpus\n")
    library.write("shelf/__init__.py", BESIDE_THE_DATA)
    library.write("tests/test_shelf.py", ONCE)
    library.write("data/.keep", "")
    (library.project.path / "linked").symlink_to(library.write("../outside/file", ""))
    library.commit("First")
    library.write("data/table.index", "small")
    large_file(library, "data/table.csv")
    many_files(library, "corpus")
    library.write("corpus/.git/HEAD", "")
    for _ in range(2):
        library.gate("--pmu-no-cache", "--pmu-tolerance=100%", "--pmu-also=none").expect(0, passed=1)


@pytest.mark.slow
def test_large_data_is_copied_once_and_too_much_is_refused(library):
    library.flat().write(".gitignore", "__pycache__\ndata\n")
    large_file(library, "data/table")
    library.gate().expect(0, passed=1).says("pmu: copying", "Later runs copy only what has changed")
    assert "copying" not in library.gate().expect(0, passed=1).out
    large_file(library, "data/model", 10**12)
    refusal = library.gate().expect(4).says(f"The largest part is {library.project.path}/data", "10.0 GB")
    assert "measuring" not in refusal.says("pmu_against_exclude", "pmu_against_copy_limit").out
    library.gate("-o", "pmu_against_exclude=data/mod*").expect(0, passed=1)
    library.gate("-o", "pmu_against_exclude=../data").expect(4).says("no part of the repository")
    library.gate("-o", "pmu_against_copy_limit=much").expect(4).says("must be a number of GB")


@pytest.mark.slow
def test_of_a_prefix_that_other_software_shares_only_pythons_part_is_copied(library):
    """The user's base, as after `pip install --user`."""
    base = library.project.path.parent / "local"
    site = base / f"lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"
    library.write(site / "gear/__init__.py", "")
    library.write(site / "gear-1.dist-info/RECORD", "gear/__init__.py,,\n../../../share/gear/table,,\n")
    library.write(base / "share/gear/table", "installed")
    library.write(base / "bin/other", "#!/bin/sh\necho other\n").chmod(0o755)
    large_file(library, base / "share/films/long", 10**12)
    library.flat().write(
        "tests/test_shelf.py",
        """
        import os, pathlib, site, subprocess, pytest, gear, shelf

        @pytest.mark.pmu(rounds=1, warmup=0, children=False)
        def test_work():
            assert subprocess.check_output(["other"]) == b"other\\n"
            assert os.listdir(f"{site.getuserbase()}/share") == ["gear"]
            for file in (pathlib.Path(site.getuserbase(), "share/gear/table"), pathlib.Path(gear.__file__)):
                assert file.read_text() in ("installed", "")
                file.write_text("changed")
        """,
    )
    library.activate()
    library.importable()
    library.write(library.site / "user.pth", f"import site; site.ENABLE_USER_SITE = True\n{site}\n")
    library.project.env.update(PYTHONUSERBASE=str(base), PATH=f"{library.project.env['PATH']}:{base}/bin")
    library.gate("--pmu-tolerance=100%").expect(0, passed=1)
    assert ((base / "share/gear/table").read_text(), (site / "gear/__init__.py").read_text()) == (
        "installed",
        "",
    )
