"""Generated tracks: the source's five clusters with strays, and walkers as a camera's tracker sees them."""

import numpy as np

from oddwatch.edge.tracks.paths import Tracks

EAST, WEST = [(0, 80), (320, 80)], [(320, 125), (0, 125)]
ODD_WALKS = {
    "turning back": [(0, 80), (160, 80), (0, 82)],
    "unusual route or pace": [(0, 80), (130, 80), (190, 125), (320, 125)],
    "weaving": [
        (0, 80),
        (80, 80),
        *((96 + 16 * i, 80 + 8 * (-1) ** i) for i in range(8)),
        (224, 80),
        (320, 80),
    ],
}


def walk(corners, rng, speed=20.0, pause_s=0.0, jitter=1.0):
    """Return a track at 10 frames a second, with any pause half-way."""
    corners = np.array(corners, float)
    along = np.r_[0, np.cumsum(np.hypot(*np.diff(corners, axis=0).T))] / speed
    time = np.arange(0, along[-1] + pause_s, 0.1)
    walked = time - np.clip(time - along[-1] / 2, 0, pause_s)
    path = np.column_stack([np.interp(walked, along, axis) for axis in corners.T])
    return np.column_stack([time, path + rng.normal(0, jitter, path.shape)])


def lane_walkers(count, rng, **options):
    routes = [[(x, y + rng.uniform(-5, 5)) for x, y in (EAST, WEST)[i % 2]] for i in range(count)]
    return Tracks.of(walk(route, rng, 20 * rng.uniform(0.85, 1.15), **options) for route in routes)


def clusters(seed, each=50, strays=10, noise=0.02):
    """Return two sets of (X, strange) on the same five routes. A row is 16 x and then 16 y.

    Routes and strays alike are cubic curves with random control points in the unit square.
    """
    rng = np.random.default_rng(seed)
    t = np.linspace(0, 1, 16)
    curve = np.array([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    routes = np.repeat(rng.random((5, 2, 4)), each, axis=0)

    def draw():
        controls = np.concatenate(
            [routes + rng.normal(0, 2 * noise, routes.shape), rng.random((strays, 2, 4))]
        )
        X = (controls @ curve).reshape(-1, 32)
        return X + rng.normal(0, noise, X.shape), np.arange(len(X)) >= len(routes)

    return draw(), draw()


def as_tracks(X):
    return Tracks.of(np.column_stack([np.arange(16), *row.reshape(2, 16)]) for row in X)
