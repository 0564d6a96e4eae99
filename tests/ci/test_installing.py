"""The action installs as the project does. The tools are real, and the index is a local one."""

import hashlib
import os
import sys
import threading
import venv
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.ci.runner import TESTS, run_action, verdicts
from tests.plugin.against import wheels
from tests.plugin.against.library import BORROWED
from tests.support.needs import ROOT

pytestmark = [pytest.mark.needs("git"), pytest.mark.slow]

# The pin moves from 2 to 1, which is slower. An installer that ignores it takes 3 on both sides.
STEPS = {"1": 300, "2": 100, "3": 100}
PROJECT = """
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
[project]
name = "shelf"
version = "1"
requires-python = ">=3.11"
dependencies = ["gear{}"]
"""
GROUP = '[dependency-groups]\ntest = ["tape"]\n'


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture
def index(tmp_path):
    """It has gear, which the project uses, and tape, which its tests do."""
    folder = tmp_path / "index"
    folder.mkdir()
    for version, steps in STEPS.items():
        code = f"def work():\n    for _ in range({steps}):\n        pass\n"
        wheels.write_wheel(folder / "gear", "gear", version, {"gear.py": code.encode()})
    wheels.write_wheel(folder / "tape", "tape", "1", {"tape.py": b""})
    for name in ("gear", "tape"):
        files = sorted((folder / name).iterdir())
        links = (f'<a href="{each.name}#sha256={digest(each)}">{each.name}</a>' for each in files)
        (folder / name / "index.html").write_text(
            f"<!DOCTYPE html><html><body>{''.join(links)}</body></html>"
        )
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def digest(file):
    return hashlib.sha256(file.read_bytes()).hexdigest()


@pytest.fixture
def locking(origin, index, tmp_path):
    origin.env = {k: v for k, v in origin.env.items() if not k.startswith(("PIP_", "UV_", "VIRTUAL_ENV"))}
    venv.create(tmp_path / "author", symlinks=True)
    origin.env.update(
        PYTHONPATH=":".join([*BORROWED, str(ROOT)]),  # pytest and the build tools, which the index lacks
        PIP_CONFIG_FILE=os.devnull,
        PIP_INDEX_URL=index,
        PIP_NO_BUILD_ISOLATION="0",  # pip's 0 means yes
        PIP_DISABLE_PIP_VERSION_CHECK="1",
        UV_DEFAULT_INDEX=index,
        UV_PYTHON_DOWNLOADS="never",
        PDM_PYPI_URL=index,
        PDM_CHECK_UPDATE="false",
        POETRY_KEYRING_ENABLED="false",
        no_proxy="127.0.0.1",
        **{f"XDG_{kind}_HOME": str(tmp_path / kind.lower()) for kind in ("CONFIG", "DATA", "STATE")},
        **{f"{tool}_CACHE_DIR": str(tmp_path / tool) for tool in ("PIP", "UV", "PDM", "POETRY", "PIPENV")},
    )
    origin.write(".gitignore", "__pycache__\n.pdm-python\n")
    origin.write("backend.py", Path(wheels.__file__).read_text())
    (origin.path / "shelf.py").unlink()
    origin.write("src/shelf/__init__.py", "import gear\n\ndef work():\n    gear.work()\n")
    origin.write("tests/test_shelf.py", TESTS.replace("import os,", "import os, tape,"))
    return Locking(origin, index, tmp_path)


class Locking:
    """Each method pins gear in a lock file alone, as `poetry update` would."""

    def __init__(self, project, index, folder):
        self._project, self._index, self._folder = project, index, folder

    def _run(self, *command):
        active = f"VIRTUAL_ENV={self._folder / 'author'}"
        self._project.run("env", active, *command).expect(0)

    def pip(self, version):
        """With hashes, in the folder requirements/."""
        self._project.write("pyproject.toml", PROJECT.format(""))
        for file, name, wanted in (("base", "gear", version), ("test", "tape", "1")):
            wheel = self._folder / "index" / name / f"{name}-{wanted}-py3-none-any.whl"
            self._project.write(f"requirements/{file}.txt", f"{name}=={wanted} --hash=sha256:{digest(wheel)}")
        self._project.write("requirements/docs.txt", "no-such-package")

    def uv(self, version):
        """The project is a member of a workspace, which has the lock file and the group."""
        top = self._project.path
        if not (top / "member").exists():
            self._project.write("member/pyproject.toml", PROJECT.format(""))
            self._project.write("pyproject.toml", f'{GROUP}[tool.uv.workspace]\nmembers = ["member"]\n')
            for name in ("src", "tests", "backend.py", "pytest.ini"):
                (top / name).rename(top / "member" / name)
        self._run("uv", "lock", f"--python={sys.executable}", f"--upgrade-package=gear=={version}")

    def pylock(self, version):
        self._project.write("pyproject.toml", PROJECT.format("") + GROUP)
        (self._folder / "wanted.in").write_text(f"gear=={version}")
        self._run("uv", "pip", "compile", self._folder / "wanted.in", "--output-file=pylock.toml")

    def poetry(self, version):
        source = f'[[tool.poetry.source]]\nname = "local"\nurl = "{self._index}"\n'
        group = '[tool.poetry.group.test]\noptional = true\ndependencies = {tape = "*"}\n'
        for pin in (f"=={version}", ""):
            self._project.write("pyproject.toml", PROJECT.format(pin) + source + group)
            self._run("poetry", "lock")

    def pdm(self, version):
        self._project.write(
            "pyproject.toml", PROJECT.format("") + '[project.optional-dependencies]\ntest = ["tape"]'
        )
        (self._folder / "override.txt").write_text(f"gear=={version}")
        self._run("pdm", "lock", "--group=test", "--override", self._folder / "override.txt")

    def pipenv(self, version):
        self._project.write("pyproject.toml", PROJECT.format(""))
        source = f'[[source]]\nname = "local"\nurl = "{self._index}"\nverify_ssl = false\n'
        text = source + '[packages]\ngear = "{}"\n[test]\ntape = "*"\n'
        self._project.write("Pipfile", text.format(f"=={version}"))
        self._run("pipenv", "lock")
        self._project.write("Pipfile", text.format("*"))


def slower_pin(hosting, lock):
    lock("2")
    hosting.commit("Start")
    hosting.git("switch", "-c", "pin")
    lock("1")
    hosting.commit("Move the pin")
    return hosting.pull_request("pin")


def needing(*tools):
    return [pytest.param(tool, marks=pytest.mark.needs(tool)) for tool in tools]


@pytest.mark.parametrize("tool", ["pip", "uv", *needing("poetry", "pdm", "pipenv")])
def test_the_action_is_red_for_a_slower_pin(hosting, locking, api, tool):
    job = slower_pin(hosting, getattr(locking, tool))
    result = run_action(job, **{"working-directory": "member" if tool == "uv" else "."})
    result.expect(1).says("installed differently: gear 2")
    assert verdicts(hosting.temporary / "pmu-report") == {"regressed"}
    assert "gear 2 → 1" in api.bodies()[0] and "the pin of gear" not in result.out
    assert job.run("git", "status", "--porcelain").out == ""


def test_a_lock_that_the_command_ignores_is_red_without_a_marked_test_too(hosting, origin, locking, tmp_path):
    """With the commands of GitLab's job."""
    origin.write("tests/test_shelf.py", TESTS.replace("@pytest.mark.pmu", ""))
    job = slower_pin(hosting, locking.pylock)
    python = tmp_path / "author" / "bin" / "python"
    job.run(python, "-m", "pytest_pmu", "install").expect(0)
    gate = partial(job.run, python, "-m", "pytest_pmu", "ci", "--comment=never")
    gate("--install=pip install .").expect(1)
    assert "changed in `pylock.toml`, but both sides ran with gear 3" in hosting.summary()
    gate("--install=auto").expect(1).says("made 2 tests slower", "installed differently: gear 2")


def test_a_missing_tool_is_installed_apart_from_the_project(origin, locking, tmp_path):
    code = b"import os, sys\ndef main(): print('ran', sys.argv[1:], 'for', os.environ['VIRTUAL_ENV'])"
    wheels.write_wheel(
        tmp_path / "index" / "pdm", "pdm", "1", {"its_code.py": code}, ["tape"], "pdm = its_code:main"
    )
    origin.write("pdm.lock", "")
    origin.env.update(PATH=os.defpath, XDG_CACHE_HOME=str(tmp_path / "cache"))
    environment = tmp_path / "author"
    result = origin.run(environment / "bin" / "python", "-m", "pytest_pmu", "install", origin.path, cwd=ROOT)
    result.expect(0).says(f"ran ['sync'] for {environment}")
    assert not list(environment.glob("lib/*/site-packages/*"))


def test_a_pytest_that_is_too_old_is_raised_no_further_than_the_plugin_needs(origin, locking, tmp_path):
    for version in ("7.4", "8.4.2", "9.0"):
        wheels.write_wheel(tmp_path / "wheels", "pytest", version, {"its_code.py": b""})
    origin.write("requirements.txt", "pytest==7.4")
    origin.env.update(PIP_FIND_LINKS=str(tmp_path / "wheels"), PYTHONPATH="")
    python = tmp_path / "author" / "bin" / "python"
    origin.run(python, "-m", "ensurepip").expect(0)
    origin.run(python, "-m", "pytest_pmu", "install", origin.path, cwd=ROOT).expect(0)
    assert [each.name for each in tmp_path.glob("author/lib/*/*/pytest-*")] == ["pytest-8.4.2.dist-info"]
    assert '"pytest>=8.4"' in (ROOT / "pyproject.toml").read_text()
