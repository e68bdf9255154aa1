import logging
import re

import numpy as np
import pytest
from PIL import Image

from oddwatch.device.batch import training_report as gathering
from oddwatch.device.cli import main
from oddwatch.device.demo.scenes import ordinary_clips
from oddwatch.device.demo.street import EAST_Y, WEST_Y, cyclist, westward
from oddwatch.device.frames.encode import write_video
from oddwatch.device.frames.footage import VideoClip
from oddwatch.edge.training.fitting import Trained
from oddwatch.edge.training.passes import Passes
from oddwatch.edge.training.scores import KEPT_ODDITIES, Oddity, Scores
from oddwatch.export import load
from tests.browser import PHONE, chromium, opened
from tests.staging import usual

NAME = '<img src=x onerror="alert(1)">&amp; 庭.mp4'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Footage with one cyclist in it, and the model and report that it gives."""
    folder = tmp_path_factory.mktemp("training")
    (folder / "usual").mkdir()
    for clip in ordinary_clips():
        write_video(folder / "usual" / f"{clip.name}.mp4", clip.pictures(), clip.fps)
    odd = usual(12, 500).adding(cyclist(westward(WEST_Y, margin=18), 4, 65, 0))
    write_video(folder / "usual" / NAME, odd.pictures(), odd.fps)
    mask = Image.new("L", (320, 180), 255)
    mask.paste(0, (0, 0, 160, 36))
    mask.save(folder / "mask.png")
    options = ["-o", folder / "yard.npz", "--mask", folder / "mask.png", "--report", folder / "yard.html"]
    assert main(["train", str(folder / "usual"), *map(str, options)]) == 0
    return folder


@pytest.fixture(scope="module")
def page(folder):
    with chromium() as browser, opened(browser, folder / "yard.html", PHONE) as page:
        yield page


def test_the_page_is_self_contained_and_fits_a_phone(page, folder):
    images = page.evaluate("[...document.images].map(i => i.src.startsWith('data:') && i.naturalWidth > 0)")
    assert len(images) > KEPT_ODDITIES and all(images)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE
    assert "10%" in page.inner_text(".figures") and page.is_visible("#ignored .heat")
    assert "Learned from" in page.inner_text("#notes")
    assert page.locator("#thresholds .dot").count() == len(load(folder / "yard.npz").alarms())


def test_pictures_enlarge_and_the_words_are_plain(page):
    for picture in (page.locator("#activity .view"), page.locator("#moments .view").first):
        picture.press("Enter")
        assert page.locator("#viewer .view").bounding_box()["width"] > 2 * PHONE
        page.keyboard.press("Escape")
    assert "The red box is" in page.inner_text("#moments")
    assert not re.search("held.out", page.inner_text("main"))


def test_the_cyclist_is_the_strangest_moment_and_its_name_stays_text(page):
    cards = page.locator("#moments .card")
    assert cards.count() == KEPT_ODDITIES
    assert re.search(rf"faster than usual.*{re.escape(NAME)} at 0:0[4-9]", cards.first.inner_text(), re.S)
    box = cards.first.locator(".box").evaluate("box => [box.y.baseVal.value, box.height.baseVal.value]")
    assert WEST_Y - 33 < box[0] + box[1] / 2 < WEST_Y, "between the top of his head and the ground"


@pytest.mark.parametrize("section", ["direction", "routes"])
def test_arrows_follow_the_two_lanes(page, section):
    paths = "".join(page.locator(f"#{section} path").evaluate_all("all => all.map(p => p.getAttribute('d'))"))
    shafts = [np.array(re.findall(r"[-\d.]+", line), float).reshape(-1, 2) for line in paths.split("M")[1::2]]
    rightward = [shaft[:, 1].mean() for shaft in shafts if shaft[-1, 0] > shaft[0, 0]]
    leftward = [shaft[:, 1].mean() for shaft in shafts if shaft[-1, 0] < shaft[0, 0]]
    assert np.median(leftward) - np.median(rightward) == pytest.approx(WEST_Y - EAST_Y, abs=10)
    assert np.median(rightward) == pytest.approx(EAST_Y, abs=20)


def test_a_correction_reports_what_it_added(oddwatch, folder, street_model, tmp_path):
    arguments = "train", folder / "usual" / NAME, "--base", street_model, "--more"
    oddwatch(*arguments, "-o", "a.npz", "--report", "a.html")
    oddwatch(*arguments, "-o", "b.npz")
    assert load("a.npz").hash == load("b.npz").hash
    text = (tmp_path / "a.html").read_text()
    assert "in the added footage" in text and 'id="routes"' in text
    assert float(re.search(r"<h3>([\d.]+) · faster", text)[1]) > 1


@pytest.mark.parametrize("name", ["clip.mp4", "missing/a.html"])
def test_a_bad_name_is_refused_before_training(oddwatch, folder, tmp_path, name):
    oddwatch("train", folder / "usual", "-o", "a.npz", "--report", name, fails=True)
    assert not list(tmp_path.iterdir())


def test_a_report_that_fails_leaves_the_model(oddwatch, folder, street_model, tmp_path, monkeypatch):
    (tmp_path / "gone").mkdir()
    monkeypatch.setattr(gathering, "training_page", lambda *_, **__: (tmp_path / "gone").rmdir() or b"")
    options = "--base", street_model, "--more", "-o", "a.npz", "--report", "gone/a.html"
    assert "a.npz is saved" in oddwatch("train", folder / "usual" / NAME, *options, fails=True)
    assert load("a.npz").motion


def test_long_footage_keeps_few_moments_and_a_deleted_clip_costs_only_its_picture(
    street_bundle, tmp_path, caplog
):
    scores = Scores()
    for hour in range(100):
        moments = [
            Oddity(hour + second / 100, "motion", 0, second, (0, 0, 8, 8), "odd") for second in range(100)
        ]
        scores = scores.joined(Scores({"motion": 3600}, {}, {}, moments))
    assert [moment.time_s for moment in scores.oddities] == list(range(99, 99 - KEPT_ODDITIES, -1))
    clips = [VideoClip("gone.mp4", tmp_path / "gone.mp4")]
    with caplog.at_level(logging.WARNING):
        trained = Trained(street_bundle, (), clips, scores.oddities)
        text = gathering.training_report("a.npz", trained, Passes(map, None)).decode()
    assert text.count("could not be read again") == KEPT_ODDITIES and "gone.mp4" in caplog.text
