"""A synthetic street, seeded and composable, that looks the same at any size and frame rate.

Places are in pixels of a 320x180 view, and times in seconds. People keep to two pavement lanes,
eastward on the far one and westward on the near one; the road below them is normally empty.

    usual = Street(seconds=30, actors=passers_by(30, seed=1))
    staged = usual.adding(walker([(330, EAST_Y), (-10, EAST_Y)], start_s=5))     # the wrong way
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from oddwatch.edge.frames import Bytes, Floats, Frame

WIDTH, HEIGHT = 320, 180
EAST_Y, WEST_Y, ROAD_Y = 78.0, 116.0, 166.0
"""Where feet and wheels touch the ground."""
WALKING_SPEED = 20.0

Point = tuple[float, float]
Effect = Callable[[Floats, float], Floats]
"""Takes the picture and the time, and returns the picture that the sensor sees."""


class Stroke(NamedTuple):
    """A thick line with round ends, placed from an actor's ground point. It faces east; y points down."""

    start: Point
    end: Point
    radius: float
    shade: float


@dataclass(frozen=True)
class Actor:
    """Something that appears at its first waypoint and vanishes at its last."""

    shape: Callable[[float, float], list[Stroke]]
    """Strokes, given the distance travelled and the actor's shade."""
    waypoints: tuple[tuple[float, float, float], ...]
    """Time, x and y of the ground point."""
    seed: int = 0

    @property
    def start_s(self) -> float:
        return self.waypoints[0][0]

    @property
    def end_s(self) -> float:
        return self.waypoints[-1][0]

    def position(self, time_s: float) -> Point:
        """The ground point at a time."""
        times, xs, ys = np.array(self.waypoints).T
        return float(np.interp(time_s, times, xs)), float(np.interp(time_s, times, ys))

    def draw(self, picture: Floats, time_s: float) -> None:
        """Paint onto a picture of the whole view, with soft edges so that motion is finer than a pixel."""
        times, xs, ys = np.array(self.waypoints).T
        travelled = np.interp(time_s, times, np.cumsum(np.hypot(_steps(xs), _steps(ys))))
        heading = _steps(xs)[: np.searchsorted(times, time_s) + 1]
        facing = -1.0 if heading.any() and heading[heading != 0][-1] < 0 else 1.0
        shade, stride_offset, *weave = np.random.default_rng(self.seed).random(4).tolist()
        strokes = self.shape(float(travelled) + 20 * stride_offset, 20 + 50 * shade)

        x, y = self.position(time_s)
        height, width = picture.shape
        u = ((np.arange(width, dtype=np.float32) + 0.5) * (WIDTH / width) - x) * facing
        v = (np.arange(height, dtype=np.float32) + 0.5) * (HEIGHT / height) - y
        ends = np.array([(stroke.start, stroke.end) for stroke in strokes])
        margin = max(stroke.radius for stroke in strokes) + 2
        low, high = ends.min((0, 1)) - margin, ends.max((0, 1)) + margin
        columns, rows = (np.flatnonzero((low[i] < at) & (at < high[i])) for i, at in enumerate((u, v)))
        if not (columns.size and rows.size):
            return
        patch = picture[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        u, v = u[None, columns], v[rows, None]
        cloth = 18 * np.sin(u * (0.7 + 0.4 * weave[0]) + 1) * np.sin(v * (0.6 + 0.4 * weave[1]))
        for (x0, y0), (x1, y1), radius, tone in strokes:
            dx, dy = x1 - x0, y1 - y0
            along = np.clip(((u - x0) * dx + (v - y0) * dy) / (dx * dx + dy * dy + 1e-6), 0, 1)
            distance = np.hypot(u - x0 - along * dx, v - y0 - along * dy)
            patch += np.clip((radius - distance) * (height / HEIGHT) + 0.5, 0, 1) * (tone + cloth - patch)


def walker(
    path: Sequence[Point], start_s: float = 0, speed: float = WALKING_SPEED, wait_s: float = 0, seed: int = 0
) -> Actor:
    """A person who follows `path`, and stands for `wait_s` at each point between its ends."""
    return Actor(_person, _schedule(path, start_s, speed, wait_s), seed)


def cyclist(path: Sequence[Point], start_s: float = 0, speed: float = 65, seed: int = 0) -> Actor:
    """A person on a bicycle."""
    return Actor(_bicycle, _schedule(path, start_s, speed), seed)


def car(path: Sequence[Point], start_s: float = 0, speed: float = 80, seed: int = 0) -> Actor:
    """A car, 70 pixels long."""
    return Actor(_car, _schedule(path, start_s, speed), seed)


def box(place: Point, start_s: float = 0, end_s: float = 1e9, seed: int = 0) -> Actor:
    """A parcel that lies still."""
    return Actor(_parcel, ((start_s, *place), (end_s, *place)), seed)


def eastward(y: float = EAST_Y, margin: float = 12) -> list[Point]:
    """A path across the whole view, from and to `margin` outside it."""
    return [(-margin, y), (WIDTH + margin, y)]


def westward(y: float = WEST_Y, margin: float = 12) -> list[Point]:
    """The reverse of `eastward`."""
    return eastward(y, margin)[::-1]


def passers_by(seconds: float, seed: int = 0, every_s: float = 6) -> tuple[Actor, ...]:
    """Ordinary traffic, already under way at time 0: one walker about `every_s` in each lane."""
    people = []
    for lane, path in enumerate((eastward(), westward())):
        rng = np.random.default_rng([seed, lane])
        start_s = -WIDTH / WALKING_SPEED
        while (start_s := start_s + every_s * rng.uniform(0.5, 1.5)) < seconds:
            own_path = [(x, y + rng.uniform(-5, 5)) for x, y in path]
            speed = WALKING_SPEED * rng.uniform(0.85, 1.15)
            people.append(walker(own_path, start_s, speed, seed=int(rng.integers(2**31))))
    return tuple(people)


@dataclass(frozen=True)
class Street:
    """A clip of the street. It can go straight to training, to a `Pipeline` or into a video file."""

    seconds: float
    actors: tuple[Actor, ...] = ()
    effects: tuple[Effect, ...] = ()
    size: tuple[int, int] = (WIDTH, HEIGHT)
    fps: float = 10.0
    noise: float = 1.5
    """Standard deviation of the sensor's noise, in grey levels."""
    seed: int = 0
    """Of the noise."""
    scenery: int = 0
    """Another number gives another camera's view."""
    name: str = "street"

    def adding(self, *extras: Actor | Effect) -> "Street":
        """The same clip with further actors and effects."""
        actors = tuple(extra for extra in extras if isinstance(extra, Actor))
        effects = tuple(extra for extra in extras if not isinstance(extra, Actor))
        return replace(self, actors=self.actors + actors, effects=self.effects + effects)

    def frames(self) -> Iterator[Frame]:
        """Every picture with its time."""
        return (Frame(picture, index / self.fps) for index, picture in enumerate(self.pictures()))

    def pictures(self) -> Iterator[Bytes]:
        """Every picture, (height, width) in full range."""
        background = _background(*self.size, self.scenery)
        rng = np.random.default_rng(self.seed)
        # A random window on one long run of noise costs far less than new noise for each picture.
        grain = rng.standard_normal(4 * background.size, np.float32) * self.noise + 0.5
        for index in range(round(self.seconds * self.fps)):
            time_s = index / self.fps
            picture = background.copy()
            present = [actor for actor in self.actors if actor.start_s <= time_s <= actor.end_s]
            for actor in sorted(present, key=lambda actor: actor.position(time_s)[1]):
                actor.draw(picture, time_s)
            for effect in self.effects:
                picture = effect(picture, time_s)
            window = grain[rng.integers(3 * picture.size) :][: picture.size].reshape(picture.shape)
            yield np.clip(picture + window, 0, 255).astype(np.uint8)


def _steps(values: Floats) -> Floats:
    return np.diff(values, prepend=values[0])


def _schedule(
    path: Sequence[Point], time_s: float, speed: float, wait_s: float = 0
) -> tuple[tuple[float, float, float], ...]:
    waypoints = [(time_s, *path[0])]
    for index in range(1, len(path)):
        time_s += math.dist(path[index - 1], path[index]) / speed
        waypoints.append((time_s, *path[index]))
        if wait_s and index < len(path) - 1:
            time_s += wait_s
            waypoints.append((time_s, *path[index]))
    return tuple(waypoints)


def _background(width: int, height: int, scenery: int) -> Floats:
    """House fronts, pavement and road, as a function of place so that every size shows the same view."""
    rng = np.random.default_rng(scenery)
    x = (np.arange(width)[None, :] + 0.5) * (WIDTH / width)
    y = (np.arange(height)[:, None] + 0.5) * (HEIGHT / height)
    picture = np.interp(y, (44, 46, 128, 130, 132, 134), (120, 165, 160, 200, 200, 105)) + 0 * x
    windows = np.clip(4 * np.sin(x * rng.uniform(0.15, 0.25) + rng.uniform(0, 6)), 0, 1)
    picture -= 55 * windows * np.interp(y, (10, 12, 32, 34), (0, 1, 1, 0))
    picture += 90 * np.clip(6 * np.sin(x / 7), 0, 1) * np.interp(y, (154, 155, 157, 158), (0, 1, 1, 0))
    for across, down, phase, other_phase in rng.uniform(0, 1, (24, 4)):
        picture += 3 * np.sin(x * across**2 * 1.3 + 7 * phase) * np.sin(y * down**2 * 1.3 + 7 * other_phase)
    return np.asarray(picture, np.float32)


def _person(travelled: float, shade: float) -> list[Stroke]:
    swing = 4 * math.sin(travelled / 3.2)
    return [
        Stroke((0, -13), (-swing, -1), 1.7, shade),
        Stroke((0, -13), (swing, -1), 1.7, shade + 15),
        Stroke((0, -21), (0, -14), 4, shade + 25),
        Stroke((0, -21), (-0.7 * swing, -13), 1.3, shade),
        Stroke((0.5, -27), (0.5, -27), 2.8, 75),
    ]


def _bicycle(travelled: float, shade: float) -> list[Stroke]:
    pedal = (3 * math.cos(travelled / 6), 3 * math.sin(travelled / 6) - 6)
    return [
        *(Stroke((x, -6), (x, -6), r, tone) for x in (-10, 10) for r, tone in ((6, 30), (4, 130))),
        Stroke((-10, -6), (8, -17), 1.2, 40),
        Stroke((-3, -17), pedal, 1.8, shade),
        Stroke((-3, -18), (3, -25), 4, shade + 25),
        Stroke((6, -30), (6, -30), 2.8, 75),
    ]


def _car(travelled: float, shade: float) -> list[Stroke]:
    return [
        Stroke((-14, -22), (8, -22), 9, 260 - shade),
        Stroke((-27, -13), (27, -13), 8, 260 - shade),
        *(Stroke((x, -24), (x + 6, -24), 4, 50) for x in (-14, 2)),
        *(Stroke((x, -6), (x, -6), r, tone) for x in (-20, 20) for r, tone in ((6, 25), (2.5, 170))),
    ]


def _parcel(travelled: float, shade: float) -> list[Stroke]:
    return [Stroke((-6, y), (6, y), 2.5, shade + 10) for y in (-2.5, -6, -9.5)]
