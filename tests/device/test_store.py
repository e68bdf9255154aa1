import json
import random
import resource
import secrets
import shutil
import signal
import sqlite3
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from functools import partial

import pytest

from oddwatch.device.messages import Messages
from oddwatch.device.store import database, file, incidents
from oddwatch.device.store import outbox as outboxes
from oddwatch.device.store.incidents import IncidentLog
from oddwatch.device.store.outbox import Outbox
from oddwatch.edge.errors import InputError
from oddwatch.edge.results import Event
from tests.device.sites import open_store


@contextmanager
def failing_disk():
    """The kernel refuses this process every write to a file."""
    handler, limits = signal.signal(signal.SIGXFSZ, signal.SIG_IGN), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def flip(path, bit):
    content = bytearray(path.read_bytes())
    content[bit // 8] ^= 1 << bit % 8
    path.write_bytes(content)


def copy(folder):
    """What a kill would leave now."""
    return shutil.copytree(folder, folder.with_name(secrets.token_hex(4)))


def waiting(store):
    return [json.loads(entry.payload) for entry in store.rows[file.Entry].values()]


def history(store):
    return [json.loads(incident.message) for page in store.history(7) for incident in page]


class Yard:
    """A camera that has just started."""

    def __init__(self, store):
        self.outbox = Outbox(store)
        self.log = IncidentLog(store, Messages("0" * 64, camera="yard"), partial(self.outbox.put, "events"))
        self.sent = self.log.end_open()

    def report(self, *steps):
        for type, incident in map(str.split, steps):
            end = 2.0 if type == "end" else None
            event = Event(type, int(incident), "motion", 2.0, 1.0, end, 1.8, 1.8, (1, 2, 3, 4), (64, 36))
            self.sent += self.log.record(event, 0.0)
        return self.sent

    def whole(self, count):
        return self.report(*(f"{type} {n}" for n in range(count) for type in ("new", "end")))


def assert_each_ends_once(messages):
    first = {}
    assert all(first.setdefault((m["epoch"], m["seq"]), m) == m for m in messages)
    types = Counter((message["id"], message["type"]) for message in first.values())
    assert {(types[m["id"], "new"], types[m["id"], "end"]) for m in messages} == {(1, 1)}


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "state"


@pytest.fixture(scope="module")
def killed(tmp_path_factory):
    """The folder of a process that was killed with 41 messages waiting and an incident open."""
    folder = tmp_path_factory.mktemp("killed") / "state"
    script = f"""
import os, pathlib
from tests.device.test_store import Yard, open_store
with open_store(pathlib.Path({str(folder)!r})) as store:
    store.set({{"yard/controls": {{"armed": False}}, "двор/weights/a": [1.5] * 400}})
    (yard := Yard(store)).whole(20)
    yard.report("new 99")
    os.kill(os.getpid(), 9)"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    return folder


def test_a_kill_loses_nothing(killed, caplog):
    with open_store(copy(killed)) as store:
        (end,) = Yard(store).sent
        assert [message["seq"] for message in waiting(store)] == list(range(1, 43))
        assert (end["interrupted"], store.get("yard/controls")) == (True, {"armed": False})
        assert_each_ends_once(waiting(store))
    assert not caplog.text


def test_incidents_outlast_delivery_up_to_a_bound_and_outside_memory(folder, monkeypatch):
    monkeypatch.setattr(incidents, "MAX_INCIDENTS", 10)
    with open_store(folder) as store:
        yard = Yard(store)
        yard.report("new 99", "update 99")
        sent = yard.whole(14)
        for entry in yard.outbox.entries():
            yard.outbox.delete(entry)
    with open_store(folder) as store:
        assert history(store) == [*sent[:-20:-2], sent[1]]
        assert (waiting(store), len(store.rows[file.Incident])) == ([], 1)


def test_a_later_format_is_left_alone(killed):
    path = copy(killed) / "outbox.db"
    with closing(sqlite3.connect(path)) as db:
        db.executescript(f"PRAGMA user_version = 3; PRAGMA application_id = {file.APPLICATION_ID + 1}")
    before = path.read_bytes()
    with pytest.raises(InputError, match="newer oddwatch"), open_store(path.parent):
        pass
    assert path.read_bytes() == before


@pytest.mark.parametrize(("bound", "value"), [("MAX_MESSAGES", 3), ("MAX_BYTES", 6)])
def test_past_a_bound_the_oldest_are_dropped_and_counted(folder, monkeypatch, caplog, bound, value):
    monkeypatch.setattr(outboxes, bound, value)
    with open_store(folder) as store:
        outbox = Outbox(store)
        for number in range(10, 17):
            outbox.put("t", str(number))
        outbox.put_aside(outbox.entries()[0])
    with open_store(folder) as store:
        assert (waiting(store), Outbox(store).dropped, Outbox(store).set_aside) == ([14, 15, 16], 4, 1)
    assert "4 of the oldest messages dropped" in caplog.text


def test_nothing_is_written_when_nothing_changes(folder):
    with open_store(folder) as store:
        store.set({"armed": "yes"})
    with failing_disk(), open_store(folder) as store:
        assert store.set({"armed": "yes", "absent": None}) and store.flush()


def test_threads_keep_their_own_order(folder):
    with open_store(folder) as store, ThreadPoolExecutor(4) as pool:
        outbox = Outbox(store)
        list(pool.map(lambda topic: [outbox.put(topic, str(n)) for n in range(25)], "abcd"))
    with open_store(folder) as store:
        for topic in "abcd":
            assert [int(e.payload) for e in Outbox(store).entries() if e.topic == topic] == list(range(25))


@pytest.mark.parametrize("seed", range(12))
def test_each_incident_ends_once_through_full_disks_and_kills(folder, monkeypatch, caplog, seed):
    monkeypatch.setattr(database, "RETRY_S", 0)
    rng, sent = random.Random(seed), []

    def disk():
        return failing_disk() if rng.random() < 0.4 else nullcontext()

    with open_store(folder):
        pass
    for _ in range(5):
        with open_store(folder) as store:
            with disk():
                yard = Yard(store)
            opened = set()
            for _ in range(rng.randrange(8)):
                incident = rng.randrange(3)
                type = rng.choice(["update", "end"]) if incident in opened else "new"
                (opened.discard if type == "end" else opened.add)(incident)
                before = len(yard.sent)
                with disk():
                    types = [message["type"] for message in yard.report(f"{type} {incident}")[before:]]
                assert ("new" in types) == (type == "new")
            sent += yard.sent
            folder = copy(folder)
    with open_store(folder) as store:
        assert_each_ends_once(sent + Yard(store).sent)
    assert "damaged" not in caplog.text


def test_what_waited_in_memory_is_stored_in_order_once_the_disk_works(folder, monkeypatch):
    monkeypatch.setattr(database, "RETRY_S", 0)
    with open_store(folder) as store:
        (yard := Yard(store)).report("new 1")
        with failing_disk():
            yard.report("end 1", "new 2", "end 2")
        sent = yard.report("new 3", "end 3")
        with open_store(copy(folder)) as after:
            assert (waiting(after), history(after)) == (sent, sent[::-2])
    assert [message["seq"] for message in sent] == [1, 2] * 3
    assert len({message["epoch"] for message in sent}) == 3


def test_a_write_that_failed_but_landed_repeats_no_number(folder, monkeypatch):
    commit, error = file.commit, sqlite3.OperationalError("disk I/O error")
    error.sqlite_errorcode, error.sqlite_errorname = sqlite3.SQLITE_IOERR_FSYNC, "SQLITE_IOERR_FSYNC"

    def land_then_fail(*arguments):
        commit(*arguments)
        raise error

    with open_store(folder) as store:
        (yard := Yard(store)).report("new 1")
        with monkeypatch.context() as patch:
            patch.setattr(file, "commit", land_then_fail)
            end = yard.report("update 1")[-1]
        with open_store(copy(folder)) as after:
            assert (end["type"], len(waiting(after))) == ("end", 2)
            assert end["epoch"] not in {message["epoch"] for message in waiting(after)}


def reopened(folder, caplog):
    """Return the messages, history and settings found, and whether damage was logged."""
    caplog.clear()
    with open_store(folder) as store:
        history(store)
        found = waiting(store), history(store), {name: store.get(name) for name in store.names()}
        fresh = Yard(store).whole(1)
    said = "is damaged" in caplog.text
    caplog.clear()
    with open_store(folder) as store:
        assert waiting(store) == found[0] + fresh and history(store) and not caplog.text
    return found, {(message["epoch"], message["seq"]) for message in fresh}, said


def test_no_bad_bit_is_silent_or_published_or_repeats_a_number(killed, caplog):
    whole, _, _ = reopened(copy(killed), caplog)
    used = {(message["epoch"], message["seq"]) for message in whole[0]}
    bits = [(path.name, bit) for path in sorted(killed.iterdir()) for bit in range(8 * path.stat().st_size)]
    rng, rescued = random.Random(0), []
    page_heads = [(name, bit) for name, bit in bits if bit // 8 % 4096 < 24 or bit < 800]
    for name, bit in rng.sample(bits, 150) + rng.sample(page_heads, 150):
        flip((folder := copy(killed)) / name, bit)
        found, fresh, said = reopened(folder, caplog)
        assert said or found == whole, bit
        assert found[0] == [message for message in whole[0] if message in found[0]], bit
        assert all(message in whole[1] for message in found[1]), bit
        assert found[2].get("yard/controls") == {"armed": False} or found[2][database.DAMAGED], bit
        assert not fresh & used, bit
        rescued += [len(found[0])] * said
        shutil.rmtree(folder)
    assert len(rescued) > 100 and sum(count >= 40 for count in rescued) > 0.8 * len(rescued)


@pytest.mark.parametrize(("length", "least"), [(None, 0), (0, 0), (50, 0), (4096, 0), (-9000, 20), (-1, 34)])
def test_a_deleted_or_shortened_file_is_reported(killed, caplog, length, least):
    whole, _, _ = reopened(copy(killed), caplog)
    path = copy(killed) / "outbox.db"
    path.unlink() if length is None else path.write_bytes(path.read_bytes()[:length])
    found, fresh, said = reopened(path.parent, caplog)
    assert said and len(found[0]) >= least
    assert not fresh & {(message["epoch"], message["seq"]) for message in whole[0]}
    assert len(list(path.parent.glob("*.damaged-*"))) == (length is not None)


def test_half_a_write_without_its_journal_is_reported(killed, caplog):
    before = (killed / "outbox.db").read_bytes()
    with open_store(folder := copy(killed)) as store:
        sent = Yard(store).sent
    after = (folder / "outbox.db").read_bytes()
    (folder / "outbox.db").write_bytes(after[:4096] + before[4096:8192] + after[8192:])
    found, fresh, said = reopened(folder, caplog)
    assert said and found[0][-1:] == sent and sent[0]["epoch"] not in dict(fresh)


@pytest.mark.parametrize("content", [None, b"", b"junk" * 9999])
def test_damage_while_running_loses_no_message(folder, caplog, content):
    with open_store(folder) as store:
        (yard := Yard(store)).whole(3)
        store.path.unlink() if content is None else store.path.write_bytes(content)
        sent = yard.whole(1)
        assert "is damaged" in caplog.text
    with open_store(folder) as store:
        assert waiting(store) == sent
