"""Numbered messages through random kills of the sender and the broker, and the delay that storing adds."""

import json
import random
import secrets
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from oddwatch.device.delivery.mqtt import Publisher, parse_broker
from oddwatch.device.delivery.outbox import Outbox
from tests.benchmarks.timing import Row
from tests.servers import Mosquitto, Subscriber, wait_for

STATUS, EVENTS = "oddwatch/pi/status", "oddwatch/pi/yard/events"


class Outcome(NamedTuple):
    kills: int
    lost: int
    out_of_order: int
    repeats: int
    unrecognisable: int
    """Messages that share an epoch and seq with a different one."""


def send(url, path, total):
    """The process that gets killed. It numbers messages as a camera does, and carries on where it was."""
    with Outbox(path) as outbox:
        publisher = Publisher(parse_broker(url), STATUS, outbox)
        publisher.start(must_connect=False)
        epoch, done = json.loads(outbox.recall("count") or json.dumps([secrets.token_hex(4), 0]))
        for seq in range(done + 1, total + 1):
            message = {"epoch": epoch, "seq": seq, "filler": secrets.token_hex(200)}
            outbox.put(EVENTS, json.dumps(message), remember={"count": json.dumps([epoch, seq])})
            print(seq, flush=True)
            time.sleep(0.002)
        publisher.close(lambda: False)


def survive(folder, total, kills, seed=0):
    """Kill the sender, the broker or both, each time just after a randomly chosen message was stored."""
    rng = random.Random(seed)
    broker = Mosquitto(folder / "broker", persistence=True).start()
    command = [sys.executable, "-m", __spec__.name, broker.url, folder / "outbox.db", str(total)]

    def launch():
        root = Path(__file__).parents[2]
        return subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)

    sender, done = None, 0
    try:
        with Subscriber(broker.port, session="counter") as subscriber:
            subscriber.publish("oddwatch/saved", "1", retain=True)  # A change makes it save the session.
            wait_for((broker.folder / "mosquitto.db").exists)
            sender = launch()
            for mark in sorted(rng.sample(range(1, total * 9 // 10), kills)):
                next((line for line in sender.stdout if int(line) >= mark), None)
                time.sleep(rng.uniform(0, 0.005))
                victims = [["sender"], ["broker"], ["sender", "broker"]][done % 3]
                done += sender.poll() is None
                if "broker" in victims:
                    broker.stop()
                if "sender" in victims:
                    sender.kill()
                    sender.communicate()
                    sender = launch()
                if "broker" in victims:
                    time.sleep(rng.uniform(0, 0.2))
                    broker.start()
            sender.communicate(timeout=120)
            assert sender.returncode == 0
            wait_for(lambda: any(f'"seq": {total},' in text for text in subscriber.payloads("events")))
    finally:
        if sender is not None:
            sender.kill()
        broker.stop()
    events, first = subscriber.events(), {}
    clashes = sum(first.setdefault((event["epoch"], event["seq"]), event) != event for event in events)
    order = [seq for _, seq in first]
    late = sum(after <= before for before, after in pairwise(order))
    return Outcome(done, total - len(set(order)), late, len(events) - len(first), clashes)


def delays_ms(folder, count=500):
    """From the call to `put` to a local subscriber, sorted."""
    broker = Mosquitto(folder / "quick").start()
    try:
        with Outbox(folder / "quick.db") as outbox, Subscriber(broker.port) as subscriber:
            publisher = Publisher(parse_broker(broker.url), STATUS, outbox)
            publisher.start()
            for seq in range(count):
                time.sleep(0.01)
                outbox.put(EVENTS, f"{time.monotonic():<450}", remember={"count": str(seq)})
            publisher.close(lambda: False)
            wait_for(lambda: len(subscriber.received("events")) == count)
    finally:
        broker.stop()
    return sorted(1000 * (m.timestamp - float(m.payload)) for m in subscriber.received("events"))


def run():
    with tempfile.TemporaryDirectory() as folder:
        outcome = survive(Path(folder), 10_000, 50)
        delays = delays_ms(Path(folder))
    yield Row("Kills during 10,000 messages", "50", str(outcome.kills), outcome.kills == 50)
    yield Row("Lost", "0", str(outcome.lost), not outcome.lost)
    yield Row("Out of order", "0", str(outcome.out_of_order), not outcome.out_of_order)
    repeats = f"{outcome.unrecognisable} of {outcome.repeats}"
    yield Row("Repeats that `epoch` and `seq` do not reveal", "0", repeats, not outcome.unrecognisable)
    median, worst = delays[len(delays) // 2], delays[len(delays) * 99 // 100]
    measured = f"{worst:.1f} ms (median {median:.1f})"
    yield Row("From `put` to a local subscriber, 99th percentile", "20 ms", measured, worst <= 20)


if __name__ == "__main__":
    send(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
