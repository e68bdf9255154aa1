"""The web page of a real `run`: how soon it shows an event, how fast it answers, and what it costs."""

import json
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from datetime import date
from http.client import HTTPResponse
from pathlib import Path

import numpy as np

from oddwatch.device.demo.scenes import ordinary_clips, staged_clip
from oddwatch.device.frames.encode import write_video
from oddwatch.device.messages import to_json
from oddwatch.device.store.file import StoredVerdict
from oddwatch.device.store.incidents import MAX_INCIDENTS
from oddwatch.device.store.verdicts import MAX_VERDICTS
from oddwatch.edge.examples import Trace
from oddwatch.edge.training.camera import train
from oddwatch.export import save
from tests.benchmarks.soak import FPS, SIZE, usage
from tests.benchmarks.timing import Row
from tests.browser import chromium
from tests.device.pages import PASSWORD, ask, store_history, write_web_site
from tests.device.sites import as_process, open_store, write_site
from tests.servers import Mediamtx, RtspCamera, free_port, is_open, wait_for

VIEWERS, VIEWER_BYTES_A_SECOND = 10, 20_000
_LOOP_S = staged_clip().seconds
_ROUNDS = 10
_NOTE_PARTS = """() => {
    window.shown = {};
    const note = () => document.querySelectorAll("[data-incidents]").forEach((each) =>
        each.dataset.incidents.split(" ").forEach((id) => (shown[id] ??= Date.now() / 1000)));
    new MutationObserver(note).observe(document.body, {childList: true, subtree: true});
}"""


def fill_store(folder):
    """Return the messages. The camera that is away has the verdicts, so that the other stays as it is."""
    trace = Trace(np.full((3, 8), 0.25, np.float32), np.zeros((2, 3), np.float32)).to_bytes()
    with open_store(folder) as store:
        messages = store_history(store, MAX_INCIDENTS)
        oldest = [each for each in messages[100:] if each["camera"] == "gate"][:MAX_VERDICTS]
        for number, each in enumerate(oldest, 1):
            store.add(StoredVerdict(number, each["id"], "gate", "harmless", to_json(each), trace))
        assert store.flush()
    return messages


def addresses(messages):
    """The pages without a filter, and the searches."""
    old = messages[200]
    filters = [
        *("kind=action", "camera=shed", "verdict=real", "verdict=harmless", "verdict=none"),
        *(f"group={old['group']}", "camera=yard&kind=action&verdict=none"),
    ]
    searches = [f"{path}?{query}" for path in ("/events", "/api/events") for query in filters]
    searches += [f"/events?day={date.fromtimestamp(old['start_time'])}", "/events?before=300"]
    searches += [f"/api/events?until={old['start_time']}", "/api/events?limit=500"]
    pages = "cameras", "cameras/yard", "events", "normal/yard", "normal/gate", "api/cameras", "api/events"
    return [f"/{page}" for page in pages], searches


def reply_ms(port, path):
    started_s = time.perf_counter()
    assert ask(port, path).status == 200, path
    return 1000 * (time.perf_counter() - started_s)


def reply_row(what, port, paths):
    times = {path: [reply_ms(port, path) for _ in range(_ROUNDS)] for path in paths}
    worst = max(times, key=lambda path: max(times[path]))
    slowest_ms = max(times[worst])
    measured = f"{slowest_ms:.0f} ms, for `{worst}` (its median {np.median(times[worst]):.0f} ms)"
    return Row(f"With {MAX_INCIDENTS:,} incidents, {what}", "200 ms", measured, slowest_ms <= 200)


def delay_row(port, printed):
    with chromium() as browser, browser.new_page() as page:
        page.goto(f"http://127.0.0.1:{port}/events")
        page.fill("#password", PASSWORD)
        page.press("#password", "Enter")
        page.wait_for_selector("#cards")
        page.evaluate(_NOTE_PARTS)
        from_s = time.time()
        time.sleep(1.5 * _LOOP_S)
        until_s = time.time()
        time.sleep(2)
        shown = page.evaluate("shown")
    events = map(json.loads, printed.read_text().splitlines())
    news = [each for each in events if each["type"] == "new" and from_s < each["time"] < until_s]
    delay_s = max(shown.get(each["id"], np.inf) - each["time"] for each in news)
    measured = f"{delay_s:.2f} s, the slowest of {len(news)}"
    return Row("From the deciding frame to an open page", "1 s", measured, delay_s <= 1)


def view_slowly(port, path, done):
    """Return how many bytes were read."""
    count = 0
    while True:
        with socket.socket() as viewer:
            viewer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
            viewer.connect(("127.0.0.1", port))
            viewer.sendall(f"GET {path} HTTP/1.0\r\nAuthorization: Bearer {PASSWORD}\r\n\r\n".encode())
            with HTTPResponse(viewer) as reply:
                reply.begin()
                assert reply.status == 200, path
                while chunk := reply.read(VIEWER_BYTES_A_SECOND // 10):
                    count += len(chunk)
                    if done.wait(0.1):
                        return count


def stats(port):
    return next(each["stats"] for each in ask(port, "/api/cameras").json if each["camera"] == "yard")


def viewers_row(port):
    ended = next(each for each in ask(port, "/api/events?camera=yard").json[1:] if each["type"] == "end")
    paths = ["/api/cameras/yard/picture.jpg", "/api/cards", f"/api/events/{ended['id']}/clip.mp4"]
    done, before = threading.Event(), stats(port)
    with ThreadPoolExecutor(VIEWERS) as pool:
        viewers = [pool.submit(view_slowly, port, paths[n % 3], done) for n in range(VIEWERS)]
        time.sleep(_LOOP_S)
        after = stats(port)
        done.set()
    assert all(viewer.result() for viewer in viewers)
    frames, dropped = (after[key] - before[key] for key in ("frames", "dropped_frames"))
    what, is_whole = f"Frames dropped with {VIEWERS} slow viewers", frames > 0.9 * FPS * _LOOP_S
    return Row(what, "0", f"{dropped} of {frames + dropped}", dropped == 0 and is_whole)


def cost_rows(with_page, without):
    before = np.array([usage(with_page.pid), usage(without.pid)])
    time.sleep(_LOOP_S)
    after = np.array([usage(with_page.pid), usage(without.pid)])
    (share, plain_share), (memory_mb, plain_mb) = (after - before)[:, 0] / _LOOP_S, after[:, 1]
    measured = f"{share - plain_share:.1%} ({share:.1%} against {plain_share:.1%})"
    yield Row("An unwatched page: processor", "1% of a core", measured, share - plain_share < 0.01)
    measured = f"{memory_mb - plain_mb:.0f} MB ({memory_mb:.0f} MB against {plain_mb:.0f} MB)"
    yield Row("An unwatched page: memory", "30 MB", measured, memory_mb - plain_mb < 30)


def run():
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder, port = Path(name), free_port()
        save(train(ordinary_clips()).bundle, folder / "street.npz")
        pictures = replace(staged_clip(), size=SIZE, fps=FPS).pictures()
        write_video(folder / "street.mp4", pictures, FPS, options={"bf": "0"})
        messages = fill_store(folder / "page/state")
        shutil.copytree(folder / "page", folder / "plain")
        server = Mediamtx(folder / "server")
        stack.callback(server.stop)
        server.start()
        stack.enter_context(RtspCamera(folder / "street.mp4", server.url))
        yard = {"model": folder / "street.npz", "source": server.url, "online": False}
        cameras, printed = {"yard": yard, "gate": yard | {"source": f"{server.url}-away"}}, folder / "printed"
        site, output = write_web_site(folder / "page", cameras, port), stack.enter_context(printed.open("w"))
        quiet = {"stderr": subprocess.DEVNULL}
        with_page = stack.enter_context(as_process(site, stdout=output, **quiet))
        site = write_site(folder / "plain", cameras)
        without = stack.enter_context(as_process(site, stdout=subprocess.DEVNULL, **quiet))
        wait_for(lambda: is_open(port) and stats(port)["health"] == "ok", 300)

        yield delay_row(port, printed)
        pages, searches = addresses(messages)
        yield reply_row("the slowest page", port, pages)
        yield reply_row("the slowest filter", port, searches)
        yield viewers_row(port)
        yield from cost_rows(with_page, without)
