"""A bundle with every part, and footage that raises every kind of event."""

from dataclasses import replace

from oddwatch.device.demo.street import EAST_Y, WEST_Y, Street, cyclist, walker, westward
from oddwatch.device.frames.encode import write_video
from oddwatch.edge.actions.training import describe_clip, fit_actions
from tests.gestures import doing, example

ALERT_ON = "wave"
KINDS = {"motion", "change", "trajectory", "action"}


def with_actions(bundle):
    actions = [action for action in ("wave", "jump", "walk") for _ in range(4)]
    examples = [(action, describe_clip(example(action, seed))) for seed, action in enumerate(actions)]
    return replace(bundle, actions=fit_actions(examples))


def _parcel(picture, time_s):
    if time_s > 3:
        picture[146:172, 30:62] = 235
        picture[152:166, 38:54] = 20
    return picture


def write_clip(path):
    u_turn = [(-12, EAST_Y), (170, EAST_Y), (185, 97), (170, WEST_Y), (-12, WEST_Y)]
    actors = walker(u_turn, 1), cyclist(westward(margin=18), 22), doing(ALERT_ON, (240, 138), 30, 36, 61)
    street = Street(45, actors).adding(_parcel)
    write_video(path, street.pictures(), street.fps)
    return path
