"""The cameras' pages in a browser, against one real `run` of 32 cameras with mediamtx and Mosquitto."""

import json
import re
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from types import SimpleNamespace
from urllib.parse import quote

import numpy as np
import pytest
from playwright.sync_api import expect

from oddwatch.device.demo.street import ROAD_Y, Street, car, cyclist, eastward, westward
from oddwatch.device.frames.encode import write_video
from oddwatch.edge.examples import Excused
from oddwatch.edge.hour.model import SLOTS, HourModel
from oddwatch.export import load, save
from tests.browser import DESKTOP, PHONE, chromium
from tests.device.sites import HastyCamera, as_process, open_store, until, write_site
from tests.device.test_verdicts import Camera
from tests.export import format_1
from tests.servers import Mediamtx, Mosquitto, RtspCamera, Subscriber, free_port, is_open, wait_for

PASSWORD = "open sesame"
ODD = "<i>\"é' &%41?\\"
"""The name of a camera with a format 1 bundle."""
MARKUP = "<img src=x>"
expect.set_options(timeout=30_000)


def with_habits_by_hour(bundle):
    """It has visits on weekdays at 15:00 alone, a routine then, and a harmless example."""
    presence = bundle.presence
    visits = np.zeros((SLOTS, *presence.anytime.shape), np.float32)
    visits[15] = 50
    sighting = np.array([[0, 0.1, 0.05, 0.02, 0.02, 0.1, 0, 15.2]], np.float32)
    hour = HourModel(visits, presence.anytime, presence.alarm)
    return replace(bundle, hour=hour, excused=Excused(sighting, sighting))


@pytest.fixture(scope="module")
def site(tmp_path_factory, street_model, street_bundle):
    folder = tmp_path_factory.mktemp("site")
    actors = cyclist(westward(margin=18), start_s=0.5), car(eastward(ROAD_Y, margin=38), start_s=9.5)
    write_video(
        folder / "turns.mp4", Street(18, actors).pictures(), 10, keyframe_interval_s=1, options={"bf": "0"}
    )
    save(with_habits_by_hour(street_bundle), folder / "hours.npz")
    format_1.write_npz(folder / "old.npz", format_1.PARTS, format_1.filled())
    with open_store(folder / "state") as store:
        earlier = Camera(store, "hours")
        for verdict in "real", "harmless":
            earlier.verdicts.give(earlier.incident(), verdict)
    with ExitStack() as stack:
        rtsp, broker = Mediamtx(folder / "rtsp"), Mosquitto(folder / "broker")
        for server in rtsp, broker:
            stack.callback(server.stop)
            server.start()
        stack.enter_context(HastyCamera(folder / "turns.mp4", rtsp.url))
        stack.enter_context(RtspCamera(folder / "turns.mp4", f"{rtsp.url}-new"))
        away = {"model": street_model, "source": f"{rtsp.url}-away"}
        yard = {"model": street_model, "source": rtsp.url, "online": False, "commands": True}
        cameras = {
            "yard": yard | {"zones.road": [0, 0.75, 1, 1]},
            "new": {"source": f"{rtsp.url}-new"},
            "hours": away | {"model": folder / "hours.npz"},
            json.dumps(ODD): away | {"model": folder / "old.npz"},
        } | {f"away-{number}": away for number in range(28)}
        web = {"web.listen": (port := free_port()), "web.password": PASSWORD}
        subscriber = stack.enter_context(Subscriber(broker.port, topics=["oddwatch/pi/yard/#"]))
        process = stack.enter_context(as_process(write_site(folder, cameras, broker.url, **web)))
        browser = stack.enter_context(chromium())
        wait_for(lambda: process.poll() is not None or is_open(port), 300)
        url = f"http://127.0.0.1:{port}/"
        with browser.new_page() as page:
            page.goto(url)
            page.fill("#password", PASSWORD)
            page.press("#password", "Enter")
            page.wait_for_url("**/cameras")
            login = page.context.storage_state()
        until(subscriber, "health", "ok")
        yield SimpleNamespace(url=url, browser=browser, login=login, subscriber=subscriber)


@contextmanager
def visiting(site, path, width=DESKTOP):
    """The page must raise no error, break no rule of its policy, and fit the width."""
    options = {"viewport": {"width": width, "height": 800}, "has_touch": width == PHONE}
    with site.browser.new_page(storage_state=site.login, **options) as page:
        trouble = []
        page.on("pageerror", trouble.append)
        page.on("console", lambda line: "status of 4" in line.text or trouble.append(line.text))
        page.goto(site.url + path)
        yield page
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert not trouble


def call(page, site, path, method="GET", data=None):
    headers = {"Authorization": f"Bearer {PASSWORD}"}
    return page.request.fetch(site.url + path, method=method, data=data, headers=headers)


def areas(page, site):
    return call(page, site, "api/cameras/yard/areas").json()


def saved(page):
    page.click("#save")
    expect(page.locator("#outcome")).to_have_text("Saved, and in use now.")


def reset(page):
    page.once("dialog", lambda dialog: dialog.accept())
    page.click("#reset")
    expect(page.locator("#from-file")).to_be_visible()


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_every_camera_says_how_it_is_and_only_those_in_sight_are_asked_for(site, width):
    with visiting(site, "cameras", width) as page:
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        cards = page.locator("article")
        expect(cards).to_have_count(32)
        expect(cards.nth(0)).to_contain_text(re.compile(r"Watching.*Now \d", re.S))
        expect(cards.nth(0).locator(".scores .area")).to_be_attached()
        page.wait_for_function("() => document.querySelector('.live > img').naturalWidth === 320")
        expect(cards.nth(1)).to_contain_text("of the way to a first model")
        expect(cards.nth(1).locator("progress")).to_be_visible()
        expect(cards.nth(31)).to_contain_text(re.compile("No video.*Check the camera's power", re.S))
        expect(page.locator("#summary")).to_contain_text("No video: 30.")
        assert not any("away-27" in url for url in asked)
        cards.nth(3).get_by_text("Settings and areas").click()
        expect(page.locator("h1")).to_have_text(ODD)
        expect(page.locator(".scores")).to_have_text("None yet.")


def test_the_page_and_the_broker_see_each_other_and_disarming_removes_every_picture(site):
    subscriber = site.subscriber
    with visiting(site, "cameras/yard", PHONE) as page, visiting(site, "normal") as normal:
        expect(page.locator(".live > img")).to_be_visible()
        expect(normal.locator("#activity .backdrop")).to_be_visible()
        page.get_by_role("button", name="Disarm").tap()
        until(subscriber, "armed", "OFF")
        expect(page.locator(".curtain")).to_have_text("Disarmed")
        expect(normal.locator("#disarmed")).to_be_visible()
        for each in page, normal:
            assert not each.locator("img[src^='blob:'], img[src^='data:image/jpeg']").count()
        for query in "", "?plain":
            assert call(page, site, f"api/cameras/yard/picture.jpg{query}").status == 404

        subscriber.publish("oddwatch/pi/yard/armed/set", "ON")
        subscriber.publish("oddwatch/pi/yard/sensitivity/set", "2")
        expect(page.locator(".live > img")).to_be_visible()
        expect(page.locator("output")).to_have_text("2")
        page.press("#sensitivity", "Home")
        expect(page.locator("output")).to_have_text("0.25")
        until(subscriber, "sensitivity", "0.25")
        page.get_by_text("Go back to 1").tap()
        until(subscriber, "sensitivity", "1")


@pytest.fixture
def undrawn(site):
    """A test that fails leaves no areas for the next."""
    yield
    with site.browser.new_page() as page:
        call(page, site, "api/cameras/yard/areas", "DELETE")


def test_areas_drawn_by_mouse_and_keyboard_decide_the_next_events(site, undrawn):
    with visiting(site, "cameras/yard") as page:
        page.get_by_label("Remove zone 1").click()
        page.click("#add-zone")
        page.click("#save")
        expect(page.locator("#outcome")).to_contain_text("A zone has no name")
        assert not areas(page, site)["drawn"]
        page.get_by_role("textbox").fill(MARKUP)

        page.press("#add-ignored", "Enter")
        for corner, way in enumerate(["Left", "Right", "Right", "Left"]):
            expect(page.get_by_label(f"Corner {corner + 1}")).to_be_focused()
            for key in [way] * 7 + ["Down"] * 8:
                page.keyboard.press(f"Shift+Arrow{key}")
            page.keyboard.press("Tab")
        page.get_by_role("button", name="Zone 1", exact=True).click()
        view = page.locator(".live").bounding_box()
        page.get_by_label("Corner 1").hover()
        page.mouse.down()
        page.mouse.move(view["x"] + 0.1 * view["width"], view["y"] + 0.2 * view["height"], steps=2)
        page.mouse.up()
        saved(page)
        drawn = areas(page, site)
        assert drawn["ignore"] == [[[0, 0.7], [1, 0.7], [1, 1], [0, 1]]]
        assert drawn["zones"][0]["corners"][0] == pytest.approx([0.1, 0.2], abs=0.01)

        # Dropped frames can cut a cyclist's incident in two, of which one misses the zone.
        def from_cyclist_to_cyclist():
            ends = [event for event in site.subscriber.events() if event["type"] == "end"]
            named = [index for index, end in enumerate(ends) if end["zones"] == [MARKUP]]
            return named and ends[named[-1]]["time"] > ends[named[0]]["time"] + 2 and ends[named[0] :]

        assert all(end["box"][3] <= 0.78 * end["frame_size"][1] for end in wait_for(from_cyclist_to_cyclist))
        page.reload()
        expect(page.locator(".handles")).to_have_text(MARKUP)
        reset(page)
        expect(page.get_by_role("textbox")).to_have_value("road")


def test_areas_are_drawn_by_touch(site, undrawn):
    with visiting(site, "cameras/yard", PHONE) as page:
        page.tap("#add-ignored")
        view, touch = page.locator(".live").bounding_box(), page.context.new_cdp_session(page)

        def at(x, y):
            return {"x": view["x"] + x * view["width"], "y": view["y"] + y * view["height"]}

        page.touchscreen.tap(**at(0.5, 0.05))
        expect(page.get_by_label("Corner 5")).to_be_visible()
        for kind, points in (
            ("Start", [at(0.7, 0.7)]),
            ("Move", [at(0.8, 0.8)]),
            ("Move", [at(0.9, 0.9)]),
            ("End", []),
        ):
            touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
        saved(page)
        corners = [[0.3, 0.3], [0.5, 0.05], [0.7, 0.3], [0.9, 0.9], [0.3, 0.7]]
        np.testing.assert_allclose(areas(page, site)["ignore"], [corners], atol=0.015)
        reset(page)


def test_bad_requests_get_one_error_and_change_nothing(site):
    with visiting(site, "cameras/yard") as page:
        for body in b"", b"[1]", {"armed": "no"}, {"armd": False}, {"armed": False, "sensitivity": 9}:
            reply = call(page, site, "api/cameras/yard/settings", "POST", body)
            assert (reply.status, list(reply.json())) == (400, ["error"])
        for body in b"\xff", b"[" * 99_999, {"zones": [], "ignore": [[0, 0, 1, 1]]}:
            assert call(page, site, "api/cameras/yard/areas", "PUT", body).status == 400
        assert call(page, site, "api/cameras/gate/areas").status == 404
        assert call(page, site, "api/cameras/new/model.npz").status == 404
        assert call(page, site, "api/overview").json()[0]["armed"] and not areas(page, site)["drawn"]


def test_the_model_in_use_is_downloaded(site, street_bundle, tmp_path):
    with visiting(site, "cameras/yard") as page:
        for text, form in ("Download", "npz"), ("Download as ONNX", "onnx"):
            with page.expect_download() as download:
                page.get_by_role("link", name=text, exact=True).click()
            assert download.value.suggested_filename == f"yard.{form}"
            assert load(download.value.path()).hash == street_bundle.hash
        (tmp_path / "old").write_bytes(call(page, site, f"api/cameras/{quote(ODD)}/model.npz").body())
        assert load(tmp_path / "old").view.width == 64


def test_what_is_normal_by_hour_and_what_was_taught_with_undo(site):
    with visiting(site, "normal/hours", PHONE) as page:
        expect(page.locator("#routes .route").first).to_be_attached()
        expect(page.locator("#by-hour")).to_contain_text("Routines come at about 15:00.")
        page.select_option("#days", "0")
        shown = {}
        for hour in "15", "3":
            page.fill("#hour", hour)
            routines = page.locator("[data-hour]:not([hidden])").count()
            shown[hour] = page.locator("[data-slot]:visible").get_attribute("src"), routines
        assert shown["15"][0] != shown["3"][0] and (shown["15"][1], shown["3"][1]) == (1, 0)

        expect(page.locator("#taught")).to_contain_text("train --more")
        expect(page.locator("#verdicts b")).to_have_text(["Harmless", "Real"])
        page.get_by_role("button", name="Undo").last.tap()
        expect(page.locator("#verdicts b")).to_have_text(["Harmless"])
        assert page.get_attribute(".path.harmless", "d") and not page.get_attribute(".path.real", "d")


def test_no_model_and_a_format_1_bundle_have_sensible_pages(site):
    with visiting(site, "normal/new") as page:
        expect(page.locator("#nothing-yet")).to_contain_text("of the way to a first model")
        page.get_by_role("link", name=ODD).click()
        expect(page.locator("#activity .heat")).to_be_visible()
        expect(page.locator("#by-hour")).to_contain_text("knows nothing of visits")


def test_the_pages_import_no_training():
    code = (
        "import sys, oddwatch.device.web.app; print({'scipy.ndimage', 'sklearn', 'onnx'} & set(sys.modules))"
    )
    code += "; print([name for name in sys.modules if name.startswith('oddwatch.edge.training')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n[]\n"


def test_they_work_under_a_proxys_sub_path(site):
    def relay(route):
        url = route.request.url
        outside.extend([] if url.startswith(proxied) else [url])
        route.continue_(url=url.replace(proxied, site.url))

    proxied, outside = f"{site.url}some/path/", []
    with visiting(site, "normal/new") as page:
        page.goto("about:blank")
        page.route(f"{site.url}**", relay)
        page.goto(f"{proxied}cameras")
        page.get_by_text("Settings and areas").first.click()
        expect(page.locator(".live > img")).to_be_visible()
        expect(page.locator(".scores .area")).to_be_attached()
        page.get_by_role("link", name="What is normal here").click()
        expect(page.locator("#activity .backdrop")).to_be_visible()
        assert page.url == f"{proxied}normal/yard" and not outside
