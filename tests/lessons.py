"""Generated days, and a camera that learns from them."""

from dataclasses import replace
from datetime import datetime

import numpy as np

from oddwatch.device.demo.street import ROAD_Y, Street, car, passers_by, walker
from oddwatch.device.learning.learner import Learner
from oddwatch.device.learning.workers import Foreground
from oddwatch.edge import Pipeline

SMALL = {"size": (160, 90), "fps": 5}


def local(day, hour):
    """Unix time on a day from 1, which is a Monday."""
    return datetime(2026, 6, 1).timestamp() + 86400 * (day - 1) + 3600 * hour


def quiet(seconds, seed, **options):
    """The street with few people."""
    return Street(seconds, passers_by(seconds, seed, every_s=15), seed=seed, **SMALL | options)


def to_the_door(seed, start_s=14):
    """Someone walks from the road to a house and back, never in quite the same way."""
    rng = np.random.default_rng(seed)
    path = np.array([(120, ROAD_Y), (200, 52), (120, ROAD_Y)]) + rng.uniform(-5, 5, (3, 2))
    return walker(path.tolist(), start_s, rng.uniform(17, 23), wait_s=rng.uniform(1, 4), seed=seed)


def delivery(seed):
    """A van stops on the road for 25 s, and its driver goes to the door."""
    rng = np.random.default_rng(seed)
    x, y = rng.uniform(-6, 6) + 75, ROAD_Y + rng.uniform(-2, 2)
    van, drive_s = car([(0, 0)], seed=seed), rng.uniform(3.6, 4.4)
    stops = (8, -38, y), (8 + drive_s / 2, x, y), (35, x, y), (35 + drive_s, 360, y)
    return replace(van, waypoints=stops), to_the_door(seed)


def day_of_the_week(day, seconds=45, **options):
    """Yield the time and footage of a few looks at a day with an empty night, and a delivery near 14:00."""
    for hour in 3, 9, 14, 20:
        street = quiet(seconds, seed := 100 * day + hour, **options)
        street = replace(street, actors=()) if hour == 3 else street
        late = np.random.default_rng(seed).uniform(-0.5, 0.5)
        yield local(day, hour + late), street.adding(*delivery(seed)) if hour == 14 else street


class Pupil:
    """Plays streets to a learner, as `replay` does."""

    def __init__(self, folder, given=None, worker=None):
        self.learner = Learner("test", folder, given, worker or Foreground())
        self.pipeline, self.results = Pipeline(self.learner.bundle), []

    def watch(self, street, wall_s=None):
        """Return the last report of each incident."""
        learner, pipeline, self.results = self.learner, self.pipeline, []
        for frame in street.frames() if isinstance(street, Street) else street:
            frame = frame._replace(wall_s=None if wall_s is None else wall_s + frame.time_s)
            if learner.bundle is not pipeline.bundle:
                pipeline.swap(learner.bundle)
            self.results.append(learner.step(pipeline, frame, pipeline.step(*frame)))
        events = [event for result in (*self.results, pipeline.interrupt()) for event in result.events]
        return [event for event in events if event.type == "end"]

    @property
    def healths(self):
        """Those of the latest street, without repeats."""
        return list(dict.fromkeys(result.health for result in self.results))
