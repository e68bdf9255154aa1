"""What light, weather, mounts and networks do to a camera's picture: effects for the drawn street."""

from dataclasses import dataclass

import av
import numpy as np
from scipy import ndimage

from oddwatch.device.demo.street import HEIGHT, WIDTH

X, Y = np.meshgrid(np.arange(WIDTH, dtype=np.float32), np.arange(HEIGHT, dtype=np.float32))
CLOCK_BOX = (6, 4, 158, 18)
# Top, upper left, upper right, middle, lower left, lower right and bottom strokes, in a 6x10 glyph.
_SEGMENTS = (
    np.s_[:2, :],
    np.s_[:5, :2],
    np.s_[:5, 4:],
    np.s_[4:6, :],
    np.s_[5:, :2],
    np.s_[5:, 4:],
    np.s_[8:, :],
)
_GLYPHS = dict(
    zip(
        "0123456789-",
        ["012456", "25", "02346", "02356", "1235", "01356", "013456", "025", "0123456", "012356", "3"],
        strict=True,
    )
)


def during(effect, start_s, end_s=np.inf):
    return lambda picture, time_s: effect(picture, time_s) if start_s <= time_s < end_s else picture


def _chance(seed, time_s):
    return np.random.default_rng([seed, round(time_s * 1000)])


def _patches(seed, size):
    """Soft-edged patches between 0 and 1, about `size` pixels across, that tile the view."""
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=X.shape), size / 3, mode="wrap")
    return np.clip(field / field.std() * 0.7 + 0.4, 0, 1).astype(np.float32)


def _shifted(picture, right, down, mode="mirror"):
    """Bilinear, and several times quicker than `ndimage.shift`."""
    for axis, amount in enumerate((down, right)):
        whole, part = divmod(amount, 1)
        size = picture.shape[axis]
        places = np.arange(size + 1) - int(whole) - 1
        places = places % size if mode == "wrap" else size - 1 - abs(size - 1 - abs(places))
        before, after = (picture.take(at, axis) for at in (places[:-1], places[1:]))
        picture = after + np.float32(part) * (before - after)
    return picture


def infrared(picture, time_s):
    """Materials reflect infrared differently, and the lamp lights the middle most."""
    tones = np.interp(picture, (0, 70, 110, 160, 255), (70, 135, 80, 150, 185))
    return (tones * (1.1 - ((X - 160) ** 2 + (Y - 110) ** 2) / 70_000)).astype(np.float32)


def filter_flips(*times_s):
    """The infrared filter swings at each time, and the exposure takes about half a second to follow."""

    def effect(picture, time_s):
        past = [at for at in times_s if at <= time_s]
        if not past:
            return picture
        night = len(past) % 2
        overshoot = (0.6 if night else -0.6) * np.exp((past[-1] - time_s) / 0.25)
        return (infrared(picture, time_s) if night else picture) * np.float32(1 + overshoot)

    return effect


def clouds(depth, speed, size=70):
    """Shadows that take `depth` of the light, drifting at `speed` pixels a second."""
    shade = _patches(1, size)
    return lambda picture, t: picture * (1 - depth * _shifted(shade, speed * t, 0.2 * speed * t, "wrap"))


def tree_shadow(sway, seed=0):
    """Dappled shade on the left pavement and road, which sways by about `sway` pixels."""
    leaves = _patches(2, 8)
    crown = np.clip(3 - 3 * np.hypot((X - 70) / 65, (Y - 125) / 50), 0, 1)
    phases = np.random.default_rng(seed).uniform(0, 7, 4)

    def effect(picture, time_s):
        slow, quick, bob, gust = np.sin(np.array([2.1, 4.7, 3.1, 0.5]) * time_s + phases)
        reach = sway * (0.8 + 0.2 * gust)
        return picture * (
            1 - 0.35 * _shifted(leaves * crown, reach * (slow + 0.4 * quick), 0.4 * reach * bob)
        )

    return effect


def specks(per_second, radius, length, speed, frames, slant=0.15, seed=3):
    """Bright blobs or streaks that each last up to `frames` frames, moving `speed` pixels a frame."""

    def effect(picture, time_s):
        for age in range(frames):
            rng = _chance(seed, round(time_s * 10) - age + 10)
            for x, y, turn, life, glow in rng.random((rng.poisson(per_second / 10), 5)):
                if age > life * frames:
                    continue
                dx, dy = np.sin(slant * (2 * turn - 0.5)), np.cos(slant * (2 * turn - 0.5))
                x, y = x * WIDTH + age * speed * dx, y * HEIGHT + age * speed * dy
                reach = length + radius + 2
                near = tuple(slice(max(int(at - reach), 0), max(int(at + reach), 0)) for at in (y, x))
                u, v = X[near] - x, Y[near] - y
                along = np.clip(u * dx + v * dy, 0, length)
                cover = np.clip(radius + 0.5 - np.hypot(u - along * dx, v - along * dy), 0, 1)
                picture[near] += cover * (0.5 + 0.5 * glow) * (250 - picture[near])
        return picture

    return effect


def shake(pixels):
    """The mount swings and rattles by up to `pixels` either way."""

    def effect(picture, time_s):
        rattle = _chance(4, time_s).uniform(-1, 1, 2)
        return _shifted(picture, *pixels * (0.6 * np.sin(np.array([13, 8.3]) * time_s) + 0.4 * rattle))

    return effect


def knocked(right, down):
    return lambda picture, _: _shifted(picture, right, down)


def covered(level):
    """Something on the lens, out of focus, lets a smooth glow through."""
    glow = level * (0.8 + 0.2 * np.sin(X / 90 + Y / 70))
    return lambda picture, _: glow + 0.01 * picture


def clock(start):
    """A burnt-in date and time, which reads `start` at time 0."""

    def effect(picture, time_s):
        left, top, right, bottom = CLOCK_BOX
        picture[top:bottom, left:right] *= 0.4
        for place, letter in enumerate(str(np.datetime64(start, "s") + np.timedelta64(int(time_s), "s"))):
            glyph = picture[top + 2 :, left + 8 * place + 1 :][:10, :6]
            for segment in _GLYPHS.get(letter, ""):
                glyph[_SEGMENTS[int(segment)]] = 245
        return picture

    return effect


def night(picture, time_s):
    """Dim, grainy infrared, with a pair of headlights and their pool of light every 7 s."""
    x = 90 * (time_s % 7) - 80
    beam = np.exp(-(((X - x - 45) / 45) ** 2) - ((Y - 150) / 25) ** 2)
    lamps = sum(np.exp(-((X - x - apart) ** 2 + (Y - 152) ** 2) / 30) for apart in (0, 14))
    grain = _chance(5, time_s).standard_normal(X.shape, np.float32)
    return infrared(picture, time_s) * (0.3 + 1.1 * beam) + 255 * lamps + 5 * grain


def lose_packets(source, target, numbers, keep=0.0):
    """Copy a video, leaving out the numbered packets or keeping only the first share of each."""
    with av.open(source) as before, av.open(target, "w") as after:
        stream = after.add_stream_from_template(before.streams.video[0])
        for number, packet in enumerate(packet for packet in before.demux(video=0) if packet.size):
            if number in numbers:
                if not keep:
                    continue
                whole, packet = packet, av.Packet(bytes(packet)[: int(keep * packet.size)])
                packet.pts, packet.dts, packet.time_base = whole.pts, whole.dts, whole.time_base
            packet.stream = stream
            after.mux(packet)


@dataclass(frozen=True)
class LightChange:
    """An effect: the light goes to `gain` over `ramp_s`, on the left `share` of the view."""

    start_s: float
    gain: float
    ramp_s: float = 0.1
    share: float = 1.0

    def __call__(self, picture, time_s: float):
        gain = np.interp(time_s, (self.start_s, self.start_s + self.ramp_s), (1, self.gain))
        picture[:, : round(self.share * picture.shape[1])] *= float(gain)
        return picture
