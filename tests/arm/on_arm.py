"""Run by `make test-arm`. The file's name keeps it out of the ordinary suite."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from llvmlite import binding

from oddwatch.edge.warm_up import warm_up
from oddwatch.export import load
from oddwatch.export.backends import choose_backend
from oddwatch.kernels import blocks, combinations, dictionary, flow, products
from tests.arm.assembly import assembly_of
from tests.arm.replay import replay
from tests.eventful import KINDS

FROM_X86 = Path(__file__).parents[2] / ".tools/arm/replay"


def test_this_is_a_cortex_a72():
    assert binding.get_host_cpu_name() == "cortex-a72"


@pytest.mark.parametrize(("name", "backend"), [("street.npz", "numba"), ("street.onnx", "onnxruntime")])
def test_a_bundle_trained_on_x86_gives_the_same_events(name, backend):
    expected = json.loads((FROM_X86 / "expected.json").read_text())
    found = replay(FROM_X86 / name, FROM_X86 / "street.mp4", backend=choose_backend(backend))
    assert {event["kind"] for event in expected["events"]} == KINDS
    for ours, theirs in zip(found["events"], expected["events"], strict=True):
        assert ours == theirs | {key: pytest.approx(theirs[key], abs=1e-4) for key in ("score", "top_score")}
    scores = [np.array(record["scores"], float) for record in (found, expected)]
    np.testing.assert_allclose(*scores, rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("kernel", "instruction"),
    [
        (combinations.score_rows, "fmla"),
        (products.multiply, "fmla"),
        (dictionary.nearest_rows, "fmla"),
        (flow.find_flow, "smlal2?"),
        (flow.measure_change, "uadalp"),
        (blocks.describe, "fmla"),
    ],
    ids=["motion", "tracks", "actions", "flow", "change", "blocks"],
)
def test_hot_kernels_hold_neon_multiply_adds(kernel, instruction):
    warm_up(load(FROM_X86 / "street.npz"))
    assert re.search(rf"\b{instruction}\s+v\d+\.(4s|8h)", assembly_of(kernel, kernel.signatures[0]))
