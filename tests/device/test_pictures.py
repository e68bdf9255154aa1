import io

import av
import numpy as np
import pytest

from oddwatch.device.frames.footage import find_clips
from oddwatch.device.frames.pictures import (
    LONGEST_SIDE,
    MAX_JPEG_BYTES,
    RED,
    PictureColour,
    snapshot_jpeg,
    to_rgb,
    with_box,
)
from oddwatch.edge.frames import Frame
from oddwatch.edge.scene import Scene
from oddwatch.edge.view import View

GREEN = 40, 180, 90


def shown(jpeg):
    with av.open(io.BytesIO(jpeg)) as container:
        return next(container.decode()).to_ndarray(format="rgb24").astype(int)


def green_frame(path, rotation=0):
    rgb = np.full((120, 160, 3), GREEN, np.uint8)
    rgb[:20, :40] = 255
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 10, width=160, height=120)
        stream.set_display_rotation(rotation)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(rgb)) + stream.encode(None))
    return next(find_clips([path])[0].frames())


def test_a_snapshot_is_in_colour_with_the_box_round_the_place(tmp_path):
    frame = green_frame(tmp_path / "a.mp4")
    jpeg = snapshot_jpeg(frame, (60, 40, 100, 80))
    assert snapshot_jpeg(frame._replace(time_s=3.0, wall_s=0.0), [60, 40, 100, 80]) == jpeg
    rgb = shown(jpeg)
    assert rgb[60, 80] == pytest.approx(GREEN, abs=6)
    assert rgb[5, 5] == pytest.approx([255] * 3, abs=4)
    for row, column in (38, 80), (81, 80), (60, 58), (60, 101):
        assert rgb[row, column, 0] > rgb[row, column, 1] + 60


@pytest.mark.parametrize("rotation", [90, 180, -90])
def test_the_picture_is_as_upright_as_the_luma(tmp_path, rotation):
    frame = green_frame(tmp_path / "a.mp4", rotation)
    assert frame.luma[5, 5] < 200
    assert np.mean((to_rgb(frame)[..., 0] > 150) == (frame.luma > 180)) > 0.99


@pytest.mark.parametrize("rotation", [0, 90, 180, -90])
def test_each_cell_has_its_colour(tmp_path, rotation):
    frame = green_frame(tmp_path / "a.mp4", rotation)
    height, width = frame.luma.shape
    scene = Scene(View(width, height, 10.0))
    scene.colour = frame.colour
    white = frame.luma[2::4, 2::4] > 180
    u, v = scene.chroma()
    assert np.median(u[white]) == np.median(v[white]) == 0
    assert np.mean((v > -20) == white) > 0.99


@pytest.mark.parametrize(
    ("layout", "expected"), [("rgb24", (-19, -55)), ("nv12", (-19, -55)), ("gray", None)]
)
def test_chroma_comes_from_any_format_that_has_it(layout, expected):
    picture = av.VideoFrame.from_ndarray(np.full((32, 48, 3), GREEN, np.uint8)).reformat(format=layout)
    planes = PictureColour(picture, 0).chroma()
    assert (planes and tuple(plane.mean() - 128 for plane in planes)) == pytest.approx(expected, abs=2)


def test_colour_is_made_on_demand_at_any_size(tmp_path):
    frame = green_frame(tmp_path / "a.mp4")
    assert type(frame) is Frame
    assert [frame.colour.rgb(side).shape for side in (80, 999)] == [(60, 80, 3), (120, 160, 3)]


@pytest.mark.parametrize(("limited", "black"), [(True, 0), (False, 16)])
def test_bare_luma_is_grey_in_its_own_range(limited, black):
    assert np.unique(to_rgb(Frame(np.full((32, 48), 16, np.uint8), 0.0, limited))) == pytest.approx(
        [black], abs=1
    )


@pytest.mark.parametrize("shape", [(2160, 3840), (1280, 1280), (361, 641), (9, 7)])
def test_any_frame_gives_a_bounded_jpeg(shape):
    luma = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    jpeg = snapshot_jpeg(Frame(luma, 0.0), (0, 0, *shape[::-1]))
    height, width, _ = shown(jpeg).shape
    assert len(jpeg) <= MAX_JPEG_BYTES
    assert max(height, width) <= LONGEST_SIDE
    assert width / height == pytest.approx(shape[1] / shape[0], rel=0.01)


def test_a_box_is_scaled_and_clipped():
    rgb = np.zeros((50, 100, 3), np.uint8)
    assert not with_box(rgb, (500, 500, 600, 600), (200, 100)).any()
    rgb = with_box(rgb, (-20, 20, 100, 60), (200, 100))
    expected = np.zeros((50, 100), bool)
    expected[8:32, :52] = True
    expected[10:30, 2:50] = False
    assert np.array_equal((rgb == RED).all(axis=2), expected)
