"""Small pieces of work whose cost depends on where they run. The script beside this file gates them."""

import importlib.metadata
import importlib.resources
import importlib.util
import inspect
import os
import pkgutil
import shutil
import sys
import sysconfig
import tempfile
import traceback
from contextlib import suppress
from pathlib import Path

STEPS = 10_000


def control(_):
    for _ in range(STEPS):
        pass


def resolved_file(_):
    Path(__file__).resolve().with_name("table.txt").read_text()


def parents(_):
    [folder for folder in Path(__file__).parents if (folder / "pyproject.toml").exists()]


def real_paths(_):
    [os.path.realpath(path) for path in (sys.executable, sys.prefix, __file__, *sys.path)]


def working_folder(_):
    os.path.relpath(__file__), Path("data").absolute().as_uri()


def listing(_):
    sorted(os.listdir())


def tree(_):
    sorted(Path.cwd().rglob("*.txt"))


def ignored_data(_):
    Path("downloads/corpus.txt").resolve().read_text()


def resource(_):
    importlib.resources.files(__package__).joinpath("table.txt").read_text()


def absent_import(_):
    with suppress(ImportError):
        importlib.import_module("no_such_module")


def absent_import_rescanning(_):
    importlib.invalidate_caches()
    importlib.util.find_spec("no_such_module")


def fresh_import(_):
    sys.modules.pop(f"{__package__}.leaf", None)
    importlib.import_module(f"{__package__}.leaf")


def modules(_):
    list(pkgutil.iter_modules([os.path.dirname(__file__)]))


def installed_version(_):
    importlib.metadata.version("pytest")


def environment_copy(_):
    dict(os.environ)


def environment_text(_):
    "\n".join(f"{name}={value!r}" for name, value in sorted(os.environ.items()))


def absent_program(_):
    shutil.which("no-such-program")


def arguments(_):
    [word.partition("=") for word in (*sys.argv, *sys.orig_argv)]


def install_paths(_):
    sysconfig.get_paths()


def temporary_path(tmp_path):
    (tmp_path / "file").write_text("text")
    (tmp_path / "file").resolve().read_text()


def temporary_folder(_):
    folder = Path(tempfile.gettempdir(), "work").resolve()
    folder.mkdir()
    shutil.rmtree(folder)


def stack(_):
    traceback.format_stack(limit=2), inspect.getsourcefile(stack)
