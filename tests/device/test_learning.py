"""A camera that learns, on generated footage."""

import errno
import json
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from oddwatch.device.cli import main
from oddwatch.device.demo.street import WEST_Y, Street, cyclist, westward
from oddwatch.device.frames.encode import write_video
from oddwatch.device.learning import history, learner
from oddwatch.device.learning.history import History
from oddwatch.device.learning.refit import RefitProcess, refit_here
from oddwatch.edge.errors import InputError
from oddwatch.edge.examples import Example, Trace, no_sightings
from oddwatch.edge.tracks.paths import Tracks
from oddwatch.edge.training import observer, refitting
from oddwatch.edge.training.periods import Span, joined, runs
from oddwatch.edge.training.refitting import Lesson
from oddwatch.export import load
from tests import weather
from tests.device.sites import HastyCamera, in_thread, until, write_site
from tests.lessons import SMALL, Pupil, day_of_the_week, local, quiet, to_the_door
from tests.servers import Subscriber, wait_for

RIDER = cyclist(westward(WEST_Y, margin=18), 4)


@pytest.fixture(scope="module")
def first_minutes(tmp_path_factory):
    """A camera's folder after 11 minutes on a clock that was never set, and what the owner was shown."""
    pupil = Pupil(folder := tmp_path_factory.mktemp("learning"))
    events = pupil.watch(quiet(660, 1), 5.0)
    pupil.learner.pause()
    return folder, events, pupil.results


@pytest.fixture
def folder(first_minutes, tmp_path):
    return Path(shutil.copytree(first_minutes[0], tmp_path / "learning"))


def refit_now(pupil):
    pupil.watch(quiet(5, 2))
    pupil.learner.finish()
    return pupil.learner.bundle


def test_it_shows_its_progress_and_no_score_until_it_has_a_model(first_minutes):
    _, events, results = first_minutes
    first_ok = next(index for index, result in enumerate(results) if result.health == "ok")
    assert 590 < first_ok / SMALL["fps"] < 630 and not events
    assert {(result.health, result.score) for result in results[:first_ok]} == {("learning", None)}
    notices = list(dict.fromkeys(result.notice for result in results[:first_ok]))
    assert notices == [f"Learning: {tenth}% of the way to a first model." for tenth in range(0, 100, 10)]


def test_after_a_restart_on_a_clock_that_is_set_it_judges_at_once(folder):
    pupil = Pupil(folder)
    assert [event.kind for event in pupil.watch(quiet(12, 2).adding(RIDER), local(1, 9))][:1] == ["motion"]
    assert pupil.healths == ["starting", "ok"]
    pupil.learner.pause()
    assert joined(History(folder / "1").spans()).end_s < 700
    assert {path.stat().st_mode & 0o077 for path in folder.rglob("*")} == {0}


def test_a_restart_before_the_first_model_loses_nothing(tmp_path):
    pupil = Pupil(tmp_path)
    pupil.watch(quiet(130, 1))
    pupil.learner.pause()
    assert Pupil(tmp_path).learner.progress == pytest.approx(0.21, abs=0.01)


def test_a_damaged_model_is_fitted_again_and_a_damaged_period_is_dropped(folder, caplog):
    latest = max((folder / "1").glob("*-*.npz"), key=lambda path: int(path.name.split("-")[0]))
    for path in folder / "1/model.npz", latest:
        path.write_bytes(path.read_bytes()[:-999])
    pupil = Pupil(folder)
    assert pupil.watch(quiet(12, 2).adding(RIDER)) and pupil.healths[-1] == "ok"
    assert len(caplog.records) - caplog.text.count("now using") == 2 and not latest.exists()


def test_a_full_disk_leaves_the_working_model(folder, monkeypatch, caplog):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    pupil, stored = Pupil(folder), (folder / "1/model.npz").read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        refit_now(pupil)
    assert "No space left" in caplog.text and (folder / "1/model.npz").read_bytes() == stored
    assert pupil.watch(quiet(12, 2).adding(RIDER)) and not list(folder.rglob("*.tmp"))


def test_a_plainly_worse_refit_is_refused_until_the_camera_insists(folder):
    past, model = History(folder / "1"), load(folder / "1/model.npz")
    sharp = replace(model.motion.alarm, level=model.motion.alarm.level / 4, seconds=86400.0, curve=None)
    lesson = Lesson(replace(model, motion=replace(model.motion, alarm=sharp)), model.view, 5.0, ready=True)
    spans = [span._replace(footage_s=86400) for span in past.spans()]
    read = dict(zip(spans, past.spans(), strict=True))

    def refit(lesson):
        return refitting.refit(spans, lambda span: past.read(read[span], model.view), lesson)

    with pytest.raises(InputError, match="threshold for motion"):
        refit(lesson)
    assert refit(lesson._replace(insist=True)).bundle.motion.alarm.level > 3 * sharp.level


def test_a_refit_that_fails_leaves_the_working_model(folder, monkeypatch, caplog):
    monkeypatch.setattr(refitting, "same_view", lambda *_: False)
    pupil = Pupil(folder)
    working = pupil.learner.bundle
    assert refit_now(pupil) is working and "a refit failed (it does not fit the view)" in caplog.text


def test_a_child_refits_at_the_lowest_priority_as_this_process_would_and_may_be_killed(folder):
    past, model, process = History(folder / "1"), load(folder / "1/model.npz"), RefitProcess()
    lesson = Lesson(model, model.view, 5.0, ready=True)
    with ThreadPoolExecutor(1) as pool:
        doomed = pool.submit(process, past, lesson)
        wait_for(lambda: process._child and os.getpriority(os.PRIO_PROCESS, process._child.pid) == 19)
        process._child.send_signal(signal.SIGKILL)
        with pytest.raises(InputError, match="it was killed"):
            doomed.result()
    refit_here(past, lesson)  # It merges the periods.
    assert process(past, lesson).bundle.alarms()["motion"].level == pytest.approx(
        refit_here(past, lesson).bundle.alarms()["motion"].level
    )


def test_a_camera_that_stays_moved_starts_again_and_can_be_turned_back(folder, monkeypatch, caplog):
    monkeypatch.setattr(learner, "MOVED_S", 20.0)
    pupil = Pupil(folder)
    first = pupil.learner.bundle.hash
    pupil.watch(quiet(60, 2, scenery=1), local(1, 9))
    assert pupil.healths[-2:] == ["moved", "learning"] and "learns its new view" in caplog.text
    assert pupil.results[-1].notice.startswith("The camera has moved, and is learning")
    assert not pupil.learner.of_this_view([Example("harmless", None, local(1, 8))])
    pupil.learner.pause()
    pupil = Pupil(folder)
    assert pupil.watch(quiet(12, 2).adding(RIDER)) and pupil.learner.bundle.hash == first
    assert Pupil(folder).learner.bundle.hash == first


def test_a_given_model_stays_until_as_much_has_been_seen_and_another_replaces_what_was_learned(
    folder, tmp_path_factory
):
    given, fresh = load(folder / "1/model.npz"), tmp_path_factory.mktemp("fresh")
    pupil = Pupil(fresh, given)
    assert refit_now(pupil) is given
    pupil.watch(quiet(320, 3))
    learned = refit_now(pupil).hash
    assert learned != given.hash and Pupil(fresh, given).learner.bundle.hash == learned
    other = replace(given, false_alarms_per_day=2.0)
    assert Pupil(fresh, other).learner.bundle is other and History(fresh / "2").spans()


def test_an_hour_with_a_real_incident_is_not_learned(folder):
    pupil = Pupil(folder)
    pupil.watch(quiet(2, 2), local(1, 7))
    events = pupil.watch(quiet(30, 2).adding(RIDER), local(1, 9))
    with_rider = refit_now(pupil)
    pupil.pipeline.teach([Example("real", event.trace, local(1, 9) + event.start_time) for event in events])
    pupil.watch(quiet(2, 2))
    assert pupil.learner.bundle.look.seconds < with_rider.look.seconds - 29


def test_what_happened_once_stays_odd(folder):
    pupil = Pupil(folder)
    assert pupil.watch(quiet(12, 2).adding(RIDER), local(1, 9))
    refit_now(pupil)
    assert pupil.watch(quiet(12, 3).adding(RIDER), local(2, 9))


def test_in_an_empty_view_one_intruder_does_not_hide_the_next(tmp_path):
    pupil = Pupil(tmp_path)
    for hour in range(4):
        pupil.watch(Street(70, seed=hour, **SMALL), local(1, 2 * hour))
    for day in 2, 3:
        assert pupil.watch(Street(40, **SMALL).adding(to_the_door(day)), local(day, 5 * day))
        refit_now(pupil)


def test_verdicts_are_labels_for_the_trajectories(folder):
    past, model = History(folder / "1"), load(folder / "1/model.npz")
    times_s = np.arange(0, 8, 0.2)
    route = np.column_stack([times_s, 80 - 10 * abs(times_s - 4), np.full(40, 32)]).astype(np.float32)

    def raw(*verdicts):
        examples = [Example(verdict, Trace(no_sightings(), route)) for verdict in verdicts]
        tracks = refit_here(past, Lesson(model, model.view, 5.0, examples, ready=True)).bundle.tracks
        return tracks.score(Tracks.of([route]))[0], len(tracks.elm.nodes) - tracks.elm.usual

    (plain, no_strays), (harmless, _), (real, strays) = raw(), raw("harmless"), raw("real")
    assert harmless < 0.5 and min(plain, real) > 1 and (no_strays, strays) == (0, 1)


def test_a_daily_delivery_becomes_routine_at_its_hour(tmp_path):
    pupil = Pupil(tmp_path)
    counts = [sum(len(pupil.watch(street, at)) for at, street in day_of_the_week(day)) for day in range(1, 8)]
    assert sum(counts[:4]) and counts[4:] == [0, 0, 0]
    walk = Street(40, **SMALL).adding(to_the_door(8))
    assert not pupil.watch(walk, local(8, 14))
    assert "movement here is rare at this hour" in [event.reason for event in pupil.watch(walk, local(9, 3))]


def test_two_weeks_of_hours_stay_few_periods_and_the_latest_stay_apart():
    spans, most = [], 0
    for hour in range(24 * 14):
        spans = [joined(run) for run in runs([*spans, Span(3600 * hour, 3600 * (hour + 1), 3600, 0)])]
        most = max(most, len(spans))
    assert most <= 32 and [span.footage_s for span in spans[-3:]] == [3600] * 3
    assert max(span.footage_s for span in spans) <= 86400 and joined(spans).footage_s == 14 * 86400


def test_what_is_older_than_the_memory_is_forgotten(folder, monkeypatch):
    monkeypatch.setattr(history, "MEMORY_S", 30)
    past = History(folder / "1")
    latest = past.spans()[-1]
    past.tidy(past.view(), {})
    assert past.spans() == [latest]


def test_replay_prints_what_scan_does_and_saves_an_ordinary_bundle(tmp_path, monkeypatch, capsys, oddwatch):
    monkeypatch.setattr(observer, "FIRST_PERIOD_S", 40)
    monkeypatch.setattr(refitting, "LEAST_SCORED_S", 30)
    for name, street in ("09-00", quiet(100, 1)), ("09-05", quiet(12, 2).adding(RIDER)):
        write_video(tmp_path / f"2026-06-01T{name}-00.mp4", street.pictures(), street.fps)
    assert main(["replay", str(tmp_path), "-o", "last.onnx", "--report", "page.html"]) == 0
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [line["health"] for line in lines if "health" in line][:1] == ["learning"]
    new = next(line for line in lines if line["type"] == "new")
    assert (new["clip"], new["kind"]) == ("2026-06-01T09-05-00.mp4", "motion")
    assert new["wall_time"] == pytest.approx(local(1, 9) + 305, abs=2)
    assert "learning" in Path("page.html").read_text()
    assert '"motion"' in oddwatch("scan", "last.onnx", "2026-06-01T09-05-00.mp4")
    assert main(["replay", "2026-06-01T09-05-00.mp4", "-o", "none.npz"]) == 2
    assert "too short" in capsys.readouterr().err and not Path("none.npz").exists()


def test_run_needs_only_a_url(tmp_path, monkeypatch, mosquitto, mediamtx):
    monkeypatch.setattr(observer, "FIRST_PERIOD_S", 20)
    street = quiet(60, 1)
    write_video(tmp_path / "street.mp4", street.pictures(), street.fps)
    site = write_site(tmp_path, {"yard": {"source": mediamtx.url}}, mosquitto.url)
    with Subscriber(mosquitto.port) as subscriber, HastyCamera(tmp_path / "street.mp4", mediamtx.url):
        with in_thread(site):
            until(subscriber, "health", "learning")
            wait_for(lambda: list(tmp_path.glob("state/learning/yard/1/*-*.npz")))
        assert "Learning: 0% of the way to a first model." in subscriber.payloads("notice")
    assert 0 < json.loads(subscriber.payloads("stats")[-1])["learned"] < 1


def test_a_running_camera_takes_its_refit_from_a_child(folder, tmp_path, mosquitto, mediamtx):
    street = quiet(20, 1).adding(RIDER)
    write_video(tmp_path / "street.mp4", street.pictures(), street.fps)
    (folder / "1/model.npz").unlink()
    shutil.copytree(folder, tmp_path / "state/learning/yard")
    site = write_site(tmp_path, {"yard": {"source": mediamtx.url, "online": False}}, mosquitto.url)
    with Subscriber(mosquitto.port) as subscriber, HastyCamera(tmp_path / "street.mp4", mediamtx.url):
        with in_thread(site):
            wait_for(subscriber.events, 120)
        model = load(tmp_path / "state/learning/yard/1/model.npz")
    assert subscriber.events()[0]["model"] == model.hash[:8]
    assert "learning" in subscriber.payloads("health")


def test_a_clock_stays_ignored_once_the_periods_that_showed_its_ticks_are_gone(tmp_path):
    pupil, ticking = Pupil(tmp_path), (weather.clock("2026-11-11T11:10:00"),)
    pupil.watch(quiet(40, 1, effects=ticking, size=(320, 180)))
    pupil.learner.finish()
    found = pupil.learner.bundle
    assert not found.view.watched.all()
    shutil.rmtree(tmp_path / "1")
    (tmp_path / "1").mkdir()
    pupil.watch(quiet(40, 2, effects=ticking, size=(320, 180)))
    pupil.learner.finish()
    assert pupil.learner.bundle is not found
    assert np.array_equal(pupil.learner.bundle.view.watched, found.view.watched)
