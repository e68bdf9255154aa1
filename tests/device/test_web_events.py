"""The Events page in a browser, behind a proxy's sub-path, with a real run, RTSP server and broker."""

from contextlib import ExitStack, closing, contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from playwright.sync_api import expect

from oddwatch.device.demo.street import ROAD_Y, Street, car, cyclist, westward
from oddwatch.device.frames.encode import write_video
from oddwatch.device.store.file import StoredTrace
from oddwatch.edge.examples import Trace
from tests.browser import DESKTOP, PHONE, chromium
from tests.device.pages import PASSWORD, Nginx, ask, store_history, write_web_site
from tests.device.sites import HastyCamera, in_thread, open_store, until
from tests.device.test_verdict_service import ended, next_two
from tests.servers import Mediamtx, Mosquitto, Subscriber, free_port, is_open, wait_for

PATIENCE = {"timeout": 60_000}


@pytest.fixture(scope="module")
def site(tmp_path_factory, street_model):
    """A camera that sends H.265, and sees a cyclist and a car by turns, as separate happenings."""
    folder, port = tmp_path_factory.mktemp("web"), free_port()
    # Both come from one side, which each has left for over 20 s when the other enters.
    actors = cyclist(westward(margin=18), start_s=1), car(westward(ROAD_Y, margin=38), start_s=24)
    hevc = {"preset": "ultrafast", "crf": "16", "x265-params": "log-level=none:bframes=0:repeat-headers=1"}
    video = folder / "turns.mp4"
    write_video(
        video, Street(46, actors).pictures(), 10, codec="libx265", keyframe_interval_s=1, options=hevc
    )
    with open_store(folder / "state") as store:
        parts = [each["id"] for each in store_history(store, 90)[3:6]]
        trace = Trace(np.full((3, 8), 0.25, np.float32), np.zeros((2, 3), np.float32))
        store.write([StoredTrace(5, trace.to_bytes())], or_keep=False)
    with ExitStack() as stack:
        broker, rtsp, proxy = (
            Mosquitto(folder / "mqtt"),
            Mediamtx(folder / "rtsp"),
            Nginx(folder / "web", port),
        )
        for server in broker, rtsp, proxy:
            stack.callback(server.stop)
            server.start()
        subscriber = stack.enter_context(Subscriber(broker.port))
        stack.enter_context(HastyCamera(video, rtsp.url))
        yard = {"model": street_model, "source": rtsp.url, "online": False, "commands": True}
        stack.enter_context(in_thread(write_web_site(folder, {"yard": yard}, port, broker.url)))
        browser = stack.enter_context(chromium())
        wait_for(lambda: is_open(port))
        yield SimpleNamespace(port=port, url=proxy.url, subscriber=subscriber, browser=browser, parts=parts)


@contextmanager
def events_page(site, width, **options):
    """Log in by keyboard. The page must raise no error, stay under the sub-path, and fit the width."""
    trouble = []
    with closing(site.browser.new_page(viewport={"width": width, "height": 800}, **options)) as page:
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda line: "Security Policy" in line.text and trouble.append(line.text))
        page.on("request", lambda sent: sent.url.startswith((site.url, "data:")) or trouble.append(sent.url))
        page.goto(site.url + "events")
        page.get_by_label("Password").fill(PASSWORD)
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text("Events")
        yield page
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert not trouble


def card_of(site, page, what):
    """The card of the latest car or cyclist that was seen whole."""
    identity = wait_for(lambda: [each for seen, each in ended(site.subscriber)[1:] if seen == what])[-1]
    return page.locator(f"#group-{ask(site.port, f'/api/events/{identity}').json['group']}")


def test_a_clip_plays_on_and_keeps_its_place_and_the_focus_while_events_arrive(site):
    with events_page(site, DESKTOP) as page:
        card = card_of(site, page, "cyclist")
        card.get_by_role("button", name="Play clip").press("Enter", **PATIENCE)
        video = card.locator("video")
        video.wait_for(**PATIENCE)
        video.evaluate("video => Object.assign(video, {loop: true, wasHere: true}).play()")
        wait_for(lambda: video.evaluate("video => video.currentTime > 0.2 && video.videoWidth === 320"))
        assert video.evaluate("video => video.duration > 4 && video.seekable.end(0) > 4")
        card.get_by_role("button", name="Real").focus()
        top, newest = video.bounding_box()["y"], page.locator(".event").first.get_attribute("id")
        expect(page.locator(".event").first).not_to_have_id(newest, **PATIENCE)
        assert video.evaluate("video => video.wasHere && !video.paused")
        assert video.bounding_box()["y"] == pytest.approx(top, abs=2)
        expect(card.get_by_role("button", name="Real")).to_be_focused()


def test_from_a_tap_on_harmless_the_car_is_quiet_and_the_cyclist_still_caught(site):
    with events_page(site, PHONE, has_touch=True, color_scheme="dark") as page:
        card = card_of(site, page, "car")
        for picture in card.get_by_alt_text("What was seen"), card.get_by_alt_text("at a quiet time"):
            picture.scroll_into_view_if_needed()
            expect(picture).to_have_js_property("naturalWidth", 320)
        card.get_by_role("button", name="Enlarge the picture").tap()
        page.get_by_role("button", name="Close").tap()
        card.get_by_role("button", name="Harmless").tap()
        expect(card).to_contain_text("Marked harmless.")
        # A car that was passing at the tap may still end.
        wait_for(lambda: ask(site.port, "/api/events?limit=1").json[0]["type"] == "end")
        assert [what for what, _ in next_two(site.subscriber)] == ["cyclist", "cyclist"]
        card.get_by_role("button", name="Undo").tap()
        expect(card).not_to_contain_text("Marked")
        assert ask(site.port, "/api/events?verdict=harmless").json == []


def test_one_part_of_a_happening_is_marked_alone(site):
    with events_page(site, PHONE, has_touch=True) as page:
        card = page.locator(f"#group-{site.parts[0]}")
        page.goto(f"{site.url}events?group={site.parts[0]}")
        expect(card).to_contain_text("It has 3 parts")
        second = card.get_by_role("button", name="only this part").nth(1)
        second.tap()
        expect(card).to_contain_text("1 of its 3 parts marked harmless.")
        assert [each["id"] for each in ask(site.port, "/api/events?verdict=harmless").json] == [site.parts[1]]
        second.tap()
        expect(second).to_have_attribute("aria-pressed", "false")
        assert ask(site.port, "/api/events?verdict=harmless").json == []


def test_filters_pages_and_back_agree_and_disarming_takes_the_pictures_away(site):
    with events_page(site, DESKTOP) as page:
        page.get_by_role("link", name="Older events").click()
        expect(page.locator(".day:visible").last).to_contain_text("November 2023")
        page.get_by_label("Kind").select_option("change")
        page.get_by_role("button", name="Show").click()
        expect(page.locator(".event", has_not_text="Change")).to_have_count(0)
        page.go_back()
        expect(page.get_by_label("Kind")).to_have_value("")
        page.get_by_role("link", name="Newest events").click()
        expect(card_of(site, page, "cyclist").locator("img").first).to_be_attached()
        site.subscriber.publish("oddwatch/pi/yard/armed/set", "OFF")
        until(site.subscriber, "armed", "OFF")
        expect(page.locator(".event img")).to_have_count(0)
        identity = ended(site.subscriber)[1][1]
        assert ask(site.port, f"/api/events/{identity}/picture.jpg").status == 403
        (yard,) = ask(site.port, "/api/cameras").json
        assert (yard["camera"], yard["health"], yard["learned"], yard["stats"]["armed"]) == (
            "yard",
            "ok",
            1,
            False,
        )
        page.get_by_role("button", name="Log out").click()
        expect(page.get_by_label("Password")).to_be_visible()
