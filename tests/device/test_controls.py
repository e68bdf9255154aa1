"""A camera's settings, latest picture and scores, frame by frame and with no broker."""

import io
import json
import threading
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from oddwatch.device.demo.street import ROAD_Y, Street, car, cyclist, eastward, westward
from oddwatch.device.live import latest
from oddwatch.device.live.camera import Camera
from oddwatch.device.live.config import CameraConfig
from oddwatch.device.live.controls import Controls
from oddwatch.device.live.drawn_areas import Areas
from oddwatch.device.live.outputs import Output
from oddwatch.device.live.setup import CameraSetup
from oddwatch.device.messages import Messages
from oddwatch.device.store.database import DAMAGED
from oddwatch.device.store.incidents import IncidentLog
from oddwatch.device.store.verdicts import Verdicts
from oddwatch.device.web.camera_scores import MOST_BARS, today
from oddwatch.edge import Pipeline
from oddwatch.edge.errors import InputError
from tests.device.sites import open_store

ROAD, PAVEMENT, ALL = [0, 0.72, 1, 1], [0, 0.25, 1, 0.7], [0, 0, 1, 1]
DRAWN = Areas.from_json({"zones": [{"name": "path", "corners": PAVEMENT}], "ignore": [ROAD]})


@pytest.fixture(scope="module")
def frames():
    """A cyclist on the pavement from 1 s, and a car on the road from 10 s."""
    actors = cyclist(westward(margin=18), start_s=1), car(eastward(ROAD_Y, margin=38), start_s=10)
    return list(Street(19, actors).frames())


class Yard(Output):
    def __init__(self, store, bundle, page, keys):
        config = CameraConfig(source="rtsp://camera.test/", model="street.npz", online=False, **keys)
        incidents = IncidentLog(store, Messages(bundle.hash, camera="yard"), None, Verdicts(store))
        self.store, self.messages, self.played_s = store, [], 0.0
        feed = SimpleNamespace(live=True, lag_s=0.0)
        self.camera = Camera(CameraSetup("yard", config, bundle, []), feed, incidents, self, None, None)
        self.controls = Controls(self.camera, self, store, None, page)

    def event(self, message):
        self.messages.append(message)

    def play(self, frames):
        """Go on with these frames, and return the zones of each incident that ends."""
        self.messages.clear()
        for frame in frames:
            self.played_s += 0.1
            self.camera._take(frame._replace(time_s=self.played_s))
        return [message["zones"] for message in self.messages if message["type"] == "end"]


@pytest.fixture
def started(tmp_path, street_bundle):
    @contextmanager
    def start(page=True, bundle=street_bundle, **keys):
        with open_store(tmp_path) as store:
            yield Yard(store, bundle, page, keys)

    return start


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(latest, "time", clock)
    return clock


def red_pixels(jpeg):
    rgb = np.asarray(Image.open(io.BytesIO(jpeg)), int)
    return np.count_nonzero(rgb[..., 0] - rgb[..., 2] > 40)


def test_drawn_areas_stand_in_at_once_and_through_a_new_model_and_a_restart(started, frames, street_bundle):
    with started(zones={"road": ROAD}) as yard:
        assert yard.play(frames) == [[], ["road"]]
        assert yard.controls.set_areas(DRAWN)
        assert yard.play(frames) == [["path"]]
        yard.camera.swap(replace(street_bundle, false_alarms_per_day=6.0))
        assert yard.play(frames) == [["path"]]
    with started(zones={"road": ROAD}) as yard:
        assert yard.play(frames) == [["path"]]
        yard.controls.set_areas(None)
        assert yard.play(frames) == [[], ["road"]]
    with started(zones={"road": ROAD}) as yard:
        assert yard.camera.drawn is None


def test_drawing_during_an_incident_does_not_split_it(started, frames):
    with started() as yard:
        assert yard.play(frames[:35]) == []
        yard.controls.set_areas(DRAWN)
        assert yard.play(frames[35:]) == [["path"]]
        assert not any(message["type"] == "new" for message in yard.messages)


def test_settings_hold_only_while_they_can_be_undone_and_the_file_is_unchanged(started, caplog):
    def state(**options):
        with started(**options) as yard:
            return yard.controls.armed, yard.controls.sensitivity, yard.camera.drawn

    with started() as yard:
        yard.controls.set_switches(False, 2)
        yard.controls.set_areas(DRAWN)
    assert state(page=False) == (True, 1, None)
    assert "is armed now" in caplog.text and "only while the web page is on" in caplog.text
    assert state(page=False, commands=True) == (False, 2, None)
    assert state() == (False, 2, DRAWN)
    assert state(sensitivity=0.5, ignore=[PAVEMENT]) == (False, 0.5, None)
    assert state() == (False, 1, None)


def test_drawn_areas_that_would_blind_another_model_give_way(started, street_bundle, caplog):
    watched = np.zeros(street_bundle.view.cells, np.uint8)
    watched[-4:] = 1
    only_road = replace(street_bundle, view=replace(street_bundle.view, watched=watched))
    with started() as yard:
        yard.controls.set_areas(DRAWN)
        with pytest.raises(InputError, match="whole view"):
            yard.camera.swap(only_road)
    with started(bundle=only_road) as yard:
        assert yard.camera.drawn is None and "whole view" in caplog.text


def zone(name, corners=ROAD):
    return {"name": name, "corners": corners}


@pytest.mark.parametrize(
    ("zones", "ignore", "error"),
    [
        ([], [ALL], "whole view"),
        ([], [[0, 0, 0.5, 1], [0.5, 0, 1, 1]], "whole view"),
        ([], [ROAD] * 65, "at most 64"),
        ([], [[[x / 700, x % 2 / 9] for x in range(700)]] * 3, "corners in all"),
        ([zone(" ")], [], "no name"),
        ([zone(7)], [], "no name"),
        ([zone("a" * 61)], [], "60 characters"),
        ([zone("\ud800")], [], "plain text"),
        ([zone("a"), zone("a ")], [], "Two zones"),
        ([zone("a", [0, 0, 640, 360])], [], "outside the view"),
        ([zone("a", [0, 0, float("nan"), 1])], [], "outside the view"),
        ([], [[0, 0, 0.5, 0.5, 1, 1]], "no area"),
        ([], [[{}, None]], "x,y points"),
        ([], [[0, 0, 1, 10**400]], "Give the areas"),
        (["gate"], [], "Give the areas"),
        (None, [], "Give the areas"),
    ],
)
def test_bad_areas_change_nothing(started, zones, ignore, error):
    with started() as yard:
        yard.controls.set_areas(DRAWN)
        before = yard.store.get("yard/areas"), yard.camera._reporter.pipeline.settings
        with pytest.raises(InputError, match=error):
            yard.controls.set_areas(Areas.parse(json.dumps({"zones": zones, "ignore": ignore}).encode()))
        assert (yard.store.get("yard/areas"), yard.camera._reporter.pipeline.settings) == before
        assert yard.camera.drawn == DRAWN


@pytest.mark.parametrize("was_armed", [False, True])
def test_after_damage_there_is_no_picture_until_the_owner_arms(started, frames, was_armed):
    with started() as yard:
        yard.controls.set_switches(armed=was_armed)
        yard.store.set({"yard/controls": None, DAMAGED: True})
    with started() as yard:
        assert len(yard.play(frames[:100])) == was_armed
        assert yard.camera.picture.jpeg() is None
        yard.controls.set_switches(sensitivity=1.5)
        assert yard.controls.armed is (None if was_armed else False)
        yard.controls.set_switches(armed=True)
        assert yard.camera.picture.jpeg() is None  # The latest frame is from before.
        yard.play(frames[100:101])
        assert yard.camera.picture.jpeg()


def test_pictures_cost_nothing_unwatched_and_are_made_once_for_all(started, frames, clock, monkeypatch):
    explained, explain = [], Pipeline.explain
    monkeypatch.setattr(Pipeline, "explain", lambda self: explained.append(1) or explain(self))
    with started() as yard:
        picture = yard.camera.picture
        yard.play(frames[:35])
        assert not explained
        assert not red_pixels(first := picture.jpeg())
        yard.play(frames[35:38])
        assert picture.jpeg() is first and len(explained) == 1
        clock.now += latest.PICTURE_S
        assert red_pixels(picture.jpeg()) > 500 and not red_pixels(picture.jpeg(marks=False))
        clock.now += latest.WATCHED_S + 1
        yard.play(frames[38:45])
        assert len(explained) == 1


def test_a_stuck_viewer_holds_up_no_frame_and_gets_nothing_once_disarmed(started, frames, monkeypatch):
    drawing, go_on, got = threading.Event(), threading.Event(), []
    monkeypatch.setattr(latest, "_draw", lambda _: drawing.set() or (go_on.wait(30) and b"jpeg"))
    with started() as yard:
        yard.play(frames[:5])
        viewer = threading.Thread(target=lambda: got.append(yard.camera.picture.jpeg()))
        viewer.start()
        assert drawing.wait(30)
        assert len(yard.play(frames[5:100])) == 1
        yard.controls.set_switches(armed=False)
        go_on.set()
        viewer.join()
        yard.play(frames[100:120])
        assert got == [None] and yard.camera.picture.jpeg() is None and yard.camera.scores.latest is None


def test_the_chart_has_only_todays_peaks_and_marks_what_was_not_watched():
    scores, midnight_s = latest.RecentScores(), datetime(2026, 3, 10).timestamp()
    for at_s in range(-2 * 86_400, 0, 10):
        scores.add(9.0, midnight_s + at_s)
    assert today(scores, midnight_s + 60) is None
    for at_s in range(6 * 3600, 18 * 3600, 5):
        score = None if 9 * 3600 <= at_s < 12 * 3600 else 2.5 if at_s == 15 * 3600 else 0.3
        scores.add(score, midnight_s + at_s)
    chart, bars, unwatched, top = today(scores, midnight_s + 18 * 3600 - 1)
    assert (top, unwatched, bars.count("H")) == (2.5, "M25 0H50V100H25Z", MOST_BARS)
    assert [(chart.x.at(at), text[:5]) for at, text in chart.x.ticks[:2]] == [(0, "06:00"), (25, "09:00")]
