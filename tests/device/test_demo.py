import re
import subprocess
import sys

from oddwatch.device.cli import main
from oddwatch.device.demo.scenes import ODDITIES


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
