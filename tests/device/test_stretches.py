"""Dated clips as one recording: cut into stretches, joined again, and shown with the clock."""

import csv
import json
import time
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

import av
import numpy as np
import pytest

from oddwatch.device.batch import stretches as cutting
from oddwatch.device.batch.pieces import ScannedClip
from oddwatch.device.batch.scan import scan
from oddwatch.device.batch.stitching import ScannedStretch, stitched
from oddwatch.device.batch.workers import ClipMap
from oddwatch.device.demo.street import Street, cyclist, westward
from oddwatch.device.frames.encode import write_video
from oddwatch.device.frames.footage import VideoClip, find_clips, readable
from oddwatch.device.frames.recordings import Recording
from oddwatch.edge import Settings
from oddwatch.edge.results import Event
from oddwatch.export.report.time_axis import PlacedClip, time_axis
from tests.browser import PHONE, chromium, opened

CLOCKS_GO_BACK_S = datetime(2026, 10, 25, 1, tzinfo=UTC).timestamp()
START_S = CLOCKS_GO_BACK_S - 60
SEGMENT_S, SEGMENTS = 10, 12


def frigate_path(wall_s):
    return datetime.fromtimestamp(wall_s, UTC).strftime("%Y-%m-%d/%H/yard/%M.%S.mp4")


def parcel(picture, time_s):
    if 42 < time_s < 100:
        picture[146:172, 30:62] = 235
        picture[152:166, 38:54] = 20
    return picture


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    """Two minutes as Frigate stores them. Cyclists pass at 5, 52 and 110 s, and a parcel stays a minute."""
    folder = tmp_path_factory.mktemp("recordings")
    cyclists = tuple(cyclist(westward(margin=18), start_s) for start_s in (5, 52, 110))
    pictures = Street(SEGMENT_S * SEGMENTS, cyclists).adding(parcel).pictures()
    for number in range(SEGMENTS):
        path = folder / frigate_path(START_S + number * SEGMENT_S)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_video(path, islice(pictures, 10 * SEGMENT_S), 10)
    return folder


@pytest.fixture
def short_hours(monkeypatch):
    """Run-ups then begin at 30 and 60 s, and the cuts come at 55 and 85 s."""
    monkeypatch.setattr(cutting, "_HOUR_S", 30)
    monkeypatch.setattr(cutting, "RUN_UP_S", 25)


@pytest.fixture
def berlin():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


def lines(output, *types):
    return [line for line in map(json.loads, output.splitlines()) if line["type"] in types]


def test_segments_are_one_recording_with_wall_times(oddwatch, street_model, tree):
    output = oddwatch("scan", street_model, tree)
    assert output == oddwatch("scan", street_model, tree, "--continuous")
    assert [line["health"] for line in lines(output, "health")] == ["starting", "ok"]
    left, taken = (end for end in lines(output, "end") if end["kind"] == "change")
    assert left["start_time"] < -30 and taken["reason"].endswith("is gone")
    for line in lines(output, "health", "new", "update", "end"):
        assert line["clip"] == frigate_path(line["wall_time"] - line["time"] + 0.01)


def test_stretches_give_the_events_and_rows_of_one_pipeline(oddwatch, street_model, tree, monkeypatch):
    monkeypatch.setattr(cutting, "RUN_UP_S", 25)
    monkeypatch.setattr(cutting, "_run_ups", lambda *_: [3])
    outputs = [
        oddwatch("scan", street_model, tree, "--scores", f"{name}.csv", *options)
        for name, options in (("cut", ()), ("one", ["--continuous"]))
    ]
    cut, one = (lines(output, "health", "new", "end") for output in outputs)
    assert [(line["type"], line.get("kind")) for line in cut] == [(o["type"], o.get("kind")) for o in one]
    for key in ("wall_time", "time", "start_time", "end_time"):
        assert [line.get(key) or 0 for line in cut] == pytest.approx([o.get(key) or 0 for o in one], abs=1)
    news, ends = ({line["id"]: line for line in lines(outputs[0], each)} for each in ("new", "end"))
    across = [news[id]["kind"] for id in ends if news[id]["wall_time"] < START_S + 55 < ends[id]["wall_time"]]
    assert "motion" in across
    cut, one = (list(csv.reader(Path(f"{name}.csv").read_text().splitlines())) for name in ("cut", "one"))
    assert [row[:3] for row in cut] == [row[:3] for row in one] and len(cut) == 1201


def test_workers_give_the_same_reports(street_bundle, tree, short_hours):
    clips = find_clips([tree])
    here, there = (
        [piece.reports for piece in scan(street_bundle, clips, Settings(), map=mapping)]
        for mapping in (map, ClipMap(clips, serial_s=0))
    )
    assert here == there and len(here) == SEGMENTS + 2


def test_a_clip_that_vanishes_at_a_cut_leaves_no_incident_open(street_bundle, tree, short_hours):
    clips = readable(find_clips([tree]))
    clips[5] = replace(clips[5], path=tree / "gone.mp4")
    pieces = list(scan(street_bundle, clips, Settings()))
    times_s = np.concatenate([piece.times_s for piece in pieces])
    assert times_s == pytest.approx(np.delete(np.arange(1200), np.s_[500:600]) / 10, abs=1e-3)
    events = [report for piece in pieces for report in piece.reports if isinstance(report, Event)]
    news, ends = (sorted(e.incident for e in events if e.type == each) for each in ("new", "end"))
    assert news == ends == sorted(set(news)) != []


def test_labels_and_cards_across_a_cut(oddwatch, street_model, tree, monkeypatch):
    monkeypatch.setattr(cutting, "RUN_UP_S", 25)
    monkeypatch.setattr(cutting, "_run_ups", lambda *_: [3])
    rows = [f"{frigate_path(START_S + at_s)},{frames}" for at_s, frames in ((30, "0,20"), (50, "30,45"))]
    Path("l.csv").write_text("\n".join(["clip,first_frame,last_frame", *rows]))
    command = "evaluate", street_model, tree, "--labels", "l.csv", "--json", "--report"
    cut, one = (
        json.loads(oddwatch(*command, "cut.html")),
        json.loads(oddwatch(*command, "one.html", "--continuous")),
    )
    assert cut == pytest.approx(one, abs=0.02)
    assert (cut["duration_s"], cut["events_caught"], cut["intervals"]) == (pytest.approx(119.9), 1, 2)
    for category in ("caught", "false", "missed"):
        counts = [
            Path(name).read_text().count(f'class="tag {category}"') for name in ("cut.html", "one.html")
        ]
        assert counts[0] == counts[1] > 0


def cuts(length_s, hours):
    clips = [
        VideoClip("", Path(), start_s=START_S + at_s, known_length_s=length_s)
        for at_s in range(0, hours * 3600, length_s)
    ]
    found = cutting.stretches(cutting.Stretch(Recording(clips), range(len(clips))))
    ends, starts = (
        [part.footage.clips[cut.clip].start_s + cut.time_s - START_S for part in found if (cut := part[side])]
        for side in (3, 2)
    )
    assert ends == starts
    return ends


@pytest.mark.parametrize(("hours", "count"), [(1, 0), (5, 4), (240, 59)])
def test_cuts_follow_the_time_and_not_the_files(hours, count):
    assert len(cuts(10, hours)) == count
    assert cuts(10, hours) == pytest.approx(cuts(3600, hours), abs=1e-3)


def event(type, incident, left, time_s, start_s, top=2.0):
    end_s = time_s - 3 if type == "end" else None
    return Event(type, incident, "motion", time_s, start_s, end_s, 2, top, (left, 0, left + 10, 10), (99, 99))


def stretch(offset_s, from_s, reports, before=(), after=()):
    times_s = offset_s + from_s + np.arange(10.0)
    piece = ScannedClip("a", 0, 0, offset_s, times_s, times_s, times_s > 0, tuple(reports), 0)
    return ScannedStretch([piece], before, after)


def test_incidents_at_a_cut_are_matched_by_place_and_disagreements_are_settled():
    shared, lost = event("new", 1, 0, 1, 1, top=9), event("new", 2, 20, 3, 3)
    # The later pipeline's clock is 100 s ahead. It sees one more, and another that is all but over.
    before = [event("update", *facts) for facts in ((1, 40, 109, 107), (2, 2, 109, 105), (3, 60, 108, 108))]
    ends = [event("end", *facts) for facts in ((3, 60, 111, 108), (2, 2, 115, 105), (1, 40, 117, 107))]
    pieces = stitched([stretch(0, 0, [shared, lost], after=[shared, lost]), stretch(100, 10, ends, before)])
    events = [(e.type, e.incident, e.start_time, e.end_time, e.top_score) for p in pieces for e in p.reports]
    assert events == [
        ("new", 1, 1, None, 9),
        ("new", 2, 3, None, 2),
        ("end", 2, 3, 3, 2),
        ("new", 3, 10, None, 2),
        ("end", 1, 1, 12, 9),
        ("end", 3, 10, 14, 2),
    ]


def test_ticks_follow_the_local_clock_when_it_goes_back(berlin):
    axis = time_axis([PlacedClip("a", 0, CLOCKS_GO_BACK_S - 7000, 14_000)], 0, 14_000)
    assert axis.ticks == ((3400, "02:00\n25 Oct"), (7000, "02:00\nCET"), (10_600, "03:00"))
    axis = time_axis([PlacedClip("a", 0, CLOCKS_GO_BACK_S - 100_000, 200_000)], 0, 200_000)
    assert axis.ticks == ((2800, "00:00\n24 Oct"), (89_200, "00:00\n25 Oct"), (179_200, "00:00\n26 Oct"))


def test_the_report_shows_the_clock_and_the_gaps(oddwatch, street_model, tree, berlin):
    # The first cyclist is cut short by a gap, and the last rides a day later.
    for source_s, wall_s in ((0, 0), (50, 50), (60, 60), (110, 86_400)):
        Path("in", frigate_path(START_S + wall_s)).parent.mkdir(parents=True, exist_ok=True)
        Path("in", frigate_path(START_S + wall_s)).symlink_to(tree / frigate_path(START_S + source_s))
    oddwatch("scan", street_model, "in", "--report", "o.html")
    with chromium() as browser, opened(browser, Path("o.html"), PHONE) as page:
        assert "40 seconds of footage" in page.inner_text("body")
        times = page.locator(".card time").all_inner_texts()
        assert times[0].startswith("Sun 25 Oct 2026, 02:59:0") and times[0].endswith(" CEST")
        assert times[-1].startswith("Mon 26 Oct 2026, 01:59:0") and times[-1].endswith(" CET")
        assert page.locator("#gaps td:last-child").all_inner_texts() == ["40 seconds", "24 hours"]
        assert page.get_attribute("path.gap", "d").count("M") == 2
        assert page.locator(".timeline .x").all_inner_texts()[0] == "02:59\n25 Oct"


def test_annotated_video_shows_the_clock_only_if_dated(oddwatch, street_model, tree):
    dated = tree / frigate_path(START_S + 20)
    Path("plain.mp4").write_bytes(dated.read_bytes())
    corners = []
    for clip in (dated, "plain.mp4"):
        oddwatch("scan", street_model, clip, "--annotate", "out.mp4")
        with av.open("out.mp4") as video:
            corners.append(next(video.decode()).to_ndarray(format="gray")[:18, -150:].astype(int))
    assert np.abs(corners[0] - corners[1]).mean() > 20
