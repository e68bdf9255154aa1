import os

import pytest

from oddwatch.device.live.state import (
    check_name,
    claim_cameras,
    default_device,
    name_from,
    state_home,
)
from oddwatch.device.store.outbox import Outbox
from oddwatch.edge.errors import InputError
from tests.device.sites import open_store


def test_a_folder_in_use_or_unusable_is_refused(tmp_path):
    with open_store(tmp_path), pytest.raises(InputError, match="Another oddwatch"), open_store(tmp_path):
        pass
    with pytest.raises(InputError, match="Cannot keep state"), open_store(tmp_path / "lock"):
        pass


def test_the_default_device_name_lasts_and_is_its_own(tmp_path):
    assert default_device(tmp_path / "a") == default_device(tmp_path / "a") != default_device(tmp_path / "b")


@pytest.mark.parametrize("name", ["", "..", "a/b", "a+", "#", "a\nb", "x" * 61])
def test_names_cannot_change_a_topic(name):
    with pytest.raises(InputError, match="camera name"):
        check_name(name, "camera")
    assert check_name(name_from(name), "camera")


def test_other_scripts_and_spaces_are_kept():
    assert check_name("задний двор", "camera") == "задний двор"


@pytest.fixture
def lax_umask():
    earlier = os.umask(0)
    yield
    os.umask(earlier)


def open_to_others(folder):
    return {path.name for path in (folder, *folder.rglob("*")) if path.stat().st_mode & 0o077}


def test_new_state_is_its_owner_s_alone(lax_umask):
    folder = state_home() / default_device(state_home()) / "yard"
    with open_store(folder) as store, claim_cameras("mqtt://broker", "pi", ["yard"]):
        Outbox(store).put("events", "1")
        assert (folder / "outbox.db-journal").exists()
        assert open_to_others(state_home()) == set()


@pytest.mark.parametrize("other_things", [set(), {"notes.txt"}])
def test_state_left_readable_is_closed_but_not_the_owner_s_other_things(tmp_path, lax_umask, other_things):
    folder = tmp_path / "given"
    (folder / "deployed/yard").mkdir(parents=True)
    stored = "lock", "device-suffix", "outbox.db", "outbox.db.damaged-0a-wal", "deployed/yard/a.bundle"
    for name in *stored, *other_things:
        (folder / name).write_bytes(b"\0\xff" * 4096)
    with open_store(folder) as store:
        Outbox(store).put("events", "1")
        assert len(list(folder.glob("outbox.db.damaged-*"))) == 2
        assert open_to_others(folder) == (other_things and {"given", *other_things})


def test_state_follows_a_change_of_host_name(monkeypatch):
    for count, host in enumerate(["first", "second", "third", "first"]):
        monkeypatch.setattr("socket.gethostname", lambda host=host: host)
        device = default_device(state_home())
        assert device.startswith(host)
        with open_store(state_home() / device / "site") as store:
            assert (store.get("starts") or 0) == count
            store.set({"starts": count + 1})
