import sys
from pathlib import Path

import pytest

from tests.ci.hosting import Hosting
from tests.ci.runner import SETTINGS, TESTS, shelf
from tests.ci.stand_in import StandIn


@pytest.fixture
def api(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = StandIn()
    yield server
    server.close()


@pytest.fixture
def hosting(project, api):
    return Hosting(project, api)


@pytest.fixture
def origin(hosting, tmp_path):
    """With no index, the suite's own packages stand in for those that pip would download."""
    project = hosting.origin
    (tmp_path / "tmp").mkdir()
    project.env.update(
        PATH=f"{Path(sys.executable).parent}:{project.env['PATH']}",
        TMPDIR=str(tmp_path / "tmp"),
        PIP_NO_INDEX="1",
        PIP_FIND_LINKS=str(tmp_path / "wheels"),
        PIP_NO_BUILD_ISOLATION="0",  # pip's 0 means yes
        PIP_DISABLE_PIP_VERSION_CHECK="1",
    )
    project.write("pytest.ini", SETTINGS)
    project.write(".gitignore", "__pycache__\n")
    project.write("tests/test_shelf.py", TESTS)
    project.write("shelf.py", shelf(100))
    return project
