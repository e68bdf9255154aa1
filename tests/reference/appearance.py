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


def colours(chroma, usual):
    """Return each tile's colours, and how much of them is new."""
    tiles = np.lib.stride_tricks.sliding_window_view(chroma.astype(float), (4, 4), (1, 2))[:, ::2, ::2]
    now = np.moveaxis(tiles - tiles.mean(axis=(3, 4), keepdims=True), 0, 2).reshape(usual.shape)
    energy, along = (now**2).sum(axis=2), np.maximum((now * usual).sum(axis=2), 0)
    return now, (energy - along**2 / ((usual**2).sum(axis=2) + 1)) / (energy + 32 * 36)


def dwell(tiles, strange):
    """One second on. Return the tiles, how strange they are, and their visits."""
    t = tiles._make(part.astype(float) for part in tiles)

    def blend(looks, towards, share):
        looks += share[..., None] * (towards - looks)
        looks /= np.linalg.norm(looks, axis=2, keepdims=True)

    gains = abs(t.gain) * (t.difference < 0.2)
    light = np.minimum(ndimage.maximum_filter(gains, 5), np.sort(gains, None)[int(0.92 * gains.size)])
    now, before = (0.05 * looks / looks.mean(axis=2, keepdims=True) for looks in (t.looks, t.background))
    is_light = np.sqrt(((now - before) ** 2).mean(axis=2)) < light / 2
    trusted = (t.recoloured > 0.1).mean() < 0.08
    excess, unseen = t.error - t.usual_error, np.maximum(t.recoloured - t.difference, 0) * trusted
    stir, thing = 1 - (t.looks * t.held).sum(axis=2) ** 2, t.still_s >= 30

    gone = (excess < -0.1) & (t.steady_s >= 300) & (t.difference > 0.5)
    missed = gone & (t.stay_s < 30)
    calm = ~gone & (np.minimum(excess, t.difference) + unseen <= 0.1)
    taken = calm & thing & (strange > 0) & (stir > 0.5)
    lit = ~gone & ~calm & (t.stay_s < 3) & (unseen < 0.1) & is_light
    old = ~gone & ~calm & (t.stay_s > 300)
    staying = ~(gone | calm | lit | old)
    ended = calm & (t.stay_s >= 3) & (strange > 0)
    visits = np.dstack([ended, ended * t.stay_s, (ended | old) * t.stay_s])

    same = staying & (t.still_s > 0) & (stir < 0.1)
    hidden, other = (staying & ~same & ~thing & part for part in (t.still_s > 2, t.still_s <= 2))
    blend(t.background, t.held, 1.0 * taken)
    t.usual_error[taken] = t.held_error[taken]
    blend(t.held, t.looks, same / 30 + other)
    t.held_error[:] += (same / 30 + other) * (t.error - t.held_error)

    follow = (calm & ~taken) / 4 + (lit | old | (gone & ~missed))
    blend(t.background, t.looks, follow)
    t.usual_error[:] += follow * (t.error - t.usual_error)
    t.usual_brightness[:] += follow * t.gain
    t.usual_colours[:] += (follow if trusted else follow > 0)[..., None] * (t.colours - t.usual_colours)
    t.still_s[:] = np.select(
        [follow > 0, missed, same, hidden, other],
        [0, np.maximum(t.still_s, 30), t.still_s + 1, t.still_s / 2, 1],
        t.still_s,
    )
    t.steady_s[:] = np.select(
        [taken | (old & thing), calm & (t.difference < 0.5), follow > 0], [300, t.steady_s + 1, 0], t.steady_s
    )
    t.stay_s[:] = (t.stay_s + 1) * (staying | missed)
    return t, missed * (excess + 0.1) + staying * (excess + unseen - 0.1), visits


def coarse_changes(now, before):
    return (abs(now.astype(int) - before) > 4).sum()


def relit(before, now):
    return (abs(np.log((now[::4, ::4] + 16.0) / (before[::4, ::4] + 16.0))) > 0.08).sum()


def weigh_stays(strange, stay_s, still_s, usual, rarity):
    usual_s, long_s, weight, watched = usual
    signed = strange * watched * np.clip(still_s / long_s - 1, weight, 1) * np.minimum(stay_s / usual_s, 1)
    signed *= rarity.take(still_s.astype(int), mode="clip")
    return np.maximum([signed, -signed], 0)


def stillness(strange, still_s, steady_s, bins):
    return np.bincount(still_s[(strange > 0) & (still_s <= steady_s)].astype(int), minlength=bins)[:bins]


def shrink(half, chroma, rows, columns):
    _, height, width = chroma.shape
    cells = np.floor(half[: 2 * height, : 2 * width].reshape(height, 2, width, 2).mean(axis=(1, 3)) + 0.5)
    planes = np.array([64 * np.log(cells / 16 + 1), *(128 + 0.4 * chroma)])
    strips = np.split(planes, np.arange(1, rows) * height // rows, axis=1)
    patches = [np.split(strip, np.arange(1, columns) * width // columns, axis=2) for strip in strips]
    return np.moveaxis([[patch.mean(axis=(1, 2)) for patch in strip] for strip in patches], 2, 0)


def level(thumbnails, watched):
    return (thumbnails - np.floor(thumbnails.mean(axis=(2, 3), where=watched, keepdims=True))) * watched


def average_misfit(now, shares, accepted, averages):
    new = now - accepted
    short, long = averages + (np.maximum(new, 0) - averages) * shares[2:, None, None]
    return accepted + new * np.where(new > 0, *shares[:2]), short, long, np.sqrt(short * long)


def misfit(known, seen):
    squares = (known - seen.astype(float)) ** 2
    nearest = squares[np.argsort(squares.sum(axis=1))[:24]]
    return np.sqrt(nearest.reshape(len(nearest), 3, -1).sum(axis=1).min(axis=0)) / 64
