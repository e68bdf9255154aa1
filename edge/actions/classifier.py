"""Names what an actor in a scene is doing."""

from typing import Self

from oddwatch.edge.actions.model import ActionModel, Classification
from oddwatch.edge.backend import Backend
from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Region
from oddwatch.edge.scene import Scene


class ActionClassifier:
    """Classifies a region of the scene's last seconds, when asked."""

    def __init__(self, model: ActionModel, scene: Scene, backend: Backend | None) -> None:
        self._nearest = backend.nearest(model.dictionary) if backend else model.dictionary.nearest
        self._model, self._history = model, scene.use_history()

    @classmethod
    def of(cls, model: ActionModel | None, scene: Scene, backend: Backend | None) -> Self | None:
        """Return None unless the model was trained on video."""
        return cls(model, scene, backend) if model and model.for_camera else None

    def classify(self, box: Region) -> Classification | None:
        """Classify the actor that is in `box` now, unless it has moved too little."""
        descriptor = self._history.describe(box)
        return None if descriptor is None else self._model.vote(*self._nearest(descriptor[None]))


def check_actions(model: ActionModel | None, wanted: tuple[str, ...]) -> None:
    """Refuse to alert on an action that the model cannot see."""
    known = model.classes if model and model.for_camera else ()
    if wanted and not known:
        raise InputError(
            "this model knows no actions to alert on; add them with `oddwatch actions train --base`"
        )
    for action in wanted:
        if action not in known:
            raise InputError(f"this model has no action {action!r}; choose from {', '.join(known)}")
