import pytest

from tests.ci.hosting import Hosting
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
