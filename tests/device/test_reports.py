import io
import json
import os
import re
import shutil
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from oddwatch.device.batch.cards import PICTURE_BYTES, CardMaker
from oddwatch.device.batch.labels import Label, passages
from oddwatch.device.batch.pieces import HealthChange, ScannedClip
from oddwatch.device.batch.reviewing import reviewed
from oddwatch.device.batch.scan import scan, whole_clips
from oddwatch.device.batch.workers import ClipMap
from oddwatch.device.cli import main
from oddwatch.device.demo.scenes import staged_clip
from oddwatch.device.demo.street import Street
from oddwatch.device.frames.encode import write_video
from oddwatch.device.frames.footage import find_clips, readable
from oddwatch.device.frames.pictures import to_jpeg
from oddwatch.edge import Settings
from oddwatch.edge.results import Event
from oddwatch.edge.training.evaluation import evaluate
from oddwatch.export import save
from oddwatch.export.report.album import Album, Card, Instant, Shot
from oddwatch.export.report.charts import Axis
from oddwatch.export.report.review import Review
from oddwatch.export.report.timeline import Timeline
from tests.browser import DESKTOP, PHONE, chromium, opened

MARKUP = "<img src=x onerror=alert(1)>\"'&amp;{{7*7}} 庭"


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def halves(tmp_path_factory):
    """The staged clip, cut in the middle of its first event."""
    folder, pictures = tmp_path_factory.mktemp("halves"), staged_clip().pictures()
    for name, frames in (("1.mp4", 80), ("2.mp4", 190)):
        write_video(folder / name, islice(pictures, frames), 10)
    return folder


@pytest.fixture(scope="module")
def labelled(tmp_path_factory, street_model, street_clip):
    """The report on one label that covers both events, and one that covers none."""
    labels, report = (tmp_path_factory.mktemp("labelled") / name for name in ("l.csv", "o.html"))
    labels.write_text("clip,first_frame,last_frame\nstaged.mp4,50,230\nstaged.mp4,255,269\n")
    arguments = "evaluate", street_model, street_clip, "--labels", labels, "--report", report
    assert main(list(map(str, arguments))) == 0
    return report


def focused(page):
    return page.locator("[data-at]:focus")


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_each_event_has_a_card(oddwatch, street_model, street_clip, browser, width):
    clip = shutil.copy(street_clip, f"{MARKUP}{'long' * 20}.mp4")
    command = "scan", street_model, clip, "--zone", "<b>road</b>=0,0.75,1,1"
    output = oddwatch(*command, "--report", "out.html")
    assert output == oddwatch(*command)
    ends = [line for line in map(json.loads, output.splitlines()) if line["type"] == "end"]
    with opened(browser, Path("out.html"), width) as page:
        assert page.inner_text("h1") == clip
        cards = page.locator(".card").all()
        assert len(cards) == len(ends) == 2
        for card, end in zip(cards, ends, strict=True):
            text = card.inner_text()
            assert end["reason"] in text.lower() and f"{end['top_score']:.1f}" in text and clip in text
            assert all(card.locator(part).is_visible() for part in (".box", ".heat", ".path:not(.end)"))
        page.uncheck("#heat")
        assert not page.locator(".heat:visible").count()
        page.select_option("#order", "score")
        scores = [float(score) for score in page.locator(".score").all_inner_texts()]
        assert scores == sorted((round(end["top_score"], 1) for end in ends), reverse=True)
        plot = page.locator(".timeline .plot")
        plot.click(position={"x": plot.bounding_box()["width"] * 20 / 27, "y": 50})
        assert "zone: <b>road</b>" in focused(page).inner_text()
        page.fill("#search", "<B>road")
        assert page.locator(".card:visible").count() == 1


def test_labels_add_the_curve_misses_and_false_alarms(oddwatch, street_model, street_clip, browser):
    Path("l.csv").write_text("clip,first_frame,last_frame\nstaged.mp4,50,105\nstaged.mp4,245,999\n")
    output = oddwatch(
        "evaluate", street_model, street_clip, "--labels", "l.csv", "--json", "--report", "o.html"
    )
    with opened(browser, Path("o.html"), PHONE) as page:
        assert f"{json.loads(output)['frame_auc']:.3f}" in page.inner_text("#roc")
        assert page.is_visible("#roc .line")
        assert page.locator(".tag:first-child").all_inner_texts() == ["Caught", "False alarm", "Missed"]
        page.select_option("#category", "missed")
        missed = page.locator(".card:visible")
        assert missed.get_attribute("data-at") == "24.5" and "lasted 2.4 seconds" in missed.inner_text()
        assert missed.locator("[data-video]").count() == 1 and not missed.locator(".harmless").count()


def test_counts_say_what_they_count_and_marks_are_explained(browser, labelled):
    with opened(browser, labelled) as page:
        assert "Labels caught\n1 of 2\nby 2 events; 1 missed" in page.inner_text("main > .figures")
        choices = page.locator("#category option").all_inner_texts()
        assert choices == ["All", "Events on a label (2)", "Missed labels (1)"]
        assert all(mark in page.inner_text("#legend") for mark in ("Red box: what", "Blue line: the way"))
        assert not page.locator("#ignored").count()


@pytest.mark.parametrize("window", [(1366, 600), (PHONE, 700), (700, PHONE)])
def test_pictures_enlarge_by_keyboard_and_touch_and_fit_the_window(browser, labelled, window):
    with opened(browser, labelled, *window, has_touch=True) as page:
        picture, large = page.locator(".card .view").first, page.locator("#viewer .view")
        page.focus("#heat")
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        if window[0] == PHONE:
            assert large.bounding_box()["width"] == 3 * PHONE
            page.tap("#viewer-zoom")
        small, fitted = picture.bounding_box(), large.bounding_box()
        assert fitted["width"] > small["width"] and min(fitted["x"], fitted["y"]) >= 0
        assert (
            fitted["x"] + fitted["width"] <= window[0] and fitted["y"] + fitted["height"] <= window[1] + 0.1
        )
        assert fitted["width"] / fitted["height"] == pytest.approx(small["width"] / small["height"], 0.01)
        page.press("#viewer-zoom", "Enter")
        assert large.bounding_box()["width"] == pytest.approx(3 * fitted["width"], abs=1)
        expect(large.locator(".box")).to_be_in_viewport()
        page.keyboard.press("Escape")
        expect(picture).to_be_focused()
        picture.tap()
        assert large.bounding_box()["width"] > 1.3 * small["width"]
        page.tap("#viewer-close")
        expect(large).to_have_count(0)


def test_each_card_plays_a_video(browser, labelled):
    with opened(browser, labelled, PHONE) as page:
        lengths_s = []
        for card in page.locator(".card").all():
            card.get_by_text("Play video").click()
            expect(page.locator("video")).to_have_js_property("readyState", 4)
            expect(page.locator("video")).not_to_have_js_property("currentTime", 0)
            expect(page.locator("video")).to_be_in_viewport(ratio=0.99)
            lengths_s.append(page.locator("video").evaluate("video => video.duration"))
            page.keyboard.press("Escape")
        assert lengths_s[:2] == pytest.approx([5, 5], abs=0.15) and len(lengths_s) == 3


def test_copy_takes_the_command_which_the_filter_passes_over(browser, labelled):
    with opened(browser, labelled, PHONE) as page:
        page.locator(".harmless summary").first.click()
        page.locator(".copy").first.click()
        page.focus("#search")
        page.keyboard.press("Control+V")
        assert page.input_value("#search") == page.locator(".harmless code").first.text_content()
        assert page.input_value("#search").startswith("oddwatch train ") and page.is_visible("#no-match")


def test_back_keeps_the_cards_in_step_with_the_controls(browser, labelled):
    with opened(browser, labelled) as page:
        page.select_option("#category", "caught")
        page.select_option("#order", "score")
        page.fill("#search", "staged")
        page.uncheck("#heat")
        before = page.locator(".card:visible").all_inner_texts()
        page.goto("about:blank")
        page.go_back()
        expect(page.locator("#category")).to_have_value("caught")
        expect(page.locator(".card:visible")).to_have_count(2)
        assert page.locator(".card:visible").all_inner_texts() == before
        assert not page.locator(".heat:visible").count()


@pytest.mark.parametrize("masked", [False, True])
def test_ignored_areas_stand_beside_no_events(oddwatch, street_bundle, street_clip, browser, masked):
    watched = np.ones(street_bundle.view.cells, np.uint8)
    watched[: len(watched) // 5] = not masked
    save(replace(street_bundle, view=replace(street_bundle.view, watched=watched)), Path("m.npz"))
    oddwatch("scan", "m.npz", street_clip, "--ignore", "0,0.3,1,1", "--report", "o.html")
    with opened(browser, Path("o.html"), PHONE) as page:
        assert f"No events, but {91 if masked else 71}% of the view was ignored" in page.inner_text("main")
        expect(page.locator("#no-events")).to_be_in_viewport()
        text = page.inner_text("#ignored")
        assert ("The model ignores 20%" in text) == masked and re.search(
            "--ignore hides (another )?71%", text
        )
        picture = np.array(Image.open(io.BytesIO(page.locator("#ignored .view").screenshot())), int)
        purple = (picture[..., 2] - picture[..., 1] > 60).mean(axis=1) > 0.9
        assert purple.mean() == pytest.approx(0.9 if masked else 0.7, abs=0.02)
        assert purple[-5] and purple[5] == masked and page.is_visible("#ignored img")


@pytest.mark.parametrize("command", ["scan", "evaluate"])
@pytest.mark.parametrize("frames", [1, 30])
def test_footage_without_events(oddwatch, street_model, browser, command, frames):
    write_video(Path("quiet.mp4"), islice(Street(3).pictures(), frames), 10)
    oddwatch(command, street_model, "quiet.mp4", "--report", "o.html")
    with opened(browser, Path("o.html")) as page:
        assert "No events" in page.inner_text("main")


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_categories_agree_with_the_figures(street_bundle, halves, continuous, seed):
    rng = np.random.default_rng(seed)
    labels = {
        number: sorted(
            {(first, first + int(rng.integers(12))) for first in rng.integers(frames, size=seed**3)}
        )
        for number, frames in enumerate((80, 190))
    }
    review, album_maker = Review("model"), partial(CardMaker, labels)
    pieces = scan(
        street_bundle, find_clips([halves]), Settings(), continuous=continuous, album_maker=album_maker
    )
    pairs = [
        (clip, [Label(*label, "") for label in labels[clip.number]])
        for clip in whole_clips(reviewed(pieces, review, labels))
    ]
    figures, _ = evaluate(passages(pairs))
    counts = review.album.counts
    assert (counts["false"], counts["caught"] + counts["false"]) == (figures.false_events, figures.events)
    assert counts["missed"] == figures.intervals - figures.events_caught
    assert (review.frames, review.clips[1].start_s, review.length_s) == pytest.approx((270, 8, 27))


def test_workers_give_the_same_page(street_bundle, halves):
    clips, pages = find_clips([halves]), []
    for mapping in (map, ClipMap(clips, serial_s=0)):
        review = Review("model")
        list(reviewed(scan(street_bundle, clips, Settings(), map=mapping, album_maker=CardMaker), review, {}))
        pages.append(review.page())
    assert pages[0] == pages[1] and b"<article" in pages[0]


@pytest.mark.parametrize("command", ["scan", "evaluate"])
def test_a_bad_file_does_not_cost_the_report(street_model, street_clip, tmp_path, capsys, command):
    (bad := tmp_path / "bad.mp4").write_text("no video")
    good, report = shutil.copy(street_clip, tmp_path / os.fsdecode(b"good\xff.mp4")), tmp_path / "o.html"
    assert main([command, str(street_model), str(bad), str(good), "--report", str(report)]) == 1
    assert "bad.mp4" in capsys.readouterr().err
    assert report.read_text().count("<article") == 2
    assert "1 clip could not be read: bad.mp4." in report.read_text()


@pytest.mark.parametrize("continuous", [False, True])
def test_a_clip_that_vanishes_leaves_the_rest(street_bundle, halves, tmp_path, continuous):
    clips = readable(find_clips([shutil.copytree(halves, tmp_path / "copy")]))
    clips[1].path.unlink()
    review = Review("model")
    pieces = scan(street_bundle, clips, Settings(), continuous=continuous, album_maker=CardMaker)
    list(reviewed(pieces, review, {}))
    assert (review.frames, review.page().count(b"<article")) == (80, 1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--report", "other.mp4"], "does not end in .html"),
        (["--report", "link.html"], "one of the inputs"),
        (["--report", "gone/o.html"], "cannot write"),
        (["--report", "o.html", "--scores", "o.html"], "same file"),
        (["--annotate", "in.mp4"], "one of the inputs"),
        (["--annotate", "other.mp4"], "not made by --annotate"),
        (["--annotate", "o.avi"], "ends in .mp4"),
    ],
)
def test_outputs_replace_no_footage(oddwatch, street_model, street_clip, options, cause):
    for name in ("in.mp4", "other.mp4"):
        shutil.copy(street_clip, name)
    Path("link.html").symlink_to("in.mp4")
    assert cause in oddwatch("scan", street_model, "in.mp4", *options, fails=True)
    assert [path.read_bytes() for path in Path().iterdir()] == [street_clip.read_bytes()] * 3


def test_a_peak_of_one_frame_shows_in_a_month():
    timeline, times_s = Timeline(), np.arange(0, 86400, 0.5)
    for day in range(30):
        timeline.add_scores(times_s + day * 86400, np.where((times_s == 7) & (day == 15), 5.0, 0.0))
    assert timeline.draw(Axis.time(0, 30 * 86400)).scores.count("V0H") == 1


def busy_day():
    """24 clips of an hour, each with 250 events and 6 faults. The pictures are as large as they come."""
    rng = np.random.default_rng(0)
    jpeg = to_jpeg(rng.integers(0, 256, (360, 640, 3), np.uint8), PICTURE_BYTES).ljust(PICTURE_BYTES, b"\0")
    shot = Shot(Instant(0, 0, 0), jpeg, b"", (640, 360), (9, 9, 99, 99), ())
    first = Event(
        "end", 1, "motion", 0, 0, 0, 0, 0, shot.box, (640, 360), ("gate",), "faster than usual", MARKUP
    )
    for hour in range(24):
        scores, album, reports = rng.random(36000) / 2, Album(), []
        for start in range(0, 35000, 140):
            scores[start] = score = 1 + rng.exponential(2)
            reports.append(replace(first, start_time=start / 10, end_time=start / 10 + 2, top_score=score))
            shot = shot._replace(taken=Instant(hour, start, start / 10))
            album.add(Card("event", hour, start, start / 10, 2, score, reports[-1], shot))
        reports += [HealthChange(["frozen", "ok"][step % 2], None, 3510 + 5 * step) for step in range(12)]
        times_s = np.arange(36000) / 10
        yield ScannedClip(
            f"{hour:02}.mp4", hour, 0, 0, times_s, scores, scores > 0, tuple(reports), 0, album, hour
        )


def test_a_busy_day_stays_small_and_says_what_is_left_out(browser, tmp_path):
    review = Review("model")
    scores = np.concatenate([piece.scores for piece in reviewed(busy_day(), review, {})])
    (path := tmp_path / "day.html").write_bytes(review.page())
    assert path.stat().st_size < 10_000_000
    with opened(browser, path, PHONE) as page:
        shown = page.eval_on_selector_all(".card", "cards => cards.map(card => +card.dataset.score)")
        assert sorted(shown) == pytest.approx(np.sort(scores)[-200:], abs=0.006)
        assert page.locator("#listed tbody tr").count() == 1800
        assert "other 4,000" in page.inner_text("#left-out")
        assert "first 100 of 144" in page.inner_text("#faults")
        assert MARKUP in page.locator(".card").first.inner_text()
        page.click("#close-ups summary")
        page.locator("#close-ups .plot").nth(13).click()
        assert "13.mp4" in focused(page).inner_text()
