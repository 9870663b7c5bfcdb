import pytest

# Their tests share a fixture that takes a minute, so one worker runs them all.
GROUPED_DIRECTORIES = {"dagster", "results"}
SELF_CONTAINED_FILES = {"test_automation"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        directory = item.path.parent.name
        is_grouped = directory in GROUPED_DIRECTORIES and item.path.stem not in SELF_CONTAINED_FILES
        item.add_marker(pytest.mark.xdist_group(directory if is_grouped else item.path.stem))


@pytest.fixture(autouse=True, scope="session")
def isolated_environment():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("DAGSTER_HOME", raising=False)
        patch.delenv("BIRDINT_CONFIG", raising=False)
        patch.setenv("DAGSTER_DISABLE_TELEMETRY", "1")
        yield
