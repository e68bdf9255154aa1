"""Whole `run` processes through random kills, and the delay that storing adds."""

import random
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from oddwatch.device.delivery.mqtt import Publisher, parse_broker
from oddwatch.device.demo.scenes import ordinary_clips
from oddwatch.device.demo.street import Street, cyclist, westward
from oddwatch.device.frames.encode import write_video
from oddwatch.device.store.file import Incident, Setting
from oddwatch.device.store.outbox import Outbox
from oddwatch.edge.training.camera import train
from oddwatch.export import save
from tests.benchmarks.timing import Row
from tests.device.sites import HastyCamera, as_process, open_store, write_site
from tests.servers import Mediamtx, Mosquitto, Subscriber, wait_for

STATUS, EVENTS = "oddwatch/pi/status", "oddwatch/pi/yard/events"
CAMERAS = "yard", "gate", "shed"


class Outcome(NamedTuple):
    kills: int
    messages: int
    incidents: int
    lost: int
    out_of_order: int
    repeats: int
    unrecognisable: int
    """Messages that share an epoch and seq with a different one."""
    not_ended_once: int


def survive(folder, model, kills, seed=0):
    """Kill `run` during or between incidents. Every third time the broker dies first, so that events wait."""
    rng, done = random.Random(seed), 0
    street = Street(8, (cyclist(westward(margin=18), start_s=2),))
    write_video(folder / "odd.mp4", street.pictures(), 10, keyframe_interval_s=1, options={"bf": "0"})
    with ExitStack() as stack:
        broker, server = Mosquitto(folder / "broker", persistence=True), Mediamtx(folder / "rtsp")
        for each in broker, server:
            stack.callback(each.stop)
            each.start()
        stack.enter_context(HastyCamera(folder / "odd.mp4", server.url))
        subscriber = stack.enter_context(Subscriber(broker.port, session="counter"))
        subscriber.publish("oddwatch/saved", "1", retain=True)  # A change makes it save the session.
        wait_for((broker.folder / "mosquitto.db").exists)
        site = write_site(
            folder, {name: {"model": model, "source": server.url} for name in CAMERAS}, broker.url
        )

        def await_incident():
            since = time.time()
            wait_for(lambda: any(e["type"] == "new" and e["time"] > since for e in subscriber.events()))

        for index in range(kills):
            with as_process(site, stderr=subprocess.DEVNULL) as process:
                await_incident()
                if index % 3 == 1:
                    broker.stop()
                time.sleep(rng.uniform(0, 2 if index % 3 else 0.02))
                done += process.poll() is None
            if index % 3 == 1:
                broker.start()
        with as_process(site, stderr=subprocess.DEVNULL) as process:
            await_incident()
            process.terminate()
            assert process.wait(30) == 0
        subscriber.publish("oddwatch/last", "1")
        wait_for(lambda: subscriber.payloads("last"))
    with open_store(folder / "state") as store:
        counts = {camera: store.get(f"{camera}/count") for camera in CAMERAS}
        stored = {incident.id for page in store.history() for incident in page}
    return _judge(subscriber.events(), counts, stored, done)


def _judge(events, counts, stored, kills):
    first, lost, late = {}, 0, 0
    clashes = sum(first.setdefault((e["camera"], e["epoch"], e["seq"]), e) != e for e in events)
    for camera, (epoch, last) in counts.items():
        order = [key[1:] for key in first if key[0] == camera]
        lost += len({(epoch, seq) for seq in range(1, last + 1)} ^ set(order))
        late += sum(after <= before for before, after in pairwise(order))
    seen = Counter((event["id"], event["type"]) for event in first.values())
    incidents = stored | {event["id"] for event in events}
    wrong = sum((seen[each, "new"], seen[each, "end"]) != (1, 1) for each in incidents)
    return Outcome(kills, len(first), len(incidents), lost, late, len(events) - len(first), clashes, wrong)


def delays_ms(folder, count=500):
    """From the call to `put` to a local subscriber, sorted."""
    broker = Mosquitto(folder / "quick-broker").start()
    try:
        with open_store(folder / "quick") as store, Subscriber(broker.port) as subscriber:
            outbox = Outbox(store)
            publisher = Publisher(parse_broker(broker.url), STATUS, outbox)
            publisher.start()
            for seq in range(count):
                time.sleep(0.01)
                text = f"{time.monotonic():<450}"
                outbox.put(
                    EVENTS, text, [Setting("count", str(seq)), Incident(seq, "id", "yard", False, text)]
                )
            publisher.close(lambda: False)
            wait_for(lambda: len(subscriber.received("events")) == count)
    finally:
        broker.stop()
    return sorted(1000 * (m.timestamp - float(m.payload)) for m in subscriber.received("events"))


def run():
    with tempfile.TemporaryDirectory() as folder:
        save(train(ordinary_clips()).bundle, model := Path(folder, "street.npz"))
        outcome = survive(Path(folder), model, 50)
        delays = delays_ms(Path(folder))
    yield Row(
        f"Kills of `run` during {outcome.messages} messages", "50", str(outcome.kills), outcome.kills == 50
    )
    yield Row("Lost", "0", str(outcome.lost), not outcome.lost)
    yield Row("Out of order", "0", str(outcome.out_of_order), not outcome.out_of_order)
    repeats = f"{outcome.unrecognisable} of {outcome.repeats}"
    yield Row("Repeats that `epoch` and `seq` do not reveal", "0", repeats, not outcome.unrecognisable)
    wrong = f"{outcome.not_ended_once} of {outcome.incidents}"
    yield Row("Incidents that did not end exactly once", "0", wrong, not outcome.not_ended_once)
    median, worst = delays[len(delays) // 2], delays[len(delays) * 99 // 100]
    measured = f"{worst:.1f} ms (median {median:.1f})"
    yield Row("From `put` to a local subscriber, 99th percentile", "20 ms", measured, worst <= 20)
