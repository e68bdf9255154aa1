import numpy as np
import pytest

from oddwatch.kernels import appearance, dwelling, looks, steadying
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


def test_coarse_changes_are_counted(seed):
    pyramids = np.random.default_rng(seed).integers(100, 110, (2, 100, 64), np.uint8)
    expected = twin.coarse_changes(*pyramids[:, 75:87, :14])
    assert steadying.count_coarse_changes(*pyramids, 58, 50) == expected > 0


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


def compared_tiles(rng, dimming):
    """Tiles that have got stripes and another light, and what they were made from."""
    earlier = texture(rng, 41, 62)
    picture = np.where(rng.random((41, 1)) < 0.1, 30, earlier * np.linspace(1, 1 - dimming, 62)).astype(
        np.uint8
    )
    tiles = appearance.Tiles.zeros((9, 14))
    tiles.background[:], tiles.usual_brightness[:] = twin.describe_tiles(earlier)
    appearance.describe_tiles(picture, np.zeros(picture.shape, np.float32), tiles.looks, tiles.brightness)
    patterns = 200 * np.stack([tiles.background, tiles.background[::-1]], axis=2)
    patterns, telling = (
        np.clip(patterns, -127, 127).astype(np.int8, order="C"),
        rng.random((9, 14), np.float32),
    )
    mean, _ = appearance.compare_tiles(patterns, telling, tiles)
    return tiles, picture, patterns, telling, mean


def test_tiles_are_described_and_compared(seed):
    tiles, picture, patterns, telling, mean = compared_tiles(np.random.default_rng(seed), 0.2 * seed)
    described, brightness = twin.describe_tiles(picture)
    np.testing.assert_allclose(tiles.looks, described, atol=1e-4)
    errors, difference = twin.errors(patterns, described), 1 - (described * tiles.background).sum(axis=2) ** 2
    np.testing.assert_allclose(
        [tiles.difference, tiles.error, tiles.gain],
        [difference, errors, brightness - tiles.usual_brightness],
        atol=3e-3,
    )
    assert mean == pytest.approx(np.average(errors, weights=telling), abs=3e-3)


def test_colours_are_compared(seed):
    rng, tiles = np.random.default_rng(seed), appearance.Tiles.zeros((9, 14))
    chroma = rng.integers(100, 150, (2, 20, 64), np.uint8)
    tiles.usual_colours[:] = rng.normal(0, 4 * seed, tiles.colours.shape)
    appearance.compare_colours(chroma, tiles.usual_colours, tiles.colours, tiles.recoloured)
    colours, recoloured = twin.colours(chroma[..., :30], tiles.usual_colours)
    np.testing.assert_allclose(tiles.colours, colours, atol=1e-4)
    np.testing.assert_allclose(tiles.recoloured, recoloured, atol=1e-4)


def test_tiles_are_remembered(seed):
    rng = np.random.default_rng(seed)
    tiles, *_ = compared_tiles(rng, 0.25 * seed)
    tiles.held[:] = np.where(rng.random((9, 14, 1)) < 0.5, tiles.looks, tiles.looks[::-1])
    tiles.error[:], tiles.usual_error[:], tiles.held_error[:] = rng.random((3, 9, 14))
    tiles.stay_s[:], tiles.steady_s[:], tiles.still_s[:] = rng.choice([0, 1, 5, 400], (3, 9, 14))
    tiles.colours[:], tiles.usual_colours[:] = rng.normal(0, 9, (2, *tiles.colours.shape))
    tiles.recoloured[:] = rng.random((9, 14)) < (0.04, 0.3)[seed % 2]
    strange, visits = rng.normal(1, 1, (9, 14)).astype(np.float32), np.zeros((9, 14, 3), np.float32)
    after, *expected = twin.dwell(tiles, strange)
    dwelling.dwell(tiles, 1.0, strange, visits)
    for found, wanted in zip((*tiles, strange, visits), (*after, *expected), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-4)


def test_relit_pixels_are_counted(seed):
    rng, logs = np.random.default_rng(seed), np.zeros((5, 7), np.float32)
    before, now = rng.integers(90, 120, (2, 19, 26), np.uint8)
    assert appearance.count_relit(before, logs) == logs.size
    assert 0 < appearance.count_relit(now, logs) == twin.relit(before, now) < logs.size


def test_stays_are_weighed_and_counted(seed):
    rng, heat, counts = np.random.default_rng(seed), np.ones((2, 9, 14), np.float32), np.zeros(30, np.float32)
    strange = rng.choice([0, 0.5, 2, -1 if seed else 0], (9, 14)).astype(np.float32)
    stay_s, still_s, steady_s, usual_s, long_s = 1 + 60 * rng.random((5, 9, 14), np.float32)
    weight, watched = rng.random((9, 14)), rng.random((9, 14)) < 0.9
    usual, rarity = np.array([usual_s, long_s, weight, watched], np.float32), 1 + rng.random(40, np.float32)
    assert dwelling.weigh_stays(strange, stay_s, still_s, usual, rarity, heat) == (True, seed > 0)
    np.testing.assert_allclose(heat, twin.weigh_stays(strange, stay_s, still_s, usual, rarity), atol=1e-5)
    dwelling.count_stillness(strange, still_s, steady_s, counts)
    np.testing.assert_array_equal(counts, twin.stillness(strange, still_s, steady_s, 30))


def test_a_thumbnail_holds_the_mean_of_each_patch(seed):
    rng, out = np.random.default_rng(seed), np.zeros((3, 4, 7), np.uint8)
    half, chroma = rng.integers(0, 256, (27, 64), np.uint8), rng.uniform(-128, 127, (2, 13, 30))
    looks.shrink(half, chroma.astype(np.float32), 13, 30, out)
    np.testing.assert_allclose(out, twin.shrink(half, chroma, 4, 7), atol=0.501)


def test_thumbnails_are_levelled(seed):
    rng, out = np.random.default_rng(seed), np.ones((2, 3, 4, 7), np.int16)
    thumbnails, watched = rng.integers(0, 256, out.shape, np.uint8), rng.random((4, 7)) < 0.8
    looks.level(thumbnails, watched, out)
    np.testing.assert_array_equal(out, twin.level(thumbnails, watched))


def test_misfits_are_averaged(seed):
    rng = np.random.default_rng(seed)
    planes, shares = rng.random((5, 4, 7), np.float32), rng.random(4, np.float32)
    (now, accepted, lately), averages = planes[:3], planes[3:]
    expected = twin.average_misfit(now, shares, accepted, averages)
    looks.average_misfit(now, shares, accepted, averages, lately)
    np.testing.assert_allclose([accepted, *averages, lately], expected, atol=1e-6)


def test_patches_are_compared_with_the_nearest_thumbnails(seed):
    rng, out = np.random.default_rng(seed), np.zeros(35, np.float32)
    seen, *known = rng.integers(-180, 180, (2 + 20 * seed, 105), np.int16)
    looks.misfit(np.array(known), seen, out)
    np.testing.assert_allclose(out, twin.misfit(np.array(known), seen), atol=1e-5)
