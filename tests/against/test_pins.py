from pathlib import Path

import pytest

from pytest_pmu.against.pins import changed_pins

# In each, PIN is the version of Big.Gear, and OTHER is something that is no pin.
LOCK = """
[[package]]
name = "big-gear"
version = "PIN"
files = [{hash = "sha256:OTHER"}]
[[package]]
name = "steady"
version = "1"
[[package]]
name = "own"
version = "OTHER"
"""
CONDA = "https://conda.example/OTHER/linux-64"
FILES = [
    ("requirements.txt", "steady\nBig.Gear==PIN  # OTHER\n-i https://example.org/OTHER\n-e ./ownOTHER"),
    (
        "requirements.txt",
        "big-gear==PIN \\\n  --hash=sha256:OTHER \\\n  --hash=sha256:0\n  # via OTHER\nsteady",
    ),
    ("requirements.txt", "big-gear[fast] \\\n  >=PIN ; python_version > '3'"),
    ("requirements.txt", "big-gear @ git+https://example.org/a/b.git@vPIN"),
    ("requirements.txt", "-e git+https://example.org/a/b.git@vPIN#egg=big_gear"),
    ("requirements.txt", "git+ssh://git@example.org/a/big-gear.git@release/PIN"),
    ("requirements.txt", "vendorOTHER/big_gear-PIN.0-py3-none-any.whl"),
    ("ci/requirements/test.in", "big-gear==PIN\n# OTHER"),
    ("dev-constraints.txt", "big-gear<PIN"),
    ("requirements-dev.lock", "-e file:.\nbig-gear==PIN"),
    ("uv.lock", LOCK + "source = {editable = '.'}"),
    ("uv.lock", "[[package]]\nname = 'big-gear'\nversion = '1'\nsource = {git = 'https://a/b#PIN'}"),
    ("poetry.lock", LOCK + "develop = true\n[metadata]\ncontent-hash = 'OTHER'"),
    ("pdm.lock", LOCK + "editable = true\npath = '.'"),
    ("pylock.test.toml", LOCK.replace("[[package]]", "[[packages]]") + "directory = {path = '.'}"),
    ("Pipfile", "[packages]\nbig-gear = {version = '==PIN'}\n[scripts]\na = 'OTHER'"),
    (
        "Pipfile.lock",
        '{"_meta": {"hash": "OTHER"}, "develop": {"own": {"path": ".", "editable": true}},'
        '"default": {"big-gear": {"version": "==PIN", "hashes": ["OTHER"]}}}',
    ),
    (
        "pixi.lock",
        f"channels:\n- url: {CONDA}/\npackages:\n- conda: {CONDA}/big-gear-PIN.0-h0_0.conda\n"
        "  sha256: OTHER\n- pypi: ./\n  name: own\n  version: OTHER",
    ),
    ("pixi.lock", "packages:\n- pypi: https://example.org/OTHER/big_gear-PIN.0.tar.gz"),
    ("conda-lock.yml", f"package:\n- name: big-gear\n  url: {CONDA}/big-gear-PIN.0-h0_0.tar.bz2"),
    ("environment.yml", "dependencies:\n- steady\n\n# OTHER\n- forge::big-gear=PIN\nchannels:\n- cOTHER"),
    ("environment.yaml", "name: OTHER\ndependencies:\n  - pip:\n    - 'big-gear==PIN'  # OTHER"),
    ("pyproject.toml", "[project]\ndependencies = ['big-gear==PIN']\nversion = 'OTHER'"),
    ("pyproject.toml", "[project]\nname = 'own'\noptional-dependencies.a = ['big-gear>PIN', 'Own[xOTHER]']"),
    ("pyproject.toml", "[dependency-groups]\na = ['big-gear>PIN', {include-group = 'OTHER'}]"),
    ("pyproject.toml", "[tool.uv.sources]\nbig-gear = {git = 'https://a/b', rev = 'PIN'}"),
    ("sub/pyproject.toml", "[tool.poetry.group.a.dependencies]\nbig-gear = 'PIN'\n[tool.ruff]\nb = OTHER"),
    ("setup.cfg", "[options]\ninstall_requires =\n  big-gear==PIN\n[metadata]\nversion = OTHER"),
    ("setup.cfg", "[options.extras_require]\naOTHER = big-gear==PIN"),
    ("setup.py", "needs = ['big-gear==PIN']\nsetup(version='OTHER', install_requires=needs)"),
    ("setup.py", "setup(extras_require={'aOTHER': ['big-gear==PIN']})"),
]


def changed(folder, name, then, now, encoding="utf-8", newline="\n"):
    for side in ("then", "now"):
        (folder / side / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / "then" / name).write_text(then)
    (folder / "now" / name).write_text(now, encoding, newline=newline)
    return changed_pins([Path(name)], folder / "then", folder / "now")


@pytest.mark.parametrize(("name", "text"), FILES)
def test_only_the_distribution_whose_pin_changed_is_named(tmp_path, name, text):
    def written(pin, other):
        return text.replace("PIN", pin).replace("OTHER", other)

    assert changed(tmp_path, name, written("1", "1"), written("2", "1")) == {"big_gear": Path(name)}
    assert changed(tmp_path, name, written("1", "1"), written("1", "2")) == {}
    assert changed(tmp_path, name, written("1", "1"), written("1", "1"), "utf-16", "\r\n") == {}
    gone = changed_pins([Path(name)], tmp_path / "then", tmp_path / "gone")
    assert gone.keys() - {"steady"} == {"big_gear"}


def test_order_and_spelling_are_no_change(tmp_path):
    then = "a-b>=1,<2\nc[x,y]==1; os_name=='posix'"
    now = '\ufeffC [y, x] == 1 ; os_name == "posix"\n\nA_B (<2, >=1)\n'
    assert changed(tmp_path, "requirements.txt", then, now) == {}


def test_other_files_and_broken_ones_are_passed_over(tmp_path):
    names = ["notes.txt", "requirements.py", "pyproject.toml", "setup.py", "setup.cfg", "Pipfile.lock"]
    for name in names:
        (tmp_path / name).write_bytes(b"[(\xff\0")
    (tmp_path / "uv.lock").write_text("package = [1]")
    assert changed_pins(map(Path, [*names, "uv.lock"]), tmp_path, tmp_path / "gone") == {}
