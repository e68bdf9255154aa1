"""Writes a state folder as the first release did. Never edit this: it is what devices have on their disks."""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

_SCHEMA = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA page_size = 1024;
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE messages (
    number INTEGER PRIMARY KEY, topic TEXT NOT NULL, payload BLOB NOT NULL, aside INTEGER NOT NULL
);
CREATE TABLE memory (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
PRAGMA user_version = 1;
COMMIT;
"""


def write_state(folder, messages, values, *, killed):
    """`messages` are (topic, message, aside). If `killed`, they and the `values` are still in the log."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "lock").touch()
    with tempfile.TemporaryDirectory() as scratch:
        with closing(sqlite3.connect(Path(scratch, "outbox.db"), isolation_level=None)) as db:
            db.executescript(_SCHEMA)
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
            for number, (topic, message, aside) in enumerate(messages, 1):
                row = number, topic, json.dumps(message).encode(), aside
                db.execute("REPLACE INTO messages VALUES (?, ?, ?, ?)", row)
            for key, value in values.items():
                text = value if key.startswith("#others/") else json.dumps(value)
                db.execute("REPLACE INTO memory VALUES (?, ?)", (key, text))
            if killed:
                shutil.copytree(scratch, folder, dirs_exist_ok=True)
        if not killed:
            shutil.copytree(scratch, folder, dirs_exist_ok=True)


def event(seq, type, identity):
    """A message of camera `yard`."""
    return {
        **{"schema": 1, "epoch": "5d1e77a0", "seq": seq, "type": type, "id": identity, "kind": "motion"},
        **{"device": "pi", "camera": "yard", "time": 1000.0 + seq, "start_time": 1000.0},
        **{"end_time": 1000.0 + seq if type == "end" else None, "score": 1.8, "top_score": 1.8},
        **{"box": [1, 2, 3, 4], "frame_size": [320, 180], "zones": [], "reason": "", "action": None},
        **{"path": None, "interrupted": False, "model": "9b1f3c0a"},
    }


def ledger(last, *still_open):
    """The value of `CAMERA/ledger`."""
    return {"epoch": last["epoch"], "seq": last["seq"], "open": {each["id"]: each for each in still_open}}


def write_deployed(folder, camera, model, model_hash, configured_hash):
    """Put the file `model` in the state folder, as a deploy did."""
    (target := folder / "deployed" / camera).mkdir(parents=True)
    nonce = "0123456789abcdef"
    shutil.copy(model, target / f"{nonce}.bundle")
    record = {"version": 1, "counter": 3, "file": nonce, "hash": model_hash, "configured": configured_hash}
    (target / "deployed.json").write_text(json.dumps(record, separators=(",", ":")))
