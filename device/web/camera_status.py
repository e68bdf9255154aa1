"""How a camera is doing, in words for its owner."""

from typing import Any, NamedTuple

from flask import abort

from oddwatch.device.live.controls import Controls
from oddwatch.device.web.running import running


class _Words(NamedTuple):
    label: str
    tone: str
    """`good`, `wait` or `bad`, which the page colours."""
    advice: str = ""


_HEALTH = {
    "ok": _Words("Watching", "good"),
    "starting": _Words("Starting", "wait", "Waiting for the first pictures."),
    "learning": _Words("Learning", "wait", "There are no events until it knows what is normal here."),
    "offline": _Words(
        "No video", "bad", "Check the camera's power, network and address. oddwatch keeps trying."
    ),
    "frozen": _Words("Picture stuck", "bad", "The same picture keeps coming. Restart the camera."),
    "blocked": _Words("View blocked", "bad", "Clean or uncover the lens, or give the camera more light."),
    "moved": _Words("Camera moved", "bad", "It points elsewhere. Turn it back, or train a new model."),
}
_MOVED_LEARNER = "It points elsewhere. Turn it back, or leave it, and it will learn its new view."
_DISARMED = _Words("Disarmed", "wait", "There are no events and no pictures until you arm it.")
_STOPPED = _Words("Stopped", "bad", "Its recording has ended, or it has failed. See oddwatch's log.")


def controls_of(name: str) -> Controls:
    """The controls of the camera that an address names."""
    return running().controls.get(name) or abort(404, "There is no camera of that name.")


def status(controls: Controls) -> dict[str, Any]:
    """All that changes on a camera's card."""
    camera = controls.camera
    stats = camera.stats(running().outbox)
    words = _STOPPED if camera.finished else _HEALTH[stats.health]
    if words is _HEALTH["moved"] and camera.setup.config.learns:
        words = words._replace(advice=_MOVED_LEARNER)
    if controls.armed is False:
        words = words._replace(label=f"Disarmed · {words.label}") if words.tone == "bad" else _DISARMED
    return {
        "name": camera.setup.name,
        **words._asdict(),
        "notice": camera.notice,
        "learned": stats.learned,
        "score": None if camera.scores.latest is None else round(camera.scores.latest, 2),
        "armed": controls.armed,
        "sensitivity": controls.sensitivity,
        "has_picture": camera.picture.exists,
        "has_model": stats.learned >= 1,  # Until then its bundle is blank, or a draft.
        "live": stats.health != "offline",
    }
