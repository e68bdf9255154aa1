"""`python -m tests.arm.replay FOLDER` trains and scores on this machine, for another to compare with."""

import json
import sys
from dataclasses import asdict, replace
from pathlib import Path

from oddwatch.device.demo.scenes import ordinary_clips
from oddwatch.device.frames.footage import find_clips
from oddwatch.edge import Settings
from oddwatch.edge.training.camera import train
from oddwatch.export import load, save
from tests.eventful import ALERT_ON, with_actions, write_clip
from tests.staging import play, reports


def replay(model, clip, **options):
    """Every frame's score and every report, as JSON would hold them."""
    frames = find_clips([clip])[0].frames()
    results = play(load(model), frames, settings=Settings(alert_on=(ALERT_ON,)), **options)
    events = [asdict(replace(event, trace=None)) for event in reports(results)]
    record = {"scores": [result.score for result in results], "events": events}
    return json.loads(json.dumps(record))


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    bundle = with_actions(train(ordinary_clips()).bundle)
    save(bundle, folder / "street.npz")
    save(bundle, folder / "street.onnx")
    record = replay(folder / "street.npz", write_clip(folder / "street.mp4"))
    (folder / "expected.json").write_text(json.dumps(record))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
