"""An MQTT broker and a subscriber inside this process, on loopback. Needs the `demo` extra."""

import asyncio
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from queue import SimpleQueue

from amqtt.broker import Broker
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

HOST = "127.0.0.1"
TIMEOUT_S = 20.0


@contextmanager
def embedded_broker() -> Iterator[int]:
    """Run amqtt on a free port, and yield the port."""
    with socket.create_server((HOST, 0)) as probe:
        port: int = probe.getsockname()[1]
    config = {
        "listeners": {"default": {"type": "tcp", "bind": f"{HOST}:{port}"}},
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
    }
    # amqtt reports its expected refusal of MQTT 5 as an error.
    for name in ("amqtt", "transitions"):
        logging.getLogger(name).setLevel(logging.CRITICAL)

    async def start() -> Broker:
        broker = Broker(config)  # It binds to the loop that is running as it is made.
        await broker.start()
        return broker

    loop = asyncio.new_event_loop()
    broker = loop.run_until_complete(start())
    thread = threading.Thread(target=loop.run_forever, name="demo broker", daemon=True)
    thread.start()
    try:
        yield port
    finally:
        asyncio.run_coroutine_threadsafe(broker.shutdown(), loop).result(TIMEOUT_S)
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@contextmanager
def subscription(port: int, topic: str) -> Iterator[SimpleQueue[MQTTMessage]]:
    """Yield the queue that receives `topic`, once the broker has confirmed the subscription."""
    inbox: SimpleQueue[MQTTMessage] = SimpleQueue()
    subscribed = threading.Event()
    client = Client(CallbackAPIVersion.VERSION2)
    client.on_subscribe = lambda *_: subscribed.set()
    client.on_message = lambda _client, _data, message: inbox.put(message)
    client.connect(HOST, port)
    client.subscribe(topic, qos=1)
    client.loop_start()
    try:
        if not subscribed.wait(TIMEOUT_S):
            raise TimeoutError("the embedded broker did not confirm the subscription")
        yield inbox
    finally:
        client.disconnect()
        client.loop_stop()
