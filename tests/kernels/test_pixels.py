import numpy as np
import pytest
from scipy import ndimage

from oddwatch.edge.scaler import Scaler
from oddwatch.edge.scene import Scene
from oddwatch.edge.view import View
from oddwatch.kernels.flow import LEAST_CHANGE, level_top
from oddwatch.kernels.steadying import count_beats
from tests.reference import pixels


def texture(rng, height, width):
    smooth = sum(
        sigma * ndimage.gaussian_filter(rng.normal(size=(height, width)), sigma) for sigma in (1.5, 4)
    )
    return np.clip(128 + 35 * smooth / smooth.std(), 0, 255)


def with_mover(background, mover, x, y):
    """The background, with a 32-pixel square of another texture whose corner is at (x, y)."""
    inside = np.zeros_like(background)
    inside[:32, :32] = 1
    inside, mover = (ndimage.shift(part, (y, x), order=1) for part in (inside, mover))
    return np.rint(background + inside * (mover - background)).astype(np.uint8)


def moving(scene):
    count = scene.moving
    return dict(zip(map(tuple, scene.flow.cells[:count].tolist()), scene.flow.shift[:count], strict=True))


@pytest.mark.parametrize("seed", range(12))
def test_scaling_is_the_area_average(seed):
    rng = np.random.default_rng(seed)
    view = View(*rng.integers(48, 90, 2).tolist(), 10)
    factors = [(1, 1), (2, 2), (3, 3), rng.uniform(1, 5, 2)][seed % 4]
    height, width = int(view.height * factors[0]), int(view.width * factors[1])
    source = rng.integers(0, 256, (height, width + seed), np.uint8)[:, :width]
    source.flags.writeable = bool(seed % 2)
    out, limited = np.zeros((view.height, 128), np.uint8), seed >= 8
    Scaler(view)(source, limited, out)
    expected = pixels.area_average(source, view.height, view.width)
    if limited:
        expected = np.clip((expected - 16) * 255 / 219, 0, 255)
    assert np.abs(out[:, : view.width] - expected).max() < 2


def test_enlarging_and_turned_arrays_keep_the_picture():
    ramp = np.add.outer(np.arange(50), 2 * np.arange(60)).astype(np.uint8)
    out = np.zeros((120, 128), np.uint8)
    Scaler(View(100, 120, 10))(np.rot90(ramp), False, out)
    assert np.abs(pixels.area_average(out[:, :100], 60, 50) - np.rot90(ramp)).max() <= 1


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("fps", "reach"), [(10, 2), (2, 10)])
def test_flow_matches_its_twin(seed, fps, reach):
    rng = np.random.default_rng(seed)
    height, width = rng.integers(48, 100, 2).tolist()
    background, mover, velocity = (
        texture(rng, height, width),
        texture(rng, height, width),
        rng.uniform(-5, 5, 2),
    )
    pictures = [with_mover(background, mover, *(12 + index * velocity)) for index in range(3)]
    scene, steps = Scene(View(width, height, 10)), {}
    scene.observe(pictures[0], 0, False)
    for index in (1, 2):
        scene.observe(pictures[index], index / fps, False)
        for level, expected in enumerate(pixels.pyramid(pictures[index])):
            top = level_top(level, height)
            assert (scene.now[top : top + len(expected), : expected.shape[1]] == expected).all()
        expected, steps = pixels.flow(pictures[index], pictures[index - 1], LEAST_CHANGE, steps, reach)
        assert expected
        assert list(moving(scene)) == list(expected)
        np.testing.assert_allclose(list(moving(scene).values()), list(expected.values()), atol=1e-3)


@pytest.mark.parametrize("velocity", [(0.5, 0), (1.3, -2.4), (-5.5, 3), (10, 7)])
def test_flow_finds_slow_and_fast_motion(velocity):
    rng = np.random.default_rng(1)
    background, mover = texture(rng, 96, 96), texture(rng, 96, 96)
    scene = Scene(View(96, 96, 10))
    scene.observe(with_mover(background, mover, *np.subtract(32, velocity)), 0, False)
    scene.observe(with_mover(background, mover, 32, 32), 0.1, False)
    inside = [shift for cell, shift in moving(scene).items() if min(cell) >= 9 and max(cell) <= 14]
    assert len(inside) >= 8
    np.testing.assert_allclose(np.median(inside, axis=0), velocity, atol=0.25)


def test_a_change_of_light_is_not_motion():
    picture = texture(np.random.default_rng(2), 64, 64)
    scene = Scene(View(64, 64, 10))
    for index, gain in enumerate((1, 0.5)):
        scene.observe(np.rint(picture * gain).astype(np.uint8), index / 10, False)
    assert scene.moving == 0


@pytest.mark.parametrize("interval_s", [0.1, 7.3, 900.2])
def test_beats(interval_s):
    changes = np.random.default_rng(3).exponential(90, (200, 5, 16)).astype(np.uint16)
    times_s = interval_s * np.arange(200)
    earlier, ticked_s = np.zeros((2, 5, 13), np.uint16), np.full((5, 13), -np.inf)
    beats = np.zeros((5, 13), np.float32)
    for change, time_s in zip(changes, times_s, strict=True):
        count_beats(change, earlier, time_s, ticked_s, beats)
    expected = np.apply_along_axis(pixels.beats, 0, changes[..., :13], times_s)
    assert np.abs(expected).max() > 2
    np.testing.assert_allclose(beats, expected, atol=1e-4)
