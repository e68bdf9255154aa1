import pytest
from joblib.externals.loky import reusable_executor

from tests.servers import Mediamtx, Mosquitto

pytest_plugins = ["tests.fixtures"]


@pytest.fixture(autouse=True)
def _private_state_home(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))


@pytest.fixture
def serve(tmp_path_factory):
    """`serve(Mosquitto, login=...)` starts a server that lasts until the end of the test."""
    servers = []

    def start(kind, **options):
        servers.append(kind(tmp_path_factory.mktemp("server") / "files", **options))
        return servers[-1].start()

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def mosquitto(serve):
    return serve(Mosquitto)


@pytest.fixture
def mediamtx(serve):
    return serve(Mediamtx)


@pytest.fixture(autouse=True)
def _fresh_workers():
    """Workers keep the folder and the time zone that they started in, which the next test may change."""
    yield
    if reusable_executor._executor:
        reusable_executor._executor.shutdown(kill_workers=True)


def pytest_collection_modifyitems(items):
    """Start the longest files first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: not item.path.name.endswith(("floors.py", "cases.py", "main_job.py")))
