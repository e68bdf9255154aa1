import json
import os
import re
import subprocess
import sys
from urllib.request import ProxyHandler, Request, build_opener

from oddwatch.device.cli import main
from oddwatch.device.demo.scenes import ODDITIES
from tests.device.sites import running_demo
from tests.servers import wait_for


def assert_each_oddity_is_one_event(output):
    reports = re.findall(r"([\d.]+) s  (new|end) ", output)
    assert [kind for _, kind in reports] == ["new", "end"] * len(ODDITIES)
    for (time_s, _), (_, actor) in zip(reports[::2], ODDITIES, strict=True):
        assert actor.start_s <= float(time_s) <= actor.end_s


def test_the_demos_events_reach_a_subscriber(tmp_path):
    command = [sys.executable, "-m", "oddwatch.device.cli", "demo"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    assert "received from the embedded broker at mqtt://127.0.0.1:" in done.stdout
    assert_each_oddity_is_one_event(done.stdout)
    assert not any(tmp_path.iterdir())


def test_the_demo_runs_without_its_extra(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "amqtt", None)
    assert main(["demo"]) == 0
    output = capsys.readouterr().out
    assert "`demo` extra" in output
    assert_each_oddity_is_one_event(output)


def test_the_web_demo_has_events_to_mark_and_leaves_nothing_behind(tmp_path):
    def ask(path, body=None):
        headers = {"Authorization": f"Bearer {password}", "Content-Type": "application/json"}
        request = Request(f"{url}api/{path}", body and json.dumps(body).encode(), headers)
        with build_opener(ProxyHandler({})).open(request) as reply:
            return json.load(reply)

    folders = dict.fromkeys(["TMPDIR", "XDG_STATE_HOME"], str(tmp_path))
    with running_demo(cwd=tmp_path, env=os.environ | folders) as (process, url, password):
        event = wait_for(lambda: ask("events"))[-1]
        assert (event["camera"], event["zones"]) == ("street", ["pavement"])
        assert ask(f"events/{event['id']}/verdict", {"verdict": "harmless"})["verdict"] == "harmless"
        assert [camera["label"] for camera in ask("overview")] == ["Watching", "Learning"]
    assert process.returncode == 0 and not any(tmp_path.iterdir())
