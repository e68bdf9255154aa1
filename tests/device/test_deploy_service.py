import json
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace

from oddwatch.device.cli import main
from oddwatch.edge.training.camera import train
from oddwatch.export import save
from tests.servers import RtspCamera, Subscriber, wait_for
from tests.staging import usual


@contextmanager
def service(site, broker):
    """Yields a subscriber, once the camera is being watched."""
    command = [sys.executable, "-m", "oddwatch.device.cli", "run", "--config", site]
    with Subscriber(broker.port) as subscriber, subprocess.Popen(command) as process:
        try:
            wait_for(lambda: "ok" in subscriber.payloads("health"))
            yield subscriber
            process.terminate()
            assert process.wait(30) == 0
        finally:
            process.kill()


def test_a_running_camera_takes_a_model_and_keeps_it(
    oddwatch, tmp_path, mosquitto, mediamtx, street_model, street_bundle, street_clip, capsys
):
    new = replace(street_bundle, false_alarms_per_day=1.0)
    save(new, tmp_path / "new.onnx")
    save(train([usual(40, scenery=1)]).bundle, tmp_path / "other.npz")
    trusted = oddwatch("keygen", "-o", "key").splitlines()[-1]
    site = tmp_path / "site.toml"
    site.write_text(
        f'device = "pi"\nstate = "state"\n{trusted}\n[mqtt]\nurl = "{mosquitto.url}"\n'
        f'[cameras.yard]\nmodel = "{street_model}"\nsource = "{mediamtx.url}"\n'
    )
    with RtspCamera(street_clip, mediamtx.url):
        with service(site, mosquitto) as subscriber:
            options = "--device=pi", "--camera=yard", "--mqtt", mosquitto.url, "--key=key"
            assert main(["deploy", "other.npz", *options]) == 1
            refusal = f"pi: refused, and runs model {street_bundle.hash[:8]}: the model is of another view"
            assert capsys.readouterr().out.startswith(refusal)
            said = oddwatch("deploy", "new.onnx", *options)
            assert said == f"pi: deployed model {new.hash[:8]}.\n"
            wait_for(lambda: new.hash[:8] in [event["model"] for event in subscriber.events()])
        with service(site, mosquitto) as subscriber:
            fresh = [m for m in subscriber.messages if m.topic.endswith("/stats") and not m.retain]
            assert {json.loads(message.payload)["model"] for message in fresh} == {new.hash[:8]}
