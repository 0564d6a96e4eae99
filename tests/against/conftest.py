import pytest

from tests.against.library import Library


@pytest.fixture
def library(project):
    return Library(project)
