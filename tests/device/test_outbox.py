import json
import resource
import secrets
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from oddwatch.device.delivery import outbox as outboxes
from oddwatch.device.delivery.outbox import Outbox
from oddwatch.edge.errors import InputError

# Never edit this: it is what devices have on their disks.
VERSION_1 = """
PRAGMA journal_mode = WAL;
CREATE TABLE messages (
    number INTEGER PRIMARY KEY, topic TEXT NOT NULL, payload BLOB NOT NULL, aside INTEGER NOT NULL
);
CREATE TABLE memory (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO messages VALUES (7, 'a/events', X'31', 1), (9, 'a/events', X'32', 0);
INSERT INTO memory VALUES ('yard', 'kept'), ('outbox/dropped', '3');
PRAGMA user_version = 1;
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state" / "outbox.db"


def payloads(outbox):
    return [entry.payload.decode() for entry in outbox.entries()]


def files(path):
    return {file.name: file.read_bytes() for file in path.parent.iterdir()}


def crashed(path):
    """The outbox that a power cut would leave now."""
    (folder := path.parent.parent / secrets.token_hex(4)).mkdir()
    for name, content in files(path).items():
        (folder / name).write_bytes(content)
    return Outbox(folder / path.name)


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


def put_numbered(outbox):
    epoch, seq = json.loads(outbox.recall("count") or '["first", 0]')

    def numbered(*count):
        return json.dumps(count), {"count": json.dumps(count)}

    outbox.put("t", *numbered(epoch, seq + 1), renumber=lambda: numbered(secrets.token_hex(4), 1))
    return payloads(outbox)[-1]


def test_messages_and_values_survive_a_kill(path):
    script = f"""
import os, pathlib
from oddwatch.device.delivery.outbox import Outbox
outbox = Outbox(pathlib.Path({str(path)!r}))
outbox.put("t", "1", remember={{"seq": "1", "open": "x"}})
outbox.put("t", "é", remember={{"seq": "2", "open": None}})
os.kill(os.getpid(), 9)"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    with Outbox(path) as outbox:
        assert (payloads(outbox), outbox.recall("seq"), outbox.recall("open")) == (["1", "é"], "2", None)


def test_version_1_opens_and_a_later_version_is_left_alone(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "outbox.db")) as db:
        db.executescript(VERSION_1)
    with Outbox(path) as outbox:
        outbox.put("a/events", "3")
    with Outbox(path) as outbox:
        assert (outbox.backlog, outbox.set_aside, outbox.dropped) == (2, 1, 3)
        assert (payloads(outbox), outbox.recall("yard")) == (["2", "3"], "kept")
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 999")
    before = path.read_bytes()
    with pytest.raises(InputError, match="newer oddwatch"):
        Outbox(path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(("bound", "value"), [("MAX_MESSAGES", 3), ("MAX_BYTES", 6)])
def test_past_a_bound_the_oldest_are_dropped_and_counted(path, monkeypatch, caplog, bound, value):
    monkeypatch.setattr(outboxes, bound, value)
    with Outbox(path) as outbox:
        for number in range(10, 17):
            outbox.put("t", str(number))
    with Outbox(path) as outbox:
        assert (payloads(outbox), outbox.dropped) == (["14", "15", "16"], 4)
    assert "4 of the oldest messages dropped" in caplog.text


def test_nothing_is_written_when_nothing_changes(path):
    with Outbox(path) as outbox:
        outbox.remember({"armed": "yes"})
        before = files(path)
        assert outbox.remember({"armed": "yes", "absent": None})
        assert outbox.flush()
        assert files(path) == before


def test_threads_keep_their_own_order(path):
    with Outbox(path) as outbox, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda topic: [outbox.put(topic, str(n)) for n in range(25)], "abcd"))
    with Outbox(path) as outbox:
        for topic in "abcd":
            assert [int(e.payload) for e in outbox.entries() if e.topic == topic] == list(range(25))


def test_a_failing_disk_keeps_order_and_never_reuses_a_number(path, monkeypatch):
    monkeypatch.setattr(outboxes, "_RETRY_S", 0)
    with Outbox(path) as outbox:
        sent = []
        for _ in range(2):
            sent.append(put_numbered(outbox))
            assert outbox.storing
            with failing_disk():
                sent += [put_numbered(outbox) for _ in range(3)]
            assert not outbox.storing
            with crashed(path) as after:
                assert put_numbered(after) not in sent
        assert [json.loads(count)[1] for count in sent] == [1, 1, 2, 3, 4, 1, 2, 3]
        assert outbox.flush()
        with crashed(path) as after:
            assert payloads(after) == sent


@pytest.mark.parametrize("earlier", [[], ["0"]])
def test_it_starts_on_a_full_disk(path, earlier):
    for payload in earlier:
        with Outbox(path) as outbox:
            outbox.put("t", payload)
    with failing_disk():
        outbox = Outbox(path)
        outbox.put("t", "1")
    assert not outbox.storing
    outbox.close()
    with Outbox(path) as outbox:
        assert payloads(outbox) == [*earlier, "1"]


@pytest.mark.parametrize(
    "damage", [lambda b: b"junk" * 999, lambda b: b[:-5000], lambda b: b[:-3072] + bytes(3072)]
)
def test_a_corrupt_file_is_moved_aside(path, caplog, damage):
    with Outbox(path) as outbox:
        for number in range(60):
            outbox.put("t", f"{number:0400}", remember={"seq": str(number)})
    path.write_bytes(broken := damage(path.read_bytes()))
    with Outbox(path) as outbox:
        assert outbox.damaged_file.read_bytes() == broken
        assert str(outbox.damaged_file) in caplog.text
        assert outbox.recall("seq") is None
        rescued = payloads(outbox)
        outbox.put("t", "next")
    assert [int(payload) for payload in rescued] == list(range(len(rescued)))
    with Outbox(path) as outbox:
        assert (payloads(outbox), outbox.damaged_file) == ([*rescued, "next"], None)


def test_a_file_serves_one_outbox_at_a_time(path):
    Outbox(path).close()
    with Outbox(path), pytest.raises(InputError, match="Another oddwatch"):
        Outbox(path)
