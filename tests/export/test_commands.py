import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from oddwatch.device.cli import main
from oddwatch.device.frames.encode import write_video
from oddwatch.device.frames.footage import find_clips
from oddwatch.edge import Pipeline
from oddwatch.export import load, runtime
from tests.export import format_1

MANUAL = (Path(__file__).parents[2] / "docs/bundles.md").read_text()


def python(code, folder):
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def whole(tmp_path):
    format_1.write_npz(tmp_path / "yard.npz", format_1.PARTS, format_1.filled())
    assert main(["export", str(tmp_path / "yard.npz"), str(tmp_path / "yard.onnx")]) == 0
    return load(tmp_path / "yard.onnx")


def test_both_forms_and_both_back_ends_give_the_same_events(street_model, street_clip, tmp_path, capsys):
    def scan(model, *options):
        capsys.readouterr()
        assert main(["scan", str(model), str(street_clip), *options]) == 0
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    assert main(["export", str(street_model), str(tmp_path / "a.onnx")]) == 0
    expected = scan(street_model)
    assert sum(message["type"] == "new" for message in expected) >= 2
    assert scan(tmp_path / "a.onnx") == expected
    for found, message in zip(scan(tmp_path / "a.onnx", "--backend", "onnxruntime"), expected, strict=True):
        scores = {
            key: pytest.approx(message[key], abs=2e-3) for key in ("score", "top_score") if key in message
        }
        assert found == message | scores


def test_a_pipeline_runs_all_three_heads_on_its_back_end(street_bundle, street_clip, whole, monkeypatch):
    fed, run = set(), runtime.onnxruntime.InferenceSession.run

    def noting(session, outputs, inputs):
        fed.update(inputs)
        return run(session, outputs, inputs)

    monkeypatch.setattr(runtime.onnxruntime.InferenceSession, "run", noting)
    bundle = replace(street_bundle, tracks=street_bundle.tracks or whole.tracks, actions=whole.actions)
    ours, theirs = Pipeline(bundle), Pipeline(bundle, backend=runtime.OnnxRuntime())
    for frame in find_clips([street_clip])[0].frames():
        expected, found = ours.step(*frame), theirs.step(*frame)
        assert found.health == expected.health
        assert (found.score or 0) == pytest.approx(expected.score or 0, rel=1e-4, abs=1e-4)
        assert [(e.type, e.box, e.action) for e in found.events] == [
            (e.type, e.box, e.action) for e in expected.events
        ]
    assert fed == {"motion/X", "tracks/X", "actions/X"}
    # Rounding may give the odd sample to another of two combinations that fit it equally.
    np.testing.assert_allclose(theirs.state.tau, ours.state.tau, atol=3)
    assert ours.state.tau.sum() > bundle.motion.combinations.tau.sum() + 300


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["yard.npz"], []),
        (["yard.onnx"], ["onnx"]),
        (["yard.npz", "--backend", "onnxruntime"], ["onnx", "onnxruntime"]),
    ],
)
def test_run_imports_only_the_onnx_that_it_needs(whole, tmp_path, arguments, expected):
    write_video(tmp_path / "a.mp4", np.zeros((3, 48, 64), np.uint8), 10)
    code = f"""import sys; from oddwatch.device.cli import main
assert main(["run", *{arguments}, "a.mp4"]) == 0
print(sorted({{"onnx", "onnxruntime"}} & set(sys.modules)))"""
    assert python(code, tmp_path).splitlines()[-1] == str(expected)


def test_the_manuals_example_runs_without_oddwatch(whole, tmp_path):
    example = re.search(r"```python\n(import json.*?)```", MANUAL, re.DOTALL)[1]
    barred = "import sys; sys.modules.update(oddwatch=None, numba=None, onnx=None)\n"
    python(barred + example + "np.savez('out', X=X, score=score, errors=errors)", tmp_path)
    with np.load(tmp_path / "out.npz") as out:
        np.testing.assert_allclose(out["score"], whole.motion.combinations.score(out["X"]), atol=1e-4)
        np.testing.assert_allclose(out["errors"], whole.motion.combinations.errors(out["X"]), atol=1e-4)


def test_the_manual_names_every_array_input_and_output(whole, tmp_path):
    import onnx

    graph = onnx.load(tmp_path / "yard.onnx").graph
    names = {value.name for value in (*graph.initializer, *graph.input, *graph.output)}
    assert [name for name in names | set(format_1.SIGMOID_ARRAYS) if f"`{name}`" not in MANUAL] == []
