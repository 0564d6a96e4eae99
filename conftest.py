"""What the whole suite shares: the `needs` marker, and the fixtures that run the product for real."""

import os
import signal

import pytest

from tests.support import needs
from tests.support.project import Project


def pytest_configure(config):
    # A background job ignores Ctrl-C, and the processes that the tests interrupt would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config.addinivalue_line("markers", "slow: takes seconds; the README's test command leaves it out")
    config.addinivalue_line("markers", f"needs(*things): skip unless at hand: {', '.join(needs.CHECKS)}")


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        for thing in marker.args:
            if reason := needs.why_missing(thing):
                if os.environ.get("CI") and thing in needs.INSTALLED_BY_CI:
                    pytest.fail(f"CI must not skip this test: {reason}", pytrace=False)
                pytest.skip(reason)


@pytest.fixture
def project(tmp_path):
    """An empty project in which pytest and pytest-pmu run as a user's would."""
    return Project(tmp_path / "project")


@pytest.fixture(scope="session")
def corpus():
    """Other people's data, read in place. A test that takes it is marked `needs("corpus")`."""
    return needs.CORPUS
