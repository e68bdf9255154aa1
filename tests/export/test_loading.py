import copy
import tracemalloc
import zipfile

import numpy as np
import onnx
import pytest

from oddwatch.edge.errors import InputError
from oddwatch.edge.warm_up import warm_up
from oddwatch.export import limits, load, onnx_file, save
from oddwatch.export.bundles import VERSION
from oddwatch.export.runtime import OnnxRuntime
from tests.export import format_1
from tests.export.format_1 import ARRAYS, PARTS, filled

forms = pytest.mark.parametrize("form", ["npz", "onnx"])


def written(folder, form, parts=PARTS, arrays=None):
    getattr(format_1, f"write_{form}")(folder / f"old.{form}", parts, arrays or filled())
    return folder / f"old.{form}"


def saved(folder, form):
    save(load(written(folder, "npz")), folder / f"new.{form}")
    return folder / f"new.{form}"


def refusal(path):
    with pytest.raises(InputError) as caught:
        load(path)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@forms
@pytest.mark.parametrize(
    ("parts", "layout"), [(PARTS, ARRAYS), (format_1.SIGMOID_PARTS, format_1.SIGMOID_ARRAYS)]
)
def test_format_1_opens_for_ever_with_the_same_hash(tmp_path, form, parts, layout):
    bundle = load(written(tmp_path, form, parts, filled(layout)))
    assert bundle.hash == format_1.header(parts, filled(layout))["hash"]
    if bundle.view:
        warm_up(bundle, OnnxRuntime() if form == "onnx" else None)


@forms
def test_1000_mutations_are_each_refused_or_harmless(tmp_path, form):
    path = saved(tmp_path, form)
    whole, expected, rng, refused = path.read_bytes(), load(path).hash, np.random.default_rng(1), 0
    for turn in range(1000):
        at, length = rng.integers(len(whole)), rng.integers(1, 40)
        head, tail = whole[:at], whole[at:]
        mutations = [
            bytes([tail[0] ^ 1 << rng.integers(8)]) + tail[1:],
            b"",
            rng.bytes(length) + tail[length:],
            bytes(length) + tail[length:],
            rng.bytes(length) + tail,
            tail[length:],
        ]
        path.write_bytes(head + mutations[turn % len(mutations)])
        try:
            assert load(path).hash == expected
        except InputError as error:
            assert "\n" not in str(error)
            refused += 1
    assert refused > 800


@pytest.mark.parametrize("name", [name for name in ARRAYS if not name.endswith("peaks")])
def test_a_well_hashed_array_of_the_wrong_shape_or_type_is_refused(tmp_path, name):
    array = filled()[name]
    for wrong in array[:-1], array[None], array[:0], np.array(array.flat[0]), array.astype("f2"):
        assert "cannot be used" in refusal(written(tmp_path, "npz", arrays=filled() | {name: wrong}))


@forms
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("actions/labels", 2),
        ("actions/labels", -1),
        ("motion/habits/speed", 1e-44),
        ("motion/habits/seconds", -1),
        ("motion/habits/against", 1e30),
        ("motion/H", 0),
        ("motion/tau", 0),
        ("tracks/beta", np.nan),
    ],
)
def test_well_hashed_values_out_of_range_are_refused(tmp_path, form, name, value):
    arrays = filled()
    arrays[name][:] = value
    assert "cannot be used" in refusal(written(tmp_path, form, arrays=arrays))


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("view/width", 640),
        ("view/rate_hz", 1e9),
        ("view", None),
        ("tracks/elm/usual", 5),
        ("tracks/isomap/neighbours", 7),
        ("tracks/window_s", 1e308),
        ("change/seconds", 1e-300),
        ("actions/descriptor", 2),
        ("motion/combinations/threshold", 10**400),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_well_hashed_manifest_that_does_not_fit_is_refused(tmp_path, key, value):
    parts = record = copy.deepcopy(PARTS)
    *parents, last = key.split("/")
    for parent in parents:
        record = record[parent]
    record[last] = value
    assert "cannot be used" in refusal(written(tmp_path, "npz", parts))


@forms
def test_sizes_are_limited(tmp_path, form):
    for extra, cause in [
        ({"x": np.zeros((2**24, 0))}, "axis"),
        ({f"x{i}": np.zeros(1) for i in range(1000)}, "over 1000 arrays"),
    ]:
        assert cause in refusal(written(tmp_path, form, arrays=filled() | extra))
    with (path := written(tmp_path, form)).open("r+b") as file:
        file.truncate(limits.MAX_BYTES + 1)
    assert "more than 512 MB" in refusal(path)


def test_a_large_file_of_another_kind_is_refused_unread(tmp_path):
    video, archive = tmp_path / "video.mp4", tmp_path / "pictures.zip"
    with video.open("wb") as file:
        file.truncate(limits.MAX_BYTES)
    with zipfile.ZipFile(archive, "w") as pictures:
        for number in range(5000):
            pictures.writestr(f"{number}.jpg", b"")
    tracemalloc.start()
    try:
        assert "another program" in refusal(video)
        assert "over 1000 arrays" in refusal(archive)
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


def test_more_atoms_than_features_are_refused_before_they_are_multiplied(tmp_path):
    wide = {"motion/Q": np.zeros((1, 1, 2**20), "f4"), "motion/H": np.zeros((1, 1, 1), "f4")}
    assert "expected H" in refusal(written(tmp_path, "npz", arrays=filled() | wide))


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_packing_that_cannot_be_bounded_is_refused(tmp_path, method):
    with zipfile.ZipFile(tmp_path / "a.npz", "w", method) as archive:
        archive.writestr("manifest.npy", bytes(1000))
    assert "not packed as NumPy" in refusal(tmp_path / "a.npz")


def test_an_altered_graph_and_a_foreign_one_are_refused(tmp_path):
    model = onnx.load(path := saved(tmp_path, "onnx"))
    next(node for node in model.graph.node if node.op_type == "ReduceMin").op_type = "ReduceMax"
    onnx.save(model, path)
    assert "altered" in refusal(path)
    del model.metadata_props[:]
    onnx.save(model, path)
    assert "not an oddwatch bundle" in refusal(path)


def test_external_data_and_a_newer_format_are_refused(tmp_path):
    model = onnx.load(path := saved(tmp_path, "onnx"))
    header = model.metadata_props[0]
    header.value = header.value.replace(f'"version": {VERSION}', f'"version": {VERSION + 1}')
    path.write_bytes(onnx_file.sealed(model))
    assert "upgrade oddwatch" in refusal(path)
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "old.npz")
    path.write_bytes(onnx_file.sealed(model))
    assert "another file" in refusal(path)


def test_the_content_tells_the_form(tmp_path):
    assert load(saved(tmp_path, "ONNX").rename(tmp_path / "a.npz")).hash == load(tmp_path / "old.npz").hash
    assert "a folder" in refusal(tmp_path)
