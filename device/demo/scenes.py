"""The demo's footage."""

from typing import NamedTuple

from oddwatch.device.demo.street import ROAD_Y, Actor, Street, car, cyclist, eastward, passers_by, westward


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
