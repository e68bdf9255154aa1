from dataclasses import replace

import numpy as np
import pytest

from oddwatch.device.demo.street import Street, car, eastward, walker
from oddwatch.edge.actions.model import ActionModel
from oddwatch.edge.actions.training import MOST_WINDOWS, describe_clip, train_actions
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.errors import InputError
from oddwatch.edge.pipeline import Pipeline
from oddwatch.edge.training.dictionary import fit_dictionary
from oddwatch.edge.training.passes import choose_view
from oddwatch.export import load, save
from tests.gestures import doing, example

ACTIONS = "jump", "walk", "wave"


@pytest.fixture(scope="module")
def trained():
    return train_actions([(a, describe_clip(example(a, seed))) for a in ACTIONS for seed in range(6)])


def watched(clip):
    pipeline = Pipeline(Bundle(choose_view(clip)))
    history = pipeline.scene.use_history()
    for frame in clip.frames():
        pipeline.step(*frame)
    return history


def test_cross_validation_counts_each_clip_once(trained):
    assert trained.confusion.sum(axis=1).tolist() == [6, 6, 6]
    assert trained.accuracy >= 0.9


@pytest.mark.parametrize("action", ACTIONS)
@pytest.mark.parametrize(
    "change",
    [
        {},
        {"size": (256, 144)},
        {"size": (1280, 720)},
        {"fps": 25},
        {"fps": 6},
        {"seconds": 2},
        {"scenery": 3},
    ],
    ids=str,
)
def test_an_action_is_named_in_another_place_size_length_and_rate(trained, action, change):
    assert trained.model.classify(describe_clip(replace(example(action, 21), **change))).action == action


def test_something_else_is_unknown(trained):
    verdict = trained.model.classify(describe_clip(Street(4, (car(eastward(150), -1, 50),))))
    assert verdict.action == "unknown"
    assert verdict.distance >= 1


def test_part_of_an_actor_is_enough_and_others_are_ignored(trained):
    waver, passer = doing("wave", (240, 100), 0, 5), walker(eastward(160), -4, 20)
    alone = watched(Street(4, (waver,))).describe((220, 50, 260, 100))
    history = watched(Street(4, (waver, passer, doing("jump", (60, 100), 0, 5))))
    assert history.describe((246, 56, 256, 68)) @ alone > 0.99
    x, y = passer.position(3.9)
    assert trained.model.classify(history.describe((x - 5, y - 15, x + 5, y))).action == "walk"
    assert trained.model.classify(history.describe((55, 60, 65, 75))).action == "jump"
    assert history.describe((290, 150, 310, 170)) is None


def test_old_or_forgotten_motion_is_not_described():
    waver, everything = doing("wave", (100, 100), 0, 3), (0, 0, 320, 180)
    assert watched(Street(7, (waver,))).describe(everything) is None
    history = watched(Street(3, (waver,)))
    assert history.describe(everything) is not None
    history.forget()
    assert history.describe(everything) is None


def test_a_still_clip_has_no_windows_and_a_long_one_few():
    assert not len(describe_clip(Street(3)))
    assert len(describe_clip(Street(40, (doing("wave", (100, 100), 0, 40),)))) == MOST_WINDOWS


def test_two_clips_of_two_actions_train_and_fewer_are_refused():
    examples = [(a, describe_clip(example(a, seed))) for a in ACTIONS[:2] for seed in range(2)]
    assert train_actions(examples).confusion.sum() == 4
    with pytest.raises(InputError, match="two or more clips"):
        train_actions(examples[1:])


def test_a_saved_model_says_whether_it_suits_a_camera(trained, tmp_path):
    own = fit_dictionary(np.random.default_rng(0).normal(size=(20, 5)), np.arange(20) % 2)
    for model, for_camera in ((trained.model, True), (own, False)):
        save(model, tmp_path / "model.npz")
        assert load(tmp_path / "model.npz").actions.for_camera == for_camera
    with pytest.raises(ValueError, match="another descriptor"):
        ActionModel(own, trained.model.descriptor)
