"""What teaching Ped1's van costs in other events. It needs ODDWATCH_DATA."""

import csv
from pathlib import Path
from tempfile import TemporaryDirectory

from tests import data

VAN, FPS = "Test019.mp4", 10
WITH_VEHICLE = {VAN, "Test027.mp4"}
"""Model-labelled from the frames: a van and a utility truck. Bicycles and wheelchairs do not count."""


def teach_van(model):
    """Return the figures of a Ped1 model that is taught the van with `train --more`."""
    with TemporaryDirectory() as folder:
        taught = Path(folder, "taught.npz")
        data.oddwatch("train", data.DATA / "video/ped1/test" / VAN, "--base", model, "--more", "-o", taught)
        before, now = _caught(data.events(model, "ped1")), _caught(events := data.events(taught, "ped1"))
    return {
        "events_of_taught_van": sum(event["clip"] == VAN for event in events),
        "others_caught_before_van": len(before),
        "others_lost_to_van": len(before - now),
    }


def _caught(events):
    """Return the labelled intervals without a vehicle that an event overlaps."""
    with (data.DATA / "video/ped1/labels.csv").open() as file:
        _, *labels = csv.reader(file)
    return {
        (clip, first)
        for clip, first, last in labels
        for event in events
        if event["clip"] == clip and clip not in WITH_VEHICLE
        if round(event["start_time"] * FPS) <= int(last) and int(first) <= round(event["end_time"] * FPS)
    }
