import pytest

from tests.plugin.against.library import Library


@pytest.fixture
def library(project):
    return Library(project).with_small_environment()
