"""What the service hands to the web page."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from flask import current_app

from oddwatch.device.live.camera import Camera
from oddwatch.device.live.controls import Controls
from oddwatch.device.live.media import Media
from oddwatch.device.store.database import Store
from oddwatch.device.store.outbox import Outbox
from oddwatch.device.store.verdicts import Verdicts


@dataclass(frozen=True)
class Running:
    """The parts of one `run`. Requests use them from the server's threads."""

    cameras: Mapping[str, Camera]
    store: Store
    outbox: Outbox
    verdicts: Verdicts
    media: Media
    call_soon: Callable[[Callable[[], None]], None]
    """Gives a job to the main thread."""
    controls: Mapping[str, Controls] = field(default_factory=dict)


def running() -> Running:
    """The service that the present request is about."""
    found: Running = current_app.extensions["oddwatch"]
    return found
