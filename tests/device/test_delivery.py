import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.benchmarks.delivery import EVENTS, survive
from tests.servers import Subscriber, wait_for

CONSUMER = Path(__file__).parents[2] / "docs" / "examples" / "consumer.py"


def test_no_message_is_lost_to_kills(tmp_path, street_model):
    outcome = survive(tmp_path, street_model, kills=3)
    assert outcome.kills == 3 and outcome.incidents >= 3
    assert (outcome.lost, outcome.out_of_order, outcome.unrecognisable, outcome.not_ended_once) == (
        0,
        0,
        0,
        0,
    )


def test_the_consumer_survives_its_outage_drops_repeats_and_reports_gaps(mosquitto, tmp_path):
    out, err = tmp_path / "out", tmp_path / "err"

    @contextmanager
    def consuming():
        command = [sys.executable, CONSUMER, "127.0.0.1", "--port", str(mosquitto.port)]
        with out.open("a") as stdout, err.open("w") as stderr:
            process = subprocess.Popen(command, cwd=tmp_path, stdout=stdout, stderr=stderr)
        try:
            wait_for(lambda: "Granted" in err.read_text())
            yield
            camera.publish(EVENTS, "junk")
            wait_for(lambda: "not an event" in err.read_text().partition("Granted")[2])
        finally:
            process.kill()
            process.wait()

    def send(*names):
        for epoch, seq in names:
            camera.publish(EVENTS, json.dumps({"epoch": epoch, "seq": int(seq)}))

    with Subscriber(mosquitto.port) as camera:
        with consuming():
            send("a3", "a4", "a4")
        send("a4", "a5", "a8")
        with consuming():
            send("a6", "a8", "b2")
            wait_for(lambda: '"b"' in out.read_text())
    handled = ["{epoch}{seq}".format(**json.loads(line)) for line in out.read_text().splitlines()]
    assert handled == ["a3", "a4", "a5", "a8", "a6", "b2"]
    gaps = [line.partition(" epoch ")[2] for line in err.read_text().splitlines() if line.startswith("gap")]
    assert gaps == ["'a' lacks seq 6 to 7", "'b' lacks seq 1 to 1"]
