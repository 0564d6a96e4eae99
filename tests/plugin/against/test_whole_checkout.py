"""Submodules and Git LFS: the revision is checked out whole, or the run is refused."""

import shutil

import pytest

from tests.plugin.against.library import MEASURE_ALL, TEST, code

pytestmark = pytest.mark.needs("git")

FINDS_STEPS = """
    import pathlib

    def work():
        found = list(pathlib.Path(__file__).parents[1].glob("*/steps.txt"))
        for _ in range(len(found[0].read_text()) if found else 1):
            pass
"""


@pytest.mark.slow
def test_a_submodule_that_is_edited_moved_or_gone(library):
    library.write("../inner/__init__.py", code(100))
    inside = ("-C", "../inner", "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for step in (("init",), ("add", "."), ("commit", "-m", "First")):
        library.git(*inside, *step)
    library.git(
        "-c", "protocol.file.allow=always", "submodule", "add", library.project.path.parent / "inner", "old"
    )
    library.write("shelf/__init__.py", "from old import work")
    library.write("tests/test_shelf.py", TEST)
    library.commit("First")
    library.git("mv", "old", "new")
    library.write("shelf/__init__.py", "from new import work")
    library.write("new/__init__.py", code(110))
    library.gate().expect(1, failed=1).says("bytecodes rose 9.")
    library.git("rm", "--force", "new")
    library.write("shelf/__init__.py", code(100))
    library.gate().expect(0, passed=1).says("1 unchanged")
    shutil.rmtree(library.project.path / ".git/modules")
    library.gate().expect(4).says("its submodule old", "git submodule update --init")


@pytest.mark.slow
@pytest.mark.needs("git-lfs")
def test_files_in_git_lfs(library):
    library.git("lfs", "install", "--local")
    library.git("lfs", "track", "steps.txt")
    library.write("shelf/steps.txt", "x" * 1000)
    library.write("shelf/__init__.py", FINDS_STEPS)
    library.write("tests/test_shelf.py", TEST)
    library.commit("First")
    library.git("clone", "--bare", ".", "../server.git")
    library.git("remote", "add", "origin", (library.project.path.parent / "server.git").as_uri())
    library.git("lfs", "push", "--all", "origin")
    store = library.project.path / ".git/lfs"
    library.project.env["GIT_LFS_SKIP_SMUDGE"] = "1"

    def gate_with(text):
        library.write("shelf/steps.txt", text)
        return library.gate("--pmu-no-cache", MEASURE_ALL)

    gate_with("y" * 1000).expect(0, passed=1).says("1 unchanged")  # from the clone's own store
    shutil.rmtree(store)
    gate_with("y" * 1000).expect(0, passed=1).says("1 unchanged")  # from the server
    pointer = library.git("show", "HEAD:shelf/steps.txt") + "\n"
    gate_with(pointer).expect(0, passed=1).says("1 unchanged")  # a pointer on both sides
    library.git("lfs", "uninstall", "--local")
    shutil.rmtree(store)
    gate_with("x" * 1000).expect(0, passed=1).says("1 unchanged")  # from the working tree
    gate_with("y" * 1000).expect(4).says("shelf/steps.txt is in Git LFS", "git lfs fetch origin")
