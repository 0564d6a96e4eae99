"""Which commands a project's files lead to. tests/ci/test_installing.py runs them."""

import shlex

import pytest

from pytest_pmu.against.installers import install_script
from pytest_pmu.errors import PmuError

PIP = "python -m pip install --quiet"
UV = "uv sync --frozen --inexact --all-packages"
MEMBER = "[[package]]\nname = 'shelf'\nsource = {{editable = '{}'}}\n"
HASHED = "gear==1 --hash=sha256:0"


def commands(folder, files, start="."):
    for name, text in {".git": "", **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    (folder / "bin").mkdir()
    for tool in ("uv", "poetry", "pdm", "pipenv"):
        (folder / "bin" / tool).touch(0o755)
    script = install_script(folder / start, {"PATH": str(folder / "bin")})
    return [" ".join(shlex.split(command)) for command in script.split(" &&\n")]


@pytest.mark.parametrize(
    ("files", "wanted"),
    [
        ({"pyproject.toml": "[tool.ruff]"}, "pytest"),
        ({"requirements-dev.txt": "", "requirements-dev.in": ""}, "--requirement=requirements-dev.txt"),
        (
            dict.fromkeys(("test-requirements.txt", "requirements_docs.txt", "constraints.txt"), ""),
            "--constraint=constraints.txt --requirement=test-requirements.txt",
        ),
        (
            dict.fromkeys(("requirements/base.txt", "requirements/prod.txt", "tests/requirements.txt"), ""),
            "--requirement=requirements/base.txt --requirement=tests/requirements.txt",
        ),
        ({"requirements/prod.txt": "# --hash"}, "--requirement=requirements/prod.txt"),
        ({"pyproject.toml": "[project]\n[dependency-groups]\ndev = ['glue']"}, "glue --editable ."),
        (
            {
                "pyproject.toml": "[dependency-groups]\ndev = ['mypy']\nmy_base = ['glue; os_name > \"a\"']\n"
                "Tests = ['tape', {include-group = 'My-base'}]"
            },
            'tape glue; os_name > "a"',
        ),
        ({"pyproject.toml": "[project.optional-dependencies]\ntests = []\ndev = []"}, "--editable .[tests]"),
        ({"pyproject.toml": "[project.optional-dependencies]\ndocs = []\ndev = []"}, "--editable .[dev]"),
        ({"pyproject.toml": "[build-system]\n[tool.poetry.extras]\ntest = []"}, "--editable .[test]"),
        (
            {"pyproject.toml": "[project]\ndynamic = ['optional-dependencies']"},
            "--editable .[test,tests,testing]",
        ),
        ({"setup.py": "setup()"}, "--editable ."),
        ({"setup.py": "setup(extras_require=read())"}, "--editable .[test,tests,testing]"),
    ],
)
def test_pip_is_asked_for_what_the_project_declares(tmp_path, files, wanted):
    assert commands(tmp_path, files) == [f"{PIP} {wanted}"]


@pytest.mark.parametrize(
    ("files", "first"),
    [
        ({"requirements.txt": HASHED.encode("utf-16")}, PIP),
        ({"requirements.txt": "-r more/a.txt", "more/a.txt": "-r b.txt", "more/b.txt": HASHED}, PIP),
        ({"requirements.txt": f"-e .\n{HASHED}"}, "uv pip install"),
    ],
)
def test_hashed_requirements_are_installed_by_themselves(tmp_path, files, first):
    assert commands(tmp_path, {"setup.py": "setup()", **files}) == [
        f"{first} --no-deps --requirement=requirements.txt",
        f"{PIP} --editable .",
    ]


@pytest.mark.parametrize(
    ("files", "start", "wanted"),
    [
        (
            {"uv.lock": MEMBER.format(".") + "dev-dependencies = {tests = [], docs = []}"},
            ".",
            [f"{UV} --group=tests"],
        ),
        (
            {"uv.lock": MEMBER.format(".") + "optional-dependencies = {test = []}"},
            ".",
            [f"{UV} --extra=test"],
        ),
        (
            {"uv.lock": "manifest.members = ['shelf']\n" + MEMBER.format("a/b"), "a/b/pyproject.toml": ""},
            "a/b",
            ["cd ../..", UV],
        ),
        ({"uv.lock": MEMBER.format("."), "apart/setup.py": "setup()"}, "apart", [f"{PIP} --editable ."]),
        ({"pdm.lock": "", "requirements.txt": "", "speed/test_it.py": ""}, "speed", ["cd ..", "pdm sync"]),
        (
            {"poetry.lock": "", "pyproject.toml": "[tool.poetry]\ngroup.tests = {}\nextras.testing = []"},
            ".",
            ["poetry install --no-interaction --with=tests --extras=testing"],
        ),
        (
            {"pylock.toml": "dependency-groups = ['test']", "pylock.docs.toml": "", "pylock.dev.toml": ""},
            ".",
            [
                "uv pip install --requirement=pylock.toml --group=test",
                "uv pip install --requirement=pylock.dev.toml",
            ],
        ),
    ],
)
def test_a_lock_file_is_followed_with_its_own_tool(tmp_path, files, start, wanted):
    assert commands(tmp_path, files, start) == wanted


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"uv.lock": "<<<<<<< HEAD"}, "uv.lock cannot be read"),
        ({"pyproject.toml": "dependency-groups.test = [{include-group = 'none'}]"}, "Give the command"),
    ],
)
def test_a_broken_file_is_an_error_and_not_a_reason_to_install_otherwise(tmp_path, files, message):
    with pytest.raises(PmuError, match=message):
        commands(tmp_path, files)
