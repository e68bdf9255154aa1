"""`oddwatch demo`: draw, train, detect, publish."""

import json
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from oddwatch.device.batch.scan import scan, whole_clips
from oddwatch.device.demo.scenes import ODDITIES, ordinary_clips, staged_clip
from oddwatch.device.frames.encode import write_video
from oddwatch.device.frames.footage import find_clips
from oddwatch.device.messages import Message, Messages, to_json
from oddwatch.device.store.database import Store
from oddwatch.device.store.outbox import Outbox
from oddwatch.edge import Settings
from oddwatch.edge.training.camera import train
from oddwatch.export import load, save

_DEVICE, _CAMERA = "demo", "street"


def show(progress: Callable[[str, int, int], None]) -> None:
    """Run the demo, telling its story on stdout."""
    with (
        TemporaryDirectory(prefix="oddwatch-demo-") as folder,
        _broker_relay(Path(folder)) if find_spec("amqtt") else nullcontext(_no_relay) as relay,
    ):
        events = relay(_detect(Path(folder), progress))
    for event in events:
        print(
            f"  {event['time']:4.1f} s  {event['type']:<6}  top score {event['top_score']:5.1f}  "
            f"box {event['box']}  {event['reason']}".rstrip()
        )
    if events:
        print(f"\nThe last message in full:\n{to_json(events[-1])}")
    print("\nNext, with your own camera:  oddwatch train RECORDINGS -o yard.npz")


def _detect(folder: Path, progress: Callable[[str, int, int], None]) -> list[Message]:
    model, video = folder / "street.npz", folder / "staged.mp4"
    print("Learning from a drawn street where people walk by. The first run also compiles the kernels.")
    save(train(ordinary_clips(), progress=progress).bundle, model)

    print("\nPlaying a new clip, with other walkers and:")
    for description, actor in ODDITIES:
        print(f"  {actor.start_s:4.1f} to {actor.end_s:4.1f} s  {description}")
    progress("Playing", 0, 1)
    street = staged_clip()
    write_video(video, street.pictures(), street.fps)
    bundle = load(model)
    (scanned,) = whole_clips(scan(bundle, find_clips([video]), Settings()))

    numbering = Messages(bundle.hash, device=_DEVICE, camera=_CAMERA)
    return [message for message in scanned.messages(numbering) if message["type"] != "health"]


@contextmanager
def _broker_relay(folder: Path) -> Iterator[Callable[[list[Message]], list[Message]]]:
    """Yield a function that publishes events as `run` does, and returns what a subscriber received."""
    from oddwatch.device.delivery.mqtt import Publisher, parse_broker
    from oddwatch.device.demo.broker import HOST, TIMEOUT_S, embedded_broker, subscription

    def relay(events: list[Message]) -> list[Message]:
        connecting.result()
        for event in events:
            outbox.put(topic, to_json(event))
        received = [json.loads(inbox.get(timeout=TIMEOUT_S).payload) for _ in events]
        print(f"\nEvents, as received from the embedded broker at {broker} on {topic}:")
        return received

    topic = f"oddwatch/{_DEVICE}/{_CAMERA}/events"
    with embedded_broker() as port, subscription(port, topic) as inbox, ThreadPoolExecutor(1) as pool:
        outbox = Outbox(Store(folder / "outbox.db"))
        broker = parse_broker(f"mqtt://{HOST}:{port}")
        publisher = Publisher(broker, f"oddwatch/{_DEVICE}/status", outbox)
        # Falling back from MQTT 5 takes a second with amqtt, so connect while the demo trains.
        connecting = pool.submit(publisher.start)
        try:
            yield relay
        finally:
            connecting.result()
            publisher.close(give_up=lambda: not publisher.connected)
            outbox.store.close()


def _no_relay(events: list[Message]) -> list[Message]:
    print("\nEvents (with the `demo` extra installed, they pass through an MQTT broker):")
    return events
