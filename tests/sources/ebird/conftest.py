import pytest

from tests.sources.ebird.factories import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
