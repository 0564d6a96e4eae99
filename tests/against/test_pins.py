from pathlib import Path

import pytest

from pytest_pmu.against.dependencies import Dependencies, changed_pins, ungated_pins
from pytest_pmu.against.pins import Pin, pins_in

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


def differing(names, then, now):
    sides = (pins_in(top, map(Path, names), Path()) for top in (then, now))
    return {pin.name: Path(pin.file) for pin in changed_pins(*sides)}


def changed(folder, name, then, now, encoding="utf-8", newline="\n"):
    for side in ("then", "now"):
        (folder / side / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / "then" / name).write_text(then)
    (folder / "now" / name).write_text(now, encoding, newline=newline)
    return differing([name], folder / "then", folder / "now")


@pytest.mark.parametrize(("name", "text"), FILES)
def test_only_the_distribution_whose_pin_changed_is_named(tmp_path, name, text):
    def written(pin, other):
        return text.replace("PIN", pin).replace("OTHER", other)

    assert changed(tmp_path, name, written("1", "1"), written("2", "1")) == {"big_gear": Path(name)}
    assert changed(tmp_path, name, written("1", "1"), written("1", "2")) == {}
    assert changed(tmp_path, name, written("1", "1"), written("1", "1"), "utf-16", "\r\n") == {}
    gone = differing([name], tmp_path / "then", tmp_path / "gone")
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
    assert differing([*names, "uv.lock"], tmp_path, tmp_path / "gone") == {}


def verdict(folder, files, pins, *, got="2", installs=True, root=".", used=(), imported_then=True):
    """Why it is red that both sides got this version, where PIN in the files goes from one to the other."""
    sides = []
    for number, pin in enumerate(pins):
        top = folder / str(number)
        for name, text in files.items():
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            (top / name).write_text(text.replace("PIN", pin))
        imported = {"gear": got} if number or imported_then else {}
        installed = {"gear": got} if installs else {}
        sides.append(Dependencies(pins_in(top, map(Path, files), Path(root)), imported, installed))
    return ungated_pins(*sides, used)


@pytest.mark.parametrize(("name", "text"), FILES)
@pytest.mark.parametrize("installs", [True, False])
def test_a_pin_that_moved_past_the_version_that_both_sides_got_is_red(tmp_path, name, text, installs):
    text = text.replace("OTHER", "1").replace("big-gear", "gear").replace("Big.", "").replace("big_", "")
    assert f"the pin of gear changed in {name}" in verdict(tmp_path, {name: text}, "13", installs=installs)


@pytest.mark.parametrize(
    ("then", "now", "red_if_installed", "red_if_shared"),
    [
        ("gear==2", "gear>=2", False, False),
        ("gear>=1,<3", "gear>=1,<4", False, False),
        ("gear>=1", "gear>=2", False, False),
        ("gear==2", "gear==2.0.0", False, False),
        ("gear==1; python_version < '3'", "gear==3; python_version < '3'", False, False),
        ("gear==2; os_name == 'posix'", "gear==2", False, False),
        ("gear\ntape==1", "gear\ntape==2", False, False),
        ("gear==1", "gear>=1", True, True),
        ("gear==1; python_version > '3'", "gear==2; python_version > '3'", True, True),
        ("gear @ git+https://a/b@1", "gear @ git+https://a/b@2", True, True),
        # Only an installer can tell whether these give the same.
        ("gear<4", "gear<=2", False, True),
        ("gear<3", "gear~=2.0.0", False, True),
        ("gear", "gear!=3", False, True),
        ("gear[fast]", "gear", False, True),
        ("gear", "", False, True),
        ("", "gear", False, True),
    ],
)
def test_one_version_on_both_sides_is_red_unless_it_is_right_for_both(
    tmp_path, then, now, red_if_installed, red_if_shared
):
    for installs, is_red in ((True, red_if_installed), (False, red_if_shared)):
        assert bool(verdict(tmp_path, {"requirements.txt": "PIN"}, (then, now), installs=installs)) == is_red


def test_a_package_of_pytests_that_the_installer_had_no_use_for_may_move():
    def is_red(installed):
        sides = (Dependencies([Pin("pygments", f"=={n}")], {"pygments": "2"}, installed) for n in "13")
        return bool(ungated_pins(*sides, ()))

    assert not is_red({"gear": "1"})
    assert is_red({}) and is_red({"pygments": "2"})


def test_a_new_dependency_that_only_todays_code_imports_is_compared(tmp_path):
    assert not verdict(
        tmp_path, {"requirements.txt": "PIN"}, ("", "gear"), installs=False, imported_then=False
    )


@pytest.mark.parametrize(
    ("asked", "is_red"),
    [
        *((f"'{each}'", False) for each in ("^2.0", "~2.1", "*", ">= 1, < 3", "^1 || ^2", "2.1.*")),
        *((f"'{each}'", True) for each in ("^1.5", "^0.2", "~2.0", "2", "no version")),
        ("[{version = '1', python = '<3'}, {version = '^2', python = '^3'}]", False),
        ("{version = '1', markers = \"sys_platform == 'none'\"}", False),
    ],
)
def test_poetrys_ranges(tmp_path, asked, is_red):
    files = {"pyproject.toml": "[tool.poetry.dependencies]\ngear = PIN"}
    assert bool(verdict(tmp_path, files, ("'>=1'", asked), got="2.1.5")) == is_red


ENTRY = "[[package]]\nname = 'gear'\nversion = '{}'\n"
MOVED, OWN = ENTRY.format("PIN"), "[project]\ndependencies = ['gear']"


@pytest.mark.parametrize(
    ("files", "is_red"),
    [
        ({"uv.lock": MOVED + ENTRY.format(2)}, False),
        ({"uv.lock": MOVED + "resolution-markers = [\"python_version < '3'\"]"}, False),
        ({"uv.lock": MOVED + "resolution-markers = [\"os_name == 'nt'\", \"os_name != 'nt'\"]"}, True),
        ({"pdm.lock": MOVED + "marker = \"python_version < '3'\""}, False),
        ({"poetry.lock": MOVED + "markers = {main = \"python_version < '3'\"}"}, False),
        ({"poetry.lock": MOVED + "markers = \"extra == 'fast'\""}, True),
        ({"uv.lock": ENTRY.format(2), "poetry.lock": MOVED}, True),
        ({"docs/requirements.txt": "gear==PIN", "requirements/tests-min.txt": "gear==PIN"}, False),
        ({"pyproject.toml": "[dependency-groups]\ndocs = ['gear==PIN']"}, False),
        ({"pyproject.toml": OWN, "tool/pyproject.toml": "", "tool/uv.lock": MOVED}, False),
        ({"backend/pyproject.toml": "", "backend/uv.lock": MOVED}, True),
        ({"vendored/.git": "", "vendored/pyproject.toml": "", "vendored/uv.lock": MOVED}, False),
    ],
)
def test_only_pins_for_these_tests_on_this_python_count(tmp_path, files, is_red):
    assert bool(verdict(tmp_path, files, "13")) == is_red


def test_the_pin_of_a_project_beside_this_one_counts_if_the_tests_use_its_code(tmp_path):
    files = {"a/pyproject.toml": OWN, "b/pyproject.toml": "[project]\ndependencies = ['gear==PIN']"}
    assert not verdict(tmp_path, files, "13", root="a", used=["a/shelf.py"])
    assert verdict(tmp_path, files, "13", root="a", used=["b/other.py"])
