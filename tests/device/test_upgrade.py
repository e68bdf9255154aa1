"""State folders of the first release."""

import json
import random
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from oddwatch.device.store import file
from oddwatch.device.store.outbox import Outbox
from oddwatch.export import save
from tests.device import format_1
from tests.device.sites import in_thread, open_store, until, write_site
from tests.device.test_store import failing_disk, flip
from tests.servers import Subscriber, free_port

TOPIC = "oddwatch/pi/yard/events"
EVENTS = [format_1.event(seq, "new" if seq % 2 else "end", f"{(seq + 1) // 2:016x}") for seq in range(1, 14)]
MESSAGES = [(TOPIC, event, event["seq"] == 2) for event in EVENTS]
SETTINGS = {
    "yard/controls": {"armed": False, "sensitivity": 2.5, "configured": 1.0},
    "yard/weights/abcd": [1.5] * 400,
    "yard/sent-snapshots": True,
    "outbox/dropped": 3,
    "#reached//dev/video0": True,
    "#others/oddwatch/pi/status": "oddwatch/pi/gate/health\noddwatch/pi/shed/health",
}
VALUES = SETTINGS | {"yard/ledger": format_1.ledger(EVENTS[-1], EVENTS[-1])}
both = pytest.mark.parametrize("killed", [False, True])


def assert_whole(store):
    assert {name: store.get(name) for name in store.names()} == SETTINGS | {"yard/count": ["5d1e77a0", 13]}
    assert [(e.topic, json.loads(e.payload), e.aside) for e in store.rows[file.Entry].values()] == MESSAGES
    assert [json.loads(row.message) for row in store.rows[file.Incident].values()] == EVENTS[-1:]


@both
def test_everything_is_migrated(tmp_path, killed, caplog):
    format_1.write_state(tmp_path, MESSAGES, VALUES, killed=killed)
    assert (tmp_path / "outbox.db-wal").exists() == killed
    for _ in range(2):
        with open_store(tmp_path) as store:
            assert_whole(store)
            assert (Outbox(store).backlog, Outbox(store).set_aside, Outbox(store).dropped) == (12, 1, 3)
    with closing(sqlite3.connect(tmp_path / "outbox.db")) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (2,)
    assert not caplog.text


@both
def test_a_migration_that_cannot_finish_loses_nothing(tmp_path, killed, monkeypatch, caplog):
    format_1.write_state(tmp_path / "state", MESSAGES, VALUES, killed=killed)
    with failing_disk(), open_store(tmp_path / "state") as store:
        assert_whole(store)
    rename = file.Path.replace

    def copy_then_rename(*paths):
        shutil.copytree(tmp_path / "state", tmp_path / "killed")
        return rename(*paths)

    with monkeypatch.context() as patch:
        patch.setattr(file.Path, "replace", copy_then_rename)
        with open_store(tmp_path / "state") as store:
            assert_whole(store)
    with open_store(tmp_path / "killed") as store:
        assert_whole(store)
    assert "damaged" not in caplog.text


@both
def test_a_bad_bit_stops_no_start_and_one_in_the_log_is_reported(tmp_path, killed, caplog):
    rng = random.Random(0)
    for index in range(60):
        format_1.write_state(folder := tmp_path / str(index), MESSAGES, VALUES, killed=killed)
        victim = folder / ("outbox.db-wal" if killed else "outbox.db")
        flip(victim, rng.randrange(100 * 8, victim.stat().st_size * 8))
        caplog.clear()
        with open_store(folder) as store:
            assert all(json.loads(entry.payload) for entry in store.rows[file.Entry].values())
            if "is damaged" in caplog.text:
                assert store.get("yard/count") is None
            elif killed:
                assert_whole(store)


@both
def test_the_service_goes_on_where_it_was(tmp_path, killed, mosquitto, street_model, street_bundle):
    save(deployed := replace(street_bundle, change=None), tmp_path / "new.npz")
    waiting = [(TOPIC, event, False) for event in EVENTS]
    format_1.write_state(tmp_path / "state", waiting, VALUES, killed=killed)
    format_1.write_deployed(
        tmp_path / "state", "yard", tmp_path / "new.npz", deployed.hash, street_bundle.hash
    )
    keys = {"model": street_model, "source": f"rtsp://127.0.0.1:{free_port()}/cam", "commands": True}
    with (
        Subscriber(mosquitto.port) as subscriber,
        in_thread(write_site(tmp_path, {"yard": keys}, mosquitto.url)),
    ):
        until(subscriber, "status", "online")
        until(subscriber, "health", "offline")
    end = EVENTS[-1] | {"seq": 14, "type": "end", "end_time": 1013.0, "interrupted": True}
    assert subscriber.events() == [*EVENTS, end]
    assert (subscriber.payloads("armed"), subscriber.payloads("sensitivity")) == (["OFF"], ["2.5"])
    assert json.loads(subscriber.payloads("stats")[0])["model"] == deployed.hash[:8]
