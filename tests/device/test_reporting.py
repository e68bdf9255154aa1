"""Zones, masks, notices and damage, as they reach the user."""

import json
import re
import time
from itertools import islice
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from oddwatch.device.batch.scan import scan
from oddwatch.device.cli import main
from oddwatch.device.delivery.mqtt import Publisher, parse_broker
from oddwatch.device.demo.scenes import ordinary_clips, staged_clip
from oddwatch.device.frames.encode import write_video
from oddwatch.device.frames.footage import find_clips
from oddwatch.device.frames.sources import play_clips
from oddwatch.device.live.outputs import MqttOutput, Output
from oddwatch.device.live.reporter import Reporter
from oddwatch.device.messages import Messages
from oddwatch.device.store.incidents import IncidentLog
from oddwatch.edge import Pipeline, Settings
from oddwatch.edge.results import Event
from tests import weather
from tests.device.sites import open_store
from tests.device.test_areas import write_png
from tests.servers import Subscriber, wait_for
from tests.staging import usual


@pytest.fixture
def oddwatch(capsys):
    def run(*arguments):
        assert main(list(map(str, arguments))) == 0
        return capsys.readouterr()

    return run


def lines(output, kind):
    return [line for line in map(json.loads, output.splitlines()) if line["type"] == kind]


def watch_all(bundle, frames, output, folder):
    with open_store(folder / "state") as store:
        reporter = Reporter(Pipeline(bundle), IncidentLog(store, Messages(bundle.hash)), output)
        for frame in frames:
            reporter.step(frame._replace(wall_s=frame.time_s))


def test_undated_footage_is_reported_now_and_judged_by_no_hour(street_bundle, street_clip, tmp_path):
    output, pipeline = Mock(), Pipeline(street_bundle)
    with open_store(tmp_path / "state") as store:
        before_s, reporter = time.time(), Reporter(pipeline, IncidentLog(store, Messages("0" * 64)), output)
        reporter.step(next(play_clips(find_clips([street_clip]), lambda: False)))
        for frame in islice(usual(5).frames(), 1, None):
            reporter.step(frame)
    assert pipeline.scene.wall_s is None
    (health,) = output.health.call_args.args
    assert health["health"] == "ok" and before_s <= health["time"] <= time.time() + 5


def test_zones_and_ignored_areas(oddwatch, street_model, street_clip):
    options = "--zone", "road=0,0.72,1,1", "--zone", "sky=0,0,1,0.1", "--ignore", "0,0,1,0.7"
    ends = lines(oddwatch("scan", street_model, street_clip, *options).out, "end")
    assert [end["zones"] for end in ends] == [["road"]]
    assert json.loads(oddwatch("evaluate", street_model, street_clip, "--json", *options).out)["events"] == 1


def test_a_mask_reaches_the_bundle_and_inspect_explains(oddwatch, tmp_path, street_clip):
    for clip in ordinary_clips()[:2]:
        write_video(tmp_path / f"{clip.name}.mp4", clip.pictures(), clip.fps)
    mask = write_png(tmp_path / "mask.png", np.repeat(np.uint8([[255] * 8] * 3 + [[0] * 8]), 4, 0), "gray")
    oddwatch("train", tmp_path, "-o", tmp_path / "a.npz", "--mask", mask)
    assert all(
        end["start_time"] < 15 for end in lines(oddwatch("scan", tmp_path / "a.npz", street_clip).out, "end")
    )
    text = oddwatch("inspect", tmp_path / "a.npz").out
    assert re.search(r"motion threshold rests on \d+ seconds", text)
    assert "extrapolated" in text and "of the view is ignored" in text


def test_the_notice_is_printed_logged_and_retained(
    oddwatch, street_model, street_bundle, tmp_path, mosquitto
):
    street = usual(20).adding(weather.night)
    write_video(tmp_path / "night.mp4", street.pictures(), street.fps)
    out, err = oddwatch("scan", street_model, tmp_path / "night.mp4")
    notice = lines(out, "health")[-1]["notice"]
    assert notice and notice in err

    publisher = Publisher(parse_broker(mosquitto.url), "oddwatch/pi/status")
    publisher.start()
    watch_all(street_bundle, street.frames(), MqttOutput(publisher, "oddwatch/pi/yard"), tmp_path)
    publisher.close(lambda: not publisher.connected)
    with Subscriber(mosquitto.port) as latecomer:
        wait_for(lambda: latecomer.payloads("notice"))
    assert "footage" in latecomer.payloads("notice")[0]


def test_damaged_frames_are_counted(oddwatch, street_model, street_bundle, tmp_path, caplog):
    write_video(tmp_path / "a.mkv", usual(5).pictures(), 10, options={"bf": "0"})
    weather.lose_packets(tmp_path / "a.mkv", tmp_path / "b.mkv", {25})
    assert "14 damaged frames" in oddwatch("scan", street_model, tmp_path / "b.mkv").err
    frames = (frame._replace(damaged=1 <= frame.time_s < 1.7) for frame in usual(3).frames())
    watch_all(street_bundle, frames, Output(), tmp_path)
    assert caplog.messages[-1].startswith("7 damaged frames")


def test_scan_reports_an_event_before_it_reads_on(street_bundle):
    read = []
    frames = (read.append(frame.time_s) or frame for frame in staged_clip().frames())
    pieces = scan(
        street_bundle,
        [SimpleNamespace(name="long", start_s=None, series="", frames=lambda: frames)],
        Settings(),
    )
    first = next(report for piece in pieces for report in piece.reports if isinstance(report, Event))
    assert read[-1] == first.time < 10
