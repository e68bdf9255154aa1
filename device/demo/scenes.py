"""The demo's footage."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

from oddwatch.device.demo.street import ROAD_Y, Actor, Street, car, cyclist, eastward, passers_by, westward
from oddwatch.edge.frames import Clip, Frame


class Oddity(NamedTuple):
    description: str
    actor: Actor


ODDITIES = (
    Oddity("a cyclist on the pavement", cyclist(westward(margin=18), start_s=5)),
    Oddity("a car on a road that is always empty", car(eastward(ROAD_Y, margin=38), start_s=17)),
)


def ordinary_clips() -> list[Street]:
    """Two minutes of people walking by."""
    return [Street(30, passers_by(30, seed), seed=seed, name=f"ordinary-{seed}") for seed in range(4)]


def staged_clip() -> Street:
    """Other people walking by, and the `ODDITIES`."""
    usual = Street(27, passers_by(27, seed=100), seed=100, name="staged")
    return usual.adding(*(oddity.actor for oddity in ODDITIES))


ROUND_S = 60.0
"""How often each oddity comes in the endless street. They are far enough apart to be separate happenings."""
_LOOP_S = 10 * ROUND_S
_HOURS = 8, 12, 16, 20


@dataclass(frozen=True)
class _Dated:
    street: Street
    start_s: float

    @property
    def name(self) -> str:
        return self.street.name

    def frames(self) -> Iterator[Frame]:
        return (frame._replace(wall_s=self.start_s + frame.time_s) for frame in self.street.frames())


def dated_clips() -> list[Clip]:
    """The ordinary clips, as if each was recorded at another hour yesterday."""
    yesterday = date.today() - timedelta(days=1)
    starts_s = (datetime.combine(yesterday, time(hour)).timestamp() for hour in _HOURS)
    return [_Dated(street, start_s) for street, start_s in zip(ordinary_clips(), starts_s, strict=True)]


def endless_street() -> Street:
    """Walkers and the `ODDITIES` by turns, in a clip whose end runs on into its start."""
    oddities = [
        _later(actor, round_s + 4 + turn * ROUND_S / len(ODDITIES) - actor.start_s)
        for round_s in range(0, int(_LOOP_S), int(ROUND_S))
        for turn, (_, actor) in enumerate(ODDITIES)
    ]
    return _looping(seed=100).adding(*oddities)


def unseen_street() -> Street:
    """Another camera's view of walkers, which loops likewise."""
    return replace(_looping(seed=200), scenery=1)


def _looping(seed: int) -> Street:
    people = [each for each in passers_by(_LOOP_S, seed) if each.start_s >= 0]
    under_way = [_later(each, -_LOOP_S) for each in people if each.end_s > _LOOP_S]
    return Street(_LOOP_S, (*people, *under_way), size=(640, 360), noise=3.0, seed=seed)


def _later(actor: Actor, by_s: float) -> Actor:
    return replace(actor, waypoints=tuple((time_s + by_s, x, y) for time_s, x, y in actor.waypoints))
