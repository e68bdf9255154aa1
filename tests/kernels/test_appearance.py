import numpy as np
import pytest

from oddwatch.kernels import appearance, steadying
from oddwatch.kernels.flow import build_pyramid
from tests.kernels.test_pixels import texture
from tests.reference import appearance as twin

pytestmark = pytest.mark.parametrize("seed", range(4))


def padded(picture):
    out = np.zeros((2 * len(picture), 128), np.uint8)
    out[: len(picture), : picture.shape[1]] = picture
    return out


def test_sifting(seed):
    rng = np.random.default_rng(seed)
    change, watched = (
        rng.integers(0, 60 + 200 * seed, (12, 32), np.uint16),
        rng.integers(0, 2, (12, 32), np.uint8),
    )
    expected = twin.sift(change, watched)
    assert steadying.sift(change, watched) == expected
    assert not change[watched == 0].any()


def test_a_shift_of_the_camera_is_found_and_undone(seed):
    rng = np.random.default_rng(seed)
    world, (x, y) = texture(rng, 120, 150), rng.integers(-80, 80, 2) / 16
    before, now = (
        np.rint(part[10:-10, 15:-15]).astype(np.uint8) for part in (world, twin.displace(world, x, y))
    )
    pyramids = padded(now), padded(before)
    for pyramid in pyramids:
        build_pyramid(pyramid, 120, 100)
    found = steadying.camera_shift(*pyramids, 120, 100)
    np.testing.assert_allclose(found, twin.camera_shift(now, before), atol=1e-3)
    np.testing.assert_allclose(found, (x, y), atol=0.15)

    out, expected = padded(now * 0 + 1), twin.displace(before, x, y)
    steadying.displace(pyramids[1], 120, 100, x, y, out)
    np.testing.assert_allclose(out[:100, :120], np.nan_to_num(expected, nan=1), atol=0.51)


def test_ticks(seed):
    changes = np.random.default_rng(seed).integers(0, 250, (30, 5, 16), np.uint16)
    streak, counts = np.zeros((5, 13), np.uint8), np.zeros((2, 5, 13), np.int32)
    for change in changes:
        steadying.count_ticks(change, streak, *counts)
    np.testing.assert_array_equal(counts, twin.ticks(changes[..., :13] > 144))


def test_the_settled_picture_is_the_median(seed):
    latest, out = (
        np.random.default_rng(seed).integers(0, 256, (5, 9, 64), np.uint8),
        np.zeros((9, 64), np.uint8),
    )
    appearance.settle(latest, out)
    np.testing.assert_array_equal(out, np.median(latest, axis=0))


def test_tiles_are_described_compared_and_remembered(seed):
    rng = np.random.default_rng(seed)
    earlier = texture(rng, 41, 62)
    picture = np.where(rng.random((41, 1)) < 0.1, 30, earlier * np.linspace(1, 1 - 0.2 * seed, 62)).astype(
        np.uint8
    )
    background, brightness = twin.describe_tiles(earlier)
    memory = np.dstack([rng.random((9, 14)) ** 3, brightness, *rng.choice([0, 5, 400], (2, 9, 14))])
    parts = background * 0, brightness, background, *np.zeros((3, 9, 14)), *np.moveaxis(memory, 2, 0)
    tiles = appearance.Tiles(*(np.array(part, np.float32, order="C") for part in parts))
    appearance.describe_tiles(picture, np.zeros(picture.shape, np.float32), tiles.looks, tiles.brightness)
    looks, now_brightness = twin.describe_tiles(picture)
    np.testing.assert_allclose(tiles.looks, looks, atol=1e-4)

    patterns = np.clip(200 * np.stack([background, background[::-1]], axis=2), -127, 127).astype(
        np.int8, order="C"
    )
    telling, errors = rng.random((9, 14), np.float32), twin.errors(patterns, looks)
    mean, _ = appearance.compare_tiles(patterns, telling, tiles)
    measures = np.dstack([1 - (looks * background).sum(axis=2) ** 2, errors, now_brightness - brightness])
    measured = np.dstack([tiles.difference, tiles.error, tiles.gain])
    np.testing.assert_allclose(measured, measures, atol=3e-3)
    assert mean == pytest.approx(np.average(errors, weights=telling), abs=3e-3)

    strange, expected = np.zeros((9, 14), np.float32), twin.dwell(looks, background, measured, memory)
    appearance.dwell(tiles, 1.0, strange, np.zeros((9, 14, 3), np.float32))
    remembered = np.dstack([tiles.usual_error, tiles.usual_brightness, tiles.stay_s, tiles.steady_s])
    for found, wanted in zip((strange, tiles.background, remembered), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-4)
