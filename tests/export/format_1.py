"""A format 1 bundle with every part, spelt out. Released files look like this, so it may never be edited."""

import hashlib
import json

import numpy as np

ARRAYS = {
    "view/watched": ("u1", (12, 16)),
    "motion/H": ("f4", (1, 64, 64)),
    "motion/Q": ("f4", (1, 64, 1)),
    "motion/tau": ("f8", (1,)),
    "motion/habits/speed": ("f4", (12, 16)),
    "motion/habits/against": ("f4", (12, 16, 8)),
    "motion/habits/astray": ("f4", (12, 16)),
    "motion/habits/seconds": ("f4", (12, 16, 48)),
    "motion/alarm/peaks": ("f4", (2,)),
    "change/patterns": ("i1", (5, 7, 1, 64)),
    "change/visits": ("f4", (5, 7, 3)),
    "change/alarm/peaks": ("f4", (2,)),
    "outlook/edges": ("f4", (22, 30)),
    "tracks/centre": ("f4", (3,)),
    "tracks/scale": ("f4", (3,)),
    "tracks/nodes": ("f4", (4, 3)),
    "tracks/beta": ("f4", (4,)),
    "tracks/scaling/centre": ("f8", (33,)),
    "tracks/scaling/mixing": ("f8", (33, 5)),
    "tracks/isomap/landmarks": ("f8", (6, 5)),
    "tracks/isomap/geodesics": ("f8", (6, 6)),
    "tracks/isomap/projection": ("f8", (6, 2)),
    "tracks/isomap/origin": ("f8", (2,)),
    "tracks/alarm/peaks": ("f4", (2,)),
    "actions/centre": ("f4", (480,)),
    "actions/Omega": ("f4", (480, 1)),
    "actions/gallery": ("f4", (2, 1)),
    "actions/labels": ("i4", (2,)),
    "actions/prototypes": ("f4", (2, 480)),
    "actions/variation": ("f4", (480, 1)),
}
PARTS = {
    "view": {"width": 64, "height": 48, "rate_hz": 10.0, "watched": "view/watched"},
    "motion": {
        "combinations": {
            "H": "motion/H",
            "Q": "motion/Q",
            "tau": "motion/tau",
            "threshold": 1.0,
            "mu": 0.5,
            "max_weight": 0.5,
            "reach": 1.0,
            "memory": 4.0,
        },
        "habits": {
            "speed": "motion/habits/speed",
            "against": "motion/habits/against",
            "astray": "motion/habits/astray",
            "seconds": "motion/habits/seconds",
        },
        "alarm": {"level": 1.0, "peaks": "motion/alarm/peaks", "seconds": 60.0},
    },
    "change": {
        "patterns": "change/patterns",
        "visits": "change/visits",
        "seconds": 60.0,
        "alarm": {"level": 1.0, "peaks": "change/alarm/peaks", "seconds": 60.0},
    },
    "outlook": {
        "edges": "outlook/edges",
        "contrast": 5.0,
        "brightness": [40.0, 200.0],
        "blank": [0.0, 9.0],
        "repeat_s": 0.0,
    },
    "tracks": {
        "elm": {
            "centre": "tracks/centre",
            "scale": "tracks/scale",
            "nodes": "tracks/nodes",
            "beta": "tracks/beta",
            "bias": 1.0,
            "usual": 3,
        },
        "scaling": {"centre": "tracks/scaling/centre", "mixing": "tracks/scaling/mixing"},
        "isomap": {
            "landmarks": "tracks/isomap/landmarks",
            "geodesics": "tracks/isomap/geodesics",
            "projection": "tracks/isomap/projection",
            "origin": "tracks/isomap/origin",
            "neighbours": 2,
        },
        "window_s": 4.0,
        "alarm": {"level": 1.0, "peaks": "tracks/alarm/peaks", "seconds": 60.0},
    },
    "actions": {
        "dictionary": {
            "centre": "actions/centre",
            "Omega": "actions/Omega",
            "gallery": "actions/gallery",
            "labels": "actions/labels",
            "classes": ["walk", "wave"],
            "prototypes": "actions/prototypes",
            "variation": "actions/variation",
            "lift": 1.0,
            "reach": 1.0,
        },
        "descriptor": 1,
    },
    "false_alarms_per_day": 5.0,
}
# Sigmoid nodes occur only in a model of the user's own features.
SIGMOID_ARRAYS = {
    "tracks/centre": ("f4", (3,)),
    "tracks/scale": ("f4", (3,)),
    "tracks/nodes": ("f4", (4, 3)),
    "tracks/beta": ("f4", (4,)),
    "tracks/offsets": ("f4", (4,)),
}
SIGMOID_PARTS = {"tracks": {"elm": PARTS["tracks"]["elm"] | {"usual": 0, "offsets": "tracks/offsets"}}}


def filled(layout=ARRAYS):
    arrays = {}
    for name, (dtype, shape) in layout.items():
        values = np.arange(np.prod(shape)).reshape(shape) % 7 + 1
        arrays[name] = (values / 64 if dtype[0] == "f" else values % 2).astype(dtype)
    if "motion/Q" in arrays:
        arrays["motion/Q"][:], arrays["motion/H"][:], arrays["motion/tau"][:] = 1 / 8, 1 / 64 - np.eye(64), 9
    return arrays


def header(parts, arrays):
    names = sorted(arrays)
    layout = [(name, arrays[name].dtype.str, arrays[name].shape) for name in names]
    content = json.dumps([parts, layout], sort_keys=True).encode() + b"".join(
        arrays[n].tobytes() for n in names
    )
    return {"format": "oddwatch", "version": 1, "hash": hashlib.sha256(content).hexdigest(), "parts": parts}


def write_npz(path, parts, arrays):
    np.savez(path, manifest=np.frombuffer(json.dumps(header(parts, arrays)).encode(), np.uint8), **arrays)


def write_onnx(path, parts, arrays):
    """With no nodes, since a release's graph must not matter to a later one."""
    from onnx import helper, numpy_helper

    tensors = [numpy_helper.from_array(array, name) for name, array in arrays.items()]
    model = helper.make_model(helper.make_graph([], "oddwatch", [], [], tensors))
    helper.set_model_props(model, {"manifest": json.dumps(header(parts, arrays)), "seal": "0" * 64})
    body = model.SerializeToString()[:-64]
    path.write_bytes(body + hashlib.sha256(body).hexdigest().encode())
