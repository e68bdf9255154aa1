"""Learning actions from example clips."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddwatch.edge.actions.model import DESCRIPTOR, ActionModel
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Clip, Floats
from oddwatch.edge.pipeline import Pipeline
from oddwatch.edge.training.dictionary import fit_dictionary
from oddwatch.edge.training.passes import choose_view
from oddwatch.kernels.gestures import LENGTH
from oddwatch.kernels.tracking import LEAST_CELLS

Example = tuple[str, Floats]
"""An action, and what `describe_clip` made of a clip of it."""

MOST_WINDOWS = 8
FOLDS = 5
_RUNS = 4
_STEP_S = 0.35
_FULL = 0.6
"""Windows that hold less than this share of the motion in a clip's fullest show only a start or an end."""


class TrainedActions(NamedTuple):
    """A model, and how well such a model names clips that it has not seen."""

    model: ActionModel
    accuracy: float
    confusion: NDArray[np.int64]
    """(c, c + 1) clips of each action by the answer given; the last column is "unknown"."""


def describe_clip(clip: Clip) -> Floats:
    """Describe the largest actor at up to `MOST_WINDOWS` moments, as a live camera would: (windows, p)."""
    pipeline = Pipeline(Bundle(choose_view(clip)))
    scene, history = pipeline.scene, pipeline.scene.use_history()
    windows: list[tuple[float, Floats]] = []
    due_s, step_s = 0.0, _STEP_S
    for frame in clip.frames():
        if not pipeline.step(*frame).analysed or frame.time_s < due_s or scene.moving < LEAST_CELLS:
            continue
        if (box := history.busiest()) and (descriptor := history.describe(box)) is not None:
            windows.append((history.described_s, descriptor))
            if len(windows) > 8 * MOST_WINDOWS:
                windows, step_s = windows[::2], 2 * step_s
            due_s = frame.time_s + step_s
    fullest_s = max((moved_s for moved_s, _ in windows), default=0)
    rows = np.array([row for moved_s, row in windows if moved_s >= _FULL * fullest_s], np.float32)
    kept = np.linspace(0, len(rows) - 1, min(len(rows), MOST_WINDOWS)).round().astype(int)
    return np.reshape(rows[kept], (-1, LENGTH))


def fit_actions(examples: Sequence[Example]) -> ActionModel:
    """Learn from every example.

    Neighbouring clips of an action are often takes by one person. They are held out together when the
    distance for "unknown" is calibrated, so that it leaves room for someone new.
    """
    actions, descriptors = zip(*examples, strict=True)
    labels = np.unique(actions, return_inverse=True)[1]
    runs = labels * _RUNS
    for label, count in enumerate(np.bincount(labels)):
        runs[labels == label] += np.arange(count) * _RUNS // count
    clips = np.repeat(np.arange(len(examples)), [len(rows) for rows in descriptors])
    dictionary = fit_dictionary(np.vstack(descriptors), np.array(actions)[clips], groups=runs[clips])
    return ActionModel(dictionary, DESCRIPTOR)


def train_actions(examples: Sequence[Example]) -> TrainedActions:
    """Learn from every example, and cross-validate with whole clips held out."""
    counts = Counter(action for action, rows in examples if len(rows))
    if len(counts) < 2 or min(counts.values()) < 2 or counts.total() < len(examples):
        raise InputError("expected two or more actions, each with two or more clips in which something moves")
    model = fit_actions(examples)
    ordered, classes = sorted(examples, key=lambda example: example[0]), model.classes
    confusion = np.zeros((len(classes), len(classes) + 1), np.int64)
    for fold in range(FOLDS):
        if held := ordered[fold::FOLDS]:
            trial = fit_actions([example for i, example in enumerate(ordered) if i % FOLDS != fold])
            for action, rows in held:
                answer, distance = trial.classify(rows)
                confusion[classes.index(action), classes.index(answer) if distance < 1 else -1] += 1
    return TrainedActions(model, float(np.trace(confusion) / len(examples)), confusion)
