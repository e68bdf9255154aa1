"""Print each oddwatch event once, and report gaps. Needs only paho-mqtt.

    python consumer.py HOST [--port 1883] [--name NAME] [--seen seen.db]

The login comes from MQTT_USER and MQTT_PASSWORD. While this is stopped, the broker keeps events for NAME.
"""

import argparse
import json
import os
import sqlite3
import sys
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion


def handle(event: dict[str, Any]) -> None:
    """Your code goes here. If it raises, the program stops, and gets the event again when it next starts."""
    print(json.dumps(event), flush=True)


def consume(seen: sqlite3.Connection, message: MQTTMessage) -> None:
    """Handle the message, unless it is a repeat or no event."""
    try:
        event = json.loads(message.payload)
        topic, epoch, seq = message.topic, str(event["epoch"]), int(event["seq"])
    except (ValueError, KeyError, TypeError):
        print(f"not an event: a message on {message.topic!r}", file=sys.stderr)
        return
    query = "SELECT max(seq) FROM seen WHERE topic = ? AND epoch = ?"
    last = seen.execute(query, (topic, epoch)).fetchone()[0] or 0
    known = seen.execute("SELECT 1 FROM seen WHERE topic = ? LIMIT 1", (topic,)).fetchone()
    with seen:
        # Every number is kept, since a message that the broker refused at first comes late.
        if not seen.execute("INSERT OR IGNORE INTO seen VALUES (?, ?, ?)", (topic, epoch, seq)).rowcount:
            return
        if known and seq > last + 1:
            print(f"gap: {topic!r} epoch {epoch!r} lacks seq {last + 1} to {seq - 1}", file=sys.stderr)
        handle(event)


def main() -> None:
    parser = argparse.ArgumentParser(description="Print each oddwatch event once, and report gaps.")
    parser.add_argument("host")
    parser.add_argument("--port", type=int, default=1883)
    parser.add_argument("--name", default="oddwatch-consumer", help="of the session; one for each consumer")
    parser.add_argument("--seen", default="seen.db", help="the file that records what was handled")
    options = parser.parse_args()
    seen = sqlite3.connect(options.seen)
    seen.execute("CREATE TABLE IF NOT EXISTS seen (topic, epoch, seq, PRIMARY KEY (topic, epoch, seq))")

    def on_connect(client: Client, _data: object, _flags: object, code: Any, _properties: object) -> None:
        if code.is_failure:
            sys.exit(f"The broker refused the connection: {code}")
        client.subscribe("oddwatch/+/+/events", qos=1)

    client = Client(CallbackAPIVersion.VERSION2, options.name, clean_session=False)
    client.username_pw_set(os.environ.get("MQTT_USER"), os.environ.get("MQTT_PASSWORD"))
    client.reconnect_delay_set(1, 5)
    client.on_connect = on_connect
    client.on_subscribe = lambda _client, _data, _mid, codes, _: print(codes[0], file=sys.stderr)
    # paho acknowledges a message only after this has returned.
    client.on_message = lambda _client, _data, message: consume(seen, message)
    client.connect_async(options.host, options.port)
    client.loop_forever(retry_first_connection=True)


if __name__ == "__main__":
    main()
