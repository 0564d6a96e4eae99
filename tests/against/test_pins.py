from pathlib import Path

import pytest

from pytest_pmu.against.pins import changed_pins

SETUP = "needs = ['gear=={}']\nsetup(version='{}', install_requires=needs)"
# Each has a place for a pin, and one for something that is none.
FILES = {
    "requirements.txt": "gear=={}  # {}",
    "ci/requirements/test.in": "gear=={}\n# {}",
    "dev-constraints.txt": "gear=={}\n# {}",
    "uv.lock": "version = '{}'\n# {}",
    "pylock.test.toml": "version = '{}'\n# {}",
    "pyproject.toml": "[project]\ndependencies = ['gear=={}']\nversion = '{}'",
    "sub/pyproject.toml": "[tool.poetry.dependencies]\ngear = '{}'\n[tool.ruff]\nline-length = {}",
    "setup.cfg": "[options]\ninstall_requires =\n  gear=={}\n[metadata]\nversion = {}",
    "setup.py": SETUP,
}


@pytest.mark.parametrize("name", FILES)
def test_only_a_change_of_dependencies_counts(tmp_path, name):
    for side, values in {"then": (1, 1), "pin": (2, 1), "other": (1, 2)}.items():
        (tmp_path / side / name).parent.mkdir(parents=True)
        (tmp_path / side / name).write_text(FILES[name].format(*values))
    found = {
        side: changed_pins([Path(name)], tmp_path / "then", tmp_path / side)
        for side in ("pin", "other", "gone")
    }
    assert found == {"pin": [Path(name)], "other": [], "gone": [Path(name)]}


def test_other_files_and_broken_ones_are_passed_over(tmp_path):
    names = ["notes.txt", "requirements.py", "pyproject.toml", "setup.py", "setup.cfg"]
    for name in names:
        (tmp_path / name).write_bytes(b"[(\xff\0")
    assert changed_pins(map(Path, names), tmp_path, tmp_path / "gone") == []
