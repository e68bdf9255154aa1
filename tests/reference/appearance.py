"""Slow, plain twins of the kernels that steady the picture and follow its tiles."""

import numpy as np
from scipy import ndimage

from tests.reference import pixels


def sift(change, watched):
    seen, gate = change[watched > 0], 24
    while (seen <= gate).mean() < 0.25:
        gate += gate // 4
    return 2 * gate, (seen > 48).sum(), (seen > 0).sum()


def camera_shift(now, before):
    shift = np.zeros(2)
    for picture, earlier in zip(pixels.pyramid(now)[::-1], pixels.pyramid(before)[::-1], strict=True):
        shift *= 2
        height, width = picture.shape
        for _ in range(3):
            whole, A, b = np.rint(shift).astype(int), 1e-3 * np.eye(2), np.zeros(2)
            for j, i in np.ndindex(6, 8):
                x, y = 1 + (width - 10) * (2 * i + 1) // 16, 1 + (height - 10) * (2 * j + 1) // 12
                if 0 <= x - whole[0] <= width - 8 and 0 <= y - whole[1] <= height - 8:
                    slopes = np.stack(
                        [pixels.window(2 * slope, x, y).ravel() for slope in np.gradient(picture)[::-1]], 1
                    )
                    slopes -= slopes.mean(axis=0)
                    error = pixels.difference(
                        pixels.window(picture, x, y), pixels.window(earlier, *((x, y) - whole))
                    )
                    weight = 1 / ((error**2).sum() + 0.02 * (slopes**2).sum() + 256)
                    A, b = A + weight * slopes.T @ slopes, b + weight * slopes.T @ error.ravel()
            shift = whole + np.clip(2 * np.linalg.solve(A, b), -1.5, 1.5)
            if (np.rint(shift) == whole).all():
                break
    return shift


def displace(picture, x, y):
    """NaN where there is no source."""
    return ndimage.shift(picture.astype(float), (y, x), order=1, cval=np.nan)


def ticks(strong):
    """Strong changes over time (frames, ...), and those with none before or after."""
    padded = np.concatenate([strong[:1] & False, strong])
    return strong.sum(axis=0), (padded[1:-1] & ~padded[:-2] & ~padded[2:]).sum(axis=0)


def describe_tiles(picture):
    tiles = np.lib.stride_tricks.sliding_window_view(np.log(picture + 16.0), (8, 8))[::4, ::4]
    tiles = tiles.reshape(*tiles.shape[:2], 64)
    plane = np.column_stack([np.ones(64), *np.indices((8, 8)).reshape(2, 64)])
    looks = tiles - tiles @ np.linalg.pinv(plane).T @ plane.T + 0.05
    return looks / np.linalg.norm(looks, axis=2, keepdims=True), tiles.mean(axis=2)


def errors(patterns, looks):
    return np.maximum(1 - ((patterns / 200 * looks[:, :, None]).sum(axis=3) ** 2).max(axis=2), 0)


def dwell(looks, background, measures, memory):
    """One second on. Return the strangeness, and the new background and memory."""
    difference, error, gain = np.moveaxis(measures, 2, 0)
    usual_error, brightness, stay_s, steady_s = np.moveaxis(memory, 2, 0)
    excess = np.where((steady_s > 300) & (difference > 0.5), abs(error - usual_error), error - usual_error)
    kept = difference < 0.2
    high = ndimage.maximum_filter(np.where(kept, gain, -np.inf), 5, mode="nearest")
    low = ndimage.minimum_filter(np.where(kept, gain, np.inf), 5, mode="nearest")
    light_edge = ((kept & (abs(gain) > 0.15)).mean() > 0.08) & (stay_s < 3) & (high - low > 0.15)
    calm = excess <= 0.1
    absorbed = ~calm & (light_edge | (stay_s > 300))
    follow = 0.02 * calm + absorbed
    stay_s = np.where(calm | absorbed, 0, stay_s + 1)
    steady_s = np.where(calm, (steady_s + 1) * (difference < 0.5), steady_s * ~absorbed)
    background = background + follow[..., None] * (looks - background)
    memory = np.dstack(
        [usual_error + follow * (error - usual_error), brightness + follow * gain, stay_s, steady_s]
    )
    return (
        (excess - 0.1) * (stay_s > 0),
        background / np.linalg.norm(background, axis=2, keepdims=True),
        memory,
    )
