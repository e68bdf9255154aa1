"""The web server, its login and the JSON interface, with no browser and no camera."""

import io
import logging
import re
import socket
import subprocess
import sys
from contextlib import closing, contextmanager
from types import SimpleNamespace
from urllib.parse import urlencode

import av
import numpy as np
import pytest
from PIL import Image

from oddwatch.device.live.config import read_site
from oddwatch.device.live.listen import Listen, parse_listen
from oddwatch.device.live.media import Media
from oddwatch.device.live.quiet_pictures import MOST_PICTURES, QuietPictures
from oddwatch.device.store import database, search
from oddwatch.device.store.verdicts import Verdicts
from oddwatch.device.web import guessing, incident_media
from oddwatch.device.web.app import create_app
from oddwatch.device.web.password import VARIABLE, load_credentials
from oddwatch.device.web.running import Running
from oddwatch.device.web.server import THREADS, serving
from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Frame
from oddwatch.edge.results import Event
from tests.device.pages import PASSWORD, ask, store_history, write_web_site
from tests.device.sites import open_store, write_site
from tests.device.test_media import film, play, saved
from tests.device.test_store import failing_disk
from tests.device.test_verdicts import Camera
from tests.servers import free_port, is_open

FORM = {"Content-Type": "application/x-www-form-urlencoded"}


@pytest.fixture
def service(tmp_path):
    with open_store(tmp_path / "state") as store:
        controls = {name: SimpleNamespace(armed=True) for name in ("yard", "gate")}
        yield Running({}, store, None, Verdicts(store), Media(tmp_path / "media", 100), None, controls)


@contextmanager
def served(service, password=PASSWORD):
    port = free_port()
    with serving(Listen("127.0.0.1", port), password, service.store.path.parent, service):
        yield port
    assert not is_open(port)


@pytest.fixture
def port(service):
    with served(service) as port:
        yield port


def cookie_and_token(port, reply, path):
    cookie = reply.headers["Set-Cookie"].partition(";")[0]
    page = ask(port, path, password=None, Cookie=cookie).body.decode()
    return cookie, re.search('data-token="(.*?)"', page)[1]


def log_in(port, password=PASSWORD, path="/login", **headers):
    cookie, token = cookie_and_token(port, ask(port, "/login", password=None), "/login")
    form = urlencode({"token": token, "password": password})
    return ask(port, path, form, None, Cookie=cookie, **FORM, **headers)


def test_every_route_needs_the_login_and_every_change_the_token(service, port):
    cookie, token = cookie_and_token(port, log_in(port), "/events")
    rules = create_app(service, load_credentials(service.store.path.parent, PASSWORD)).url_map.iter_rules()
    public = set()
    for rule in rules:
        path = re.sub("<.*?>", "npz", rule.rule)
        for body in [None] * ("GET" in rule.methods) + [{}] * ("POST" in rule.methods):
            reply = ask(port, path, body, password=None)
            assert "frame-ancestors 'none'" in reply.headers["Content-Security-Policy"]
            if reply.status != 401 and not re.match(r"[./]+login", reply.headers.get("Location", "")):
                public.add(rule.rule)
            for wrong in ({}, {"X-CSRF-Token": token[::-1]}, {"X-CSRF-Token": "é"}) if body == {} else ():
                assert ask(port, path, body, None, Cookie=cookie, **wrong).status == 403
    assert public == {"/login", "/page.css", "/static/<path:filename>"}
    assert ask(port, "/logout", {}, None, Cookie=cookie, **{"X-CSRF-Token": token}).status == 303


def test_a_login_leads_only_to_our_own_pages_and_its_cookie_is_guarded(port):
    for wanted, expected in [("events?kind=change", "./events?kind=change"), ("//127.0.0.1:1/", "./")]:
        reply = log_in(port, path="/login?" + urlencode({"next": wanted}))
        assert reply.headers["Location"] == expected
    assert re.search("HttpOnly; SameSite=Lax$", cookie := reply.headers["Set-Cookie"])
    assert "Secure" not in cookie and "Path" not in cookie
    assert "Secure" in log_in(port, Origin="https://127.0.0.1").headers["Set-Cookie"]


def test_a_session_outlasts_a_restart_but_not_its_password(service):
    with served(service) as port:
        cookie = log_in(port).headers["Set-Cookie"].partition(";")[0]
    for password, status in (PASSWORD, 200), ("another", 401):
        with served(service, password) as port:
            assert ask(port, "/api/events", password=None, Cookie=cookie).status == status


def test_a_password_is_made_once_and_kept_private_and_out_of_the_log(service, caplog, monkeypatch):
    caplog.set_level(logging.INFO)
    monkeypatch.delenv(VARIABLE, raising=False)
    path = service.store.path.with_name("web-password")
    with served(service, None):
        made = path.read_text().strip()
    with served(service, "") as port:
        assert [ask(port, "/api/events", password=guess).status for guess in (made, " ")] == [200, 401]
    assert len(made) == 24 and str(path) in caplog.text and made not in caplog.text
    assert not any(each.stat().st_mode & 0o077 for each in path.parent.glob("web-*"))
    monkeypatch.setenv(VARIABLE, "from outside")
    with served(service, None) as port:
        assert [ask(port, "/api/events", password=g).status for g in ("from outside", made)] == [200, 401]


def test_guessing_is_refused_while_the_owner_goes_on(port):
    cookie = log_in(port).headers["Set-Cookie"].partition(";")[0]
    assert log_in(port, "wrong").status == 403
    assert [ask(port, "/api/events", password="wrong").status for _ in range(5)] == [401] * 4 + [429]
    assert log_in(port).status == 429 and ask(port, "/api/events").headers["Retry-After"]
    assert ask(port, "/api/events", password=None, Cookie=cookie).status == 200


def test_many_addresses_share_an_allowance_that_spares_those_who_know_the_password():
    now = [0.0]
    guesses = guessing.Guesses(lambda: now[0])

    def looked_at(address, right=False):
        try:
            return guesses.check(address, lambda: right) == right
        except guessing.TooSoonError:
            return False

    assert looked_at("192.0.2.1", True)
    assert sum(looked_at(f"2001:db8::{host:x}") for host in range(99)) == guessing.FREE_GUESSES
    assert sum(looked_at(f"2001:db8:{net:x}::1") for net in range(1, 5000)) == 25
    assert looked_at("::ffff:192.0.2.1", True) and not looked_at("192.0.2.2", True)
    now[0] += guessing.GUESS_S
    assert [looked_at("2001:db8::1") for _ in range(2)] == [True, False]


def test_a_bad_address_or_password_is_one_clear_error(service, port, tmp_path):
    assert [str(parse_listen(text)) for text in (80, "[::1]:80")] == ["127.0.0.1:80", "[::1]:80"]
    for text in "", "0", "65536", "http://pi:80", "::1:80", True:
        with pytest.raises(InputError, match="PORT or HOST:PORT"):
            parse_listen(text)
    with (
        pytest.raises(InputError, match=f"127.0.0.1:{port} .*in use"),
        serving(Listen("127.0.0.1", port), PASSWORD, tmp_path, service),
    ):
        pass
    site = write_web_site(tmp_path, {"yard": {"source": "a.mp4"}}, 80)
    site.write_text(site.read_text().replace(PASSWORD, ""))
    with pytest.raises(InputError, match=r"web\.password: it is empty"):
        read_site(site)
    assert read_site(write_site(tmp_path, {"yard": {"source": "a.mp4"}})).web.listen is None


def test_a_run_without_the_page_imports_none_of_it():
    code = "import sys, oddwatch.device.cli, oddwatch.device.live.service; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not re.search(r"flask|waitress|werkzeug|device\.web", modules)


def test_filters_and_pages_give_each_incident_and_card_once(service, port, monkeypatch):
    monkeypatch.setattr(search, "STRIDE", 16)
    history = store_history(service.store, 130)[::-1]
    harmless, real = (Camera(service.store, book=service.verdicts).incident() for _ in range(2))
    for identity, verdict in (harmless, "harmless"), (real, "real"):
        assert ask(port, f"/api/events/{identity}/verdict", {"verdict": verdict}).json["verdict"] == verdict
    everything = service.verdicts.recent(200)
    assert everything[2:] == [message | {"verdict": None} for message in history]
    since, until, group = history[90]["start_time"], history[10]["start_time"], history[50]["group"]
    for query, passes in {
        "": lambda each: True,
        "camera=gate&kind=change": lambda each: (each["camera"], each["kind"]) == ("gate", "change"),
        "camera=nowhere": lambda each: False,
        "verdict=harmless": lambda each: each["id"] == harmless,
        "verdict=none": lambda each: each["verdict"] is None,
        f"group={group}": lambda each: each["group"] == group,
        f"since={since}&until={until}": lambda each: since <= each["start_time"] < until,
        "since=2023-11-15T12:00Z": lambda each: each["start_time"] >= 1_700_049_600,
    }.items():
        expected, listed, path = list(filter(passes, everything)), [], f"/api/events?limit=40&{query}"
        while path:
            listed += (reply := ask(port, path)).json
            path = reply.headers["Link"] and re.fullmatch('<..(.*)>; rel="next"', reply.headers["Link"])[1]
        assert listed == expected, query
        cards, path = [], None if "since" in query else f"/events?{query}"
        while path:
            cards += re.findall('data-group="(.*?)"', page := ask(port, path).body.decode())
            path = (older := re.search('href=".([^"]*)">Older', page)) and older[1].replace("&amp;", "&")
        assert "since" in query or cards == list(dict.fromkeys(each["group"] for each in expected)), query


def test_bad_requests_get_a_reason_in_json(service, port):
    (old,) = store_history(service.store, 1)
    verdict = f"/api/events/{old['id']}/verdict"
    queries = [
        "limit=0",
        "limit=٣",
        "kind=x",
        "verdict=x",
        "group=x",
        "since=nan",
        "until=0001-01-01",
        "cam=x",
    ]
    cases = [(f"/api/events?{query}", None, 400) for query in [*queries, "kind=change&kind=motion"]]
    cases += [(verdict, body, 400) for body in ("{", "[" * 99_999, [], {}, {"verdict": ["real"]})]
    cases += [
        (f"/api/{path}", None, 404) for path in ("x", "events?before=1", "events/1", "events/%00/clip.mp4")
    ]
    cases += [(f"/api/events/{old['id']}/{name}", None, 404) for name in ("picture.jpg", "clip.mp4")]
    cases += [(f"/api/{kind}/{'0' * 16}/verdict", {"verdict": None}, 404) for kind in ("events", "groups")]
    cases += [
        (verdict, None, 405),
        (verdict, {"verdict": "real"}, 409),
        ("/api/cards?day=9999-12-31", None, 400),
    ]
    for path, body, status in cases:
        reply = ask(port, path, body)
        assert (reply.status, list(reply.json)) == (status, ["error"]), path


def test_a_group_takes_a_verdict_whole_or_not_at_all_and_names_stay_text(service, port, monkeypatch):
    monkeypatch.setattr(database, "RETRY_S", 0)
    camera = Camera(service.store, book=service.verdicts)
    service.verdicts.give(other := camera.incident(), "real")
    trace = camera.examples[0].trace
    for number in range(2, 17):
        place = (1, 2, 3, 4), (64, 36), ('"><img src=x>',), "<script>"
        event = Event("new", number, "motion", 2, 1, None, 2, 2, *place, group=2, trace=trace)
        group = camera.log.record(event, 1e9)[0]["group"]
    page = ask(port, "/events?camera=&day=").body.decode()
    assert page.count("<article") == 2 and "<img src=x" not in page and "&lt;script&gt;" in page
    with failing_disk():
        assert ask(port, f"/api/groups/{group}/verdict", {"verdict": "harmless"}).status == 409
    assert len(service.verdicts.given()) == 1
    reply = ask(port, f"/api/groups/{group}/verdict", {"verdict": "harmless"})
    assert [each["verdict"] for each in reply.json] == ["harmless"] * 15 and len(camera.taught) == 16
    assert b"Marked harmless." in ask(port, f"/events?group={group}").body
    ask(port, f"/api/groups/{group}/verdict", {"verdict": None})
    assert [each["id"] for each in service.verdicts.given()] == [other]


def record(service, video):
    """Save two incidents that overlap, and return their paths in the interface."""
    first, second = (each | {"type": "new"} for each in store_history(service.store, 2))
    with closing(service.media.camera("yard", True, True, 0)) as camera:
        play(camera, video, {0: first, 20: second})
    return [f"/api/events/{each['id']}" for each in (first, second)]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {}),
        ("a.mp4", {"pixel_format": "yuv444p"}),
        ("a.mp4", {"codec": "libx265", "options": {"preset": "ultrafast", "x265-params": "log-level=none"}}),
        ("a.avi", {"codec": "mjpeg", "pixel_format": "yuvj422p"}),
        ("a.avi", {"codec": "rawvideo", "pixel_format": "yuyv422"}),
    ],
)
def test_any_camera_s_clip_comes_as_ordinary_h264_to_all_who_share_it(service, port, tmp_path, name, options):
    first, second = record(service, film(tmp_path / name, 40, **options))
    clip = ask(port, f"{second}/clip.mp4").body
    with av.open(io.BytesIO(clip)) as container:
        video = container.streams.video[0]
        assert (video.codec_context.name, video.codec_context.pix_fmt) == ("h264", "yuv420p")
        assert np.diff([frame.time for frame in container.decode(video)]) == pytest.approx([0.1] * 39)
    assert len(saved(tmp_path / "media", "*.web.*")) == (bool(options) and options.get("codec") != "rawvideo")
    for wanted, part in {
        "0-0": clip[:1],
        "100-199": clip[100:200],
        "100-": clip[100:],
        "-9": clip[-9:],
    }.items():
        reply = ask(port, f"{first}/clip.mp4", Range=f"bytes={wanted}")
        assert (reply.status, reply.body) == (206, part)
    assert ask(port, f"{first}/clip.mp4", Range=f"bytes={len(clip)}-").status == 416
    assert service.media.failures == 0


def test_files_are_found_after_a_restart_and_hidden_unless_the_camera_is_armed(service, tmp_path):
    with served(service):
        _, second = record(service, film(tmp_path / "a.mp4", 40))
    restarted = Running(**vars(service) | {"media": Media(tmp_path / "media", 100)})
    with served(restarted) as port:
        for armed, status in (True, 200), (False, 403), (None, 403), (True, 200):
            service.controls["yard"].armed = armed
            assert {ask(port, f"{second}/{name}").status for name in ("picture.jpg", "clip.mp4")} == {status}
            assert (b"picture.jpg" in ask(port, "/events").body) == bool(armed)


def test_a_copy_stays_under_the_quota_and_a_damaged_clip_says_so(service, tmp_path):
    video = film(tmp_path / "a.avi", 40, codec="mjpeg", pixel_format="yuvj420p")
    with served(service) as port:
        first, _ = record(service, video)
        (clip,) = saved(tmp_path / "media", "*.mkv")
        whole = clip.read_bytes()
        clip.write_bytes(whole[:300])
        assert "damaged" in ask(port, f"{first}/clip.mp4").json["error"]
        assert not saved(tmp_path / "media", "*.web.*")
    clip.write_bytes(whole)
    for spare_bytes, status in (100, 500), (500_000, 200):
        clip.with_name(f"oddwatch-20240101T000000Z-{0:016}.jpg").write_bytes(bytes(spare_bytes))
        quota = sum(path.stat().st_size for path in saved(tmp_path / "media"))
        with served(Running(**vars(service) | {"media": Media(tmp_path / "media", quota / 1e6)})) as port:
            assert ask(port, f"{first}/clip.mp4").status == status
        assert clip.exists() and sum(path.stat().st_size for path in saved(tmp_path / "media")) <= quota


def test_what_came_in_at_an_edge_is_shown_once_it_is_in_view(service, port):
    entering, inside = (each | {"type": "new"} for each in store_history(service.store, 2))
    frames = [Frame(np.full((100, 200), shade, np.uint8), float(shade)) for shade in (40, 80, 120, 160, 200)]
    with closing(service.media.camera("yard", True)) as camera:
        camera.quiet(frames[0])
        camera.event(inside | {"box": [50, 40, 90, 60]}, frames[1])
        # It keeps to the bottom edge, and leaves the left one in the second update.
        for kind, left, frame in zip(["new", *["update"] * 3], (0, 5, 60, 120), frames[1:], strict=True):
            camera.event(entering | {"type": kind, "box": [left, 70, left + 40, 100]}, frame)
            camera.event(inside | {"type": "update", "box": [60, 40, 99, 60]}, frame)

    def shade_and_box(message, name):
        rgb = np.array(Image.open(io.BytesIO(ask(port, f"/api/events/{message['id']}/{name}.jpg").body)), int)
        return rgb[5, 5, 0], np.flatnonzero((rgb[..., 0] - rgb[..., 1] > 60).any(axis=0))[0]

    assert shade_and_box(entering, "picture") == pytest.approx((160, 58), abs=3)
    assert shade_and_box(entering, "usual") == pytest.approx((40, 58), abs=3)
    assert shade_and_box(inside, "picture") == pytest.approx((80, 48), abs=3)
    assert f"{entering['id']}/picture.jpg?clear" in ask(port, "/events").body.decode()


def test_viewers_who_read_nothing_hold_no_thread(service, port, tmp_path, monkeypatch):
    first, _ = record(service, film(tmp_path / "a.mp4", 40))
    with saved(tmp_path / "media", "*.mp4")[0].open("ab") as clip:
        clip.truncate(60_000_000)
    monkeypatch.setattr(incident_media, "is_playable", lambda _: True)
    request = f"GET {first}/clip.mp4 HTTP/1.1\r\nAuthorization: Bearer {PASSWORD}\r\nRange: bytes=1-\r\n\r\n"
    viewers = [socket.create_connection(("127.0.0.1", port), 30) for _ in range(THREADS + 4)]
    for viewer in viewers:
        viewer.sendall(request.encode())
        assert viewer.recv(12) == b"HTTP/1.1 206"
    assert ask(port, "/api/events").status == 200
    for viewer in viewers:
        viewer.close()


def test_the_usual_picture_is_from_before_the_start_however_long_ago_that_was():
    pictures = QuietPictures()
    for time_s in range(0, 2500, 2):
        if pictures.is_due(time_s):
            pictures.add(Frame(np.full((16, 16), time_s // 10, np.uint8), time_s))
    assert len(pictures._pictures) == MOST_PICTURES
    for age_s in 9, 60, 300, 1200:
        taken_s = 10 * Image.open(io.BytesIO(pictures.before(2500 - age_s))).getpixel((8, 8))[0]
        assert age_s <= 2500 - taken_s <= 2.5 * age_s
    pictures.clear()
    assert pictures.before(2500) is None


def test_a_stream_that_begins_with_the_thing_in_view_has_no_usual_picture():
    quiet = QuietPictures()
    quiet.add(Frame(np.zeros((36, 64), np.uint8), 0.1))
    assert quiet.before(0.5) is None and quiet.before(2.0)
