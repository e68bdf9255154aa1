import pytest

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
