"""Traces and verdicts in the store, and the command, without a camera."""

import json
import socket
import sqlite3
import threading
from contextlib import ExitStack, closing

import numpy as np
import pytest

from oddwatch.device.cli import main
from oddwatch.device.live import verdict_socket
from oddwatch.device.live.state import open_state, state_home
from oddwatch.device.live.verdict_socket import answering
from oddwatch.device.messages import Messages
from oddwatch.device.store import database, file, incidents, verdicts
from oddwatch.device.store.incidents import IncidentLog
from oddwatch.device.store.verdicts import Verdicts
from oddwatch.edge.errors import InputError
from oddwatch.edge.examples import Trace
from oddwatch.edge.results import Event
from tests.device.sites import open_store, write_site
from tests.device.test_store import copy, failing_disk, flip, history


class Camera:
    """Reports incidents whose traces have a given number of sightings, and notes what it is taught."""

    def __init__(self, store, name="yard", book=None):
        self.verdicts = book or Verdicts(store)
        self.log = IncidentLog(store, Messages("0" * 64, camera=name), None, self.verdicts)
        self.log.end_open()
        self.verdicts.listen(name, lambda: setattr(self, "examples", self.verdicts.examples(name)))

    @property
    def taught(self):
        return [(example.verdict, len(example.trace.sightings)) for example in self.examples]

    def report(self, type, sightings):
        trace = Trace(np.full((sightings, 8), 0.25, np.float32), np.zeros((2, 3), np.float32))
        event = Event(
            type, 1, "motion", 2.0, 1.0, None, 2, 2, (1, 2, 3, 4), (64, 36), (), "fast", trace=trace
        )
        return self.log.record(event, 1e9 + self.log.store.last_incident)[0]["id"]

    def incident(self, sightings=3):
        self.report("new", min(sightings, 1))
        return self.report("end", sightings)


@pytest.fixture
def folder():
    return state_home() / "pi" / "yard"


@pytest.fixture
def identity(folder):
    """Of the one incident in `folder`."""
    with open_store(folder) as store:
        return Camera(store).incident()


def test_a_verdict_outlasts_its_incident_and_a_kill_and_can_still_be_changed(folder, monkeypatch):
    monkeypatch.setattr(incidents, "MAX_INCIDENTS", 4)
    monkeypatch.setattr(incidents, "MAX_TRACES", 2)
    with open_store(folder) as store:
        yard = Camera(store)
        first = yard.incident(5)
        assert yard.verdicts.give(first[:9].upper(), "harmless")[1:] == (None, True)
        later = [yard.incident() for _ in range(4)]
        killed = copy(folder)
    with open_store(killed) as store:
        yard = Camera(store)
        assert [each["id"] for each in history(store)] == later[::-1]
        assert (yard.taught, yard.examples[0].wall_s) == ([("harmless", 5)], 1e9 + 1)
        assert len(store.select(file.StoredTrace, "")) == 2
        with pytest.raises(InputError, match="no trace"):
            yard.verdicts.give(later[1], "real")
        yard.verdicts.give(later[2], "harmless")
        assert yard.verdicts.give(first, "real").earlier == "harmless"
        assert yard.taught == [("real", 5), ("harmless", 3)]
        assert [each["verdict"] for each in yard.verdicts.recent(3)] == [None, "harmless", None]
        yard.verdicts.give(first, None)
    with open_store(killed) as store:
        assert [each["id"] for each in Verdicts(store).given()] == [later[2]]


def test_a_verdict_on_an_open_incident_covers_the_rest_of_it(folder):
    with open_store(folder) as store:
        yard = Camera(store)
        yard.verdicts.give(yard.report("new", 1), "harmless")
        yard.report("update", 4)
        killed = copy(folder)
        yard.report("end", 9)
        assert yard.taught == [("harmless", 9)]
    with open_store(killed) as store:
        assert Camera(store).taught == [("harmless", 4)]
        assert Verdicts(store).given()[0]["interrupted"]


def test_a_camera_has_only_its_own_verdicts_up_to_a_limit(folder, monkeypatch):
    monkeypatch.setattr(verdicts, "MAX_VERDICTS", 1)
    with open_store(folder) as store:
        yard = Camera(store)
        gate, give = Camera(store, "gate", yard.verdicts), yard.verdicts.give
        give(first := yard.incident(), "harmless")
        with pytest.raises(InputError, match="No incident"):
            give(first, None, "gate")
        with pytest.raises(InputError, match="undo some"):
            give(yard.incident(), "harmless")
        give(gate.incident(7), "real", "gate")
        give(first, "real")
        assert (yard.taught, gate.taught) == ([("real", 3)], [("real", 7)])


def test_a_verdict_that_cannot_be_stored_changes_nothing(folder, identity, monkeypatch):
    monkeypatch.setattr(database, "RETRY_S", 0)
    with open_store(folder) as store:
        yard = Camera(store)
        for verdict, before in ("real", []), ("harmless", [("real", 3)]), (None, [("harmless", 3)]):
            with failing_disk(), pytest.raises(InputError, match="has room"):
                yard.verdicts.give(identity, verdict)
            assert store.flush()
            with open_store(copy(folder)) as after:
                assert Camera(after).taught == yard.taught == before
            yard.verdicts.give(identity, verdict)


def test_an_id_is_found_without_reading_the_other_incidents(folder):
    with open_store(folder) as store:
        store.write(
            [file.Incident(n, f"{n:016x}", "yard", False, "{}") for n in range(1, 5000)], or_keep=False
        )
        steps = []
        store._connected().set_progress_handler(lambda: steps.append(1), 1)
        assert len(Verdicts(store).matching(f"{4000:016x}")) == 1
        assert len(steps) < 100


@pytest.mark.parametrize("table", ["traces", "incident_ids", "verdicts"])
def test_damage_to_a_trace_an_id_or_a_verdict_is_noticed_and_the_rest_rescued(folder, caplog, table):
    with open_store(folder) as store:
        yard = Camera(store)
        ids = [yard.incident() for _ in range(3)]
        for each in ids[:2]:
            yard.verdicts.give(each, "real")
    with closing(sqlite3.connect(path := folder / "outbox.db")) as db:
        (page,) = db.execute("SELECT rootpage - 1 FROM sqlite_master WHERE name = ?", [table]).fetchone()
    content = path.read_bytes()
    cell = 4096 * page + int.from_bytes(content[4096 * page + 8 : 4096 * page + 10])
    flip(path, 8 * (cell + 15))
    with open_store(folder) as store:
        history(store)
        assert "is damaged" in caplog.text
        yard = Camera(store)
        assert len(yard.taught) == (1 if table == "verdicts" else 2)
        assert all(yard.verdicts.matching(each) for each in ids)
        assert yard.verdicts.give(ids[2], "harmless").in_force


def test_the_command_finds_an_id_among_the_default_folders(oddwatch, folder, identity):
    (folder.parent.parent / "renamed").symlink_to("pi")
    with open_store(folder.with_name("gate")) as store:
        Camera(store, "gate").incident()
    assert "No verdicts yet" in oddwatch("verdict")
    assert len(oddwatch("verdict", "--recent").splitlines()) == 3
    assert len(oddwatch("verdict", "--recent", "--count", 1, "--json").splitlines()) == 1
    assert "yard is not running" in oddwatch("verdict", identity[:10], "harmless")
    assert oddwatch("verdict").split()[-4:] == ["yard", "motion", "harmless", "fast"]
    assert json.loads(oddwatch("verdict", "--json"))["id"] == identity
    assert "No verdicts yet" in oddwatch("verdict", "--state", folder.with_name("gate"))
    assert json.loads(oddwatch("verdict", identity, "undo", "--json"))["verdict"] is None
    assert "had no verdict" in oddwatch("verdict", identity, "undo")


@pytest.mark.parametrize("keys", ['state = "kept"', 'device = "pi"'])
def test_a_site_file_names_the_folder_without_its_secrets(oddwatch, tmp_path, keys):
    (site := tmp_path / "etc/site.toml").parent.mkdir()
    site.write_text(keys + '\n[cameras.yard]\nsource = { env = "NOT_SET" }\n')
    with open_store(site.with_name("kept") if "state" in keys else state_home() / "pi/site") as store:
        identity = Camera(store).incident()
    assert identity in oddwatch("verdict", "--recent", "--config", site)


def test_mistakes_get_one_clear_error(oddwatch, folder, tmp_path):
    assert "give --state or --config" in oddwatch("verdict", fails=True)
    with open_store(folder) as store:
        yard = Camera(store)
        ids, bare = [yard.incident() for _ in range(17)], yard.incident(0)
    starts = [each[0] for each in ids]
    for arguments, words in [
        (["0" * 16, "real"], "No incident has"),
        ([max(starts, key=starts.count), "real"], "more of its digits"),
        (["van%", "real"], "hex digits"),
        ([bare, "real"], "no trace"),
        ([ids[0]], "harmless, real or undo"),
        ([ids[0], "fine"], "harmless"),
        ([ids[0], "real", "--recent"], "for lists"),
        (["--state", tmp_path / "typo"], "Cannot open"),
        (["--config", tmp_path / "typo.toml"], "Cannot read"),
        (["--config", write_site(tmp_path, {})], "Cannot open"),
    ]:
        assert words in oddwatch("verdict", *arguments, fails=True)
    assert not (tmp_path / "typo").exists()


def test_a_damaged_store_is_left_for_run_and_hides_no_other(oddwatch, folder, identity, capsys):
    path = copy(folder) / "outbox.db"
    path.write_bytes(before := path.read_bytes()[:5000])
    assert "is damaged" in oddwatch("verdict", identity, "real", "--state", path.parent, fails=True)
    assert "is damaged" in oddwatch("verdict", "0" * 16, "real", fails=True)
    oddwatch("verdict", identity, "real")
    assert main(["verdict"]) == 1
    out, err = capsys.readouterr()
    assert identity in out and "is damaged" in err and path.read_bytes() == before


def test_a_run_that_starts_during_the_command_waits_for_it(folder, identity):
    with ExitStack() as command:
        command.enter_context(open_state(folder, visit=True))
        threading.Timer(0.1, command.close).start()
        with open_store(folder) as store:
            assert Verdicts(store).matching(identity)


def test_the_command_waits_for_the_camera_however_long_the_folder_is_named(oddwatch, tmp_path, monkeypatch):
    folder = tmp_path / ("long" * 40)
    with open_store(folder) as store:
        yard, stuck = Camera(store), threading.Lock()
        arguments = "verdict", yard.incident(), "harmless", "--state", folder
        with socket.socket(socket.AF_UNIX) as dead, monkeypatch.context() as patch:
            patch.chdir(folder)
            dead.bind("socket")
            patch.setattr(verdict_socket, "ANSWER_S", 0.2)
            assert "does not answer" in oddwatch(*arguments, fails=True)
        with answering(folder, yard.verdicts):
            assert (folder / "socket").stat().st_mode & 0o777 == 0o600
            assert "yard has taken it" in oddwatch(*arguments)
            assert yard.taught == [("harmless", 3)]
            yard.verdicts.listen("yard", lambda: stuck.acquire())
            monkeypatch.setattr(verdict_socket, "ANSWER_S", 0.2)
            assert "does not answer" in oddwatch(*arguments, fails=True)
            stuck.release()
    assert not (folder / "socket").exists()
