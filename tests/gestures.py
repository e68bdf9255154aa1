"""Generated people who do things, and footage of them."""

import math

import numpy as np

from oddwatch.device.demo.street import Actor, Street, Stroke, eastward, walker, westward


def _figure(pose):
    """An actor's shape from a pose: given a phase, the lift of the body and the places of the hands."""

    def shape(travelled, shade):
        lift, hands = pose(travelled * 1000 * 2 * math.pi)
        limbs = [((0, -18), (-4, -1)), ((0, -18), (4, -1)), *(((0, -30), hand) for hand in hands)]
        strokes = [Stroke(*limb, 2.2, shade) for limb in limbs]
        strokes += [Stroke((0, -30), (0, -19), 5, shade + 25), Stroke((0, -38), (0, -38), 3.5, 75)]
        return [
            s._replace(start=(s.start[0], s.start[1] - lift), end=(s.end[0], s.end[1] - lift))
            for s in strokes
        ]

    return shape


def _wave(phase):
    angle = 0.7 + 0.7 * math.sin(phase)
    return 0, [(side * 17 * math.cos(angle), -30 - 17 * math.sin(angle)) for side in (-1, 1)]


POSES = {"wave": _wave, "jump": lambda phase: (6 + 6 * math.sin(phase), [(-6, -17), (6, -17)])}


def doing(action, place, start_s, end_s, seed=0):
    """Someone on the spot. An unseen creep of a thousandth of a pixel for each cycle sets the pace."""
    (x, y), cycles = place, (end_s - start_s) * np.random.default_rng(seed).uniform(0.7, 0.9)
    return Actor(_figure(POSES[action]), ((start_s, x, y), (end_s, x + cycles / 1000, y)), seed)


def example(action, seed):
    rng = np.random.default_rng(seed)
    if action == "walk":
        actor = walker(
            (eastward, westward)[seed % 2](rng.uniform(70, 175)), -4, rng.uniform(17, 23), seed=seed
        )
    else:
        actor = doing(action, (rng.uniform(60, 260), rng.uniform(90, 170)), 0, 5, seed)
    return Street(4, (actor,), seed=seed)
