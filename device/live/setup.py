"""A site's cameras with their models and sources checked, before anything is started."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from oddwatch.device.areas import read_mask
from oddwatch.device.delivery.mqtt import Broker, parse_broker
from oddwatch.device.frames.sources import Source, parse_source
from oddwatch.device.learning import NO_VIEW
from oddwatch.device.live.config import CameraConfig, CommandLineCamera, Site
from oddwatch.device.live.drawn_areas import Areas
from oddwatch.device.live.state import default_device, state_home
from oddwatch.edge import Pipeline, Settings
from oddwatch.edge.areas import Polygon
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.errors import InputError
from oddwatch.edge.view import View
from oddwatch.export import load
from oddwatch.kernels.flow import CELL


@dataclass(frozen=True)
class CameraSetup:
    """One camera, ready to start."""

    name: str
    config: CameraConfig
    bundle: Bundle
    source: Source

    @property
    def areas(self) -> Areas:
        """The configured zones and ignored areas, apart from a mask."""
        return Areas(self.config.zones, tuple(self.config.ignore))

    def settings(self, bundle: Bundle, drawn: Areas | None = None) -> Settings:
        """The camera's settings for `bundle`, whose working size decides what a mask hides."""
        config, (zones, ignore) = self.config, drawn or self.areas
        hidden = _hidden(config.mask, bundle.view) if config.mask and bundle.view else ()
        return Settings(config.online, (*ignore, *hidden), zones, tuple(config.alert_on), config.sensitivity)


def load_cameras(site: Site, *, name_keys: bool = True) -> list[CameraSetup]:
    """Load each model once, and refuse what cannot work. With `name_keys`, errors say where it is set."""
    setups = []
    shared: Callable[[Path], Bundle] = cache(load)
    by_hash: dict[str, Bundle] = {}
    for name, config in site.cameras.items():
        with _naming(f"cameras.{name}.source", name_keys):
            start = config.start if isinstance(config, CommandLineCamera) else None
            source = parse_source(config.source.get_secret_value(), camera=name, start=start, fps=config.fps)
        with _naming(f"cameras.{name}.model", name_keys):
            bundle = shared(config.model) if config.model else NO_VIEW
        setup = CameraSetup(name, config, by_hash.setdefault(bundle.hash, bundle), source)
        with _naming(f"cameras.{name}", name_keys):
            Pipeline(setup.bundle, settings=setup.settings(setup.bundle))
        setups.append(setup)
    return setups


def device_name(site: Site) -> str:
    """The name in the site's topics."""
    return site.device or default_device(site.state or state_home())


def site_broker(site: Site, *, name_keys: bool = True) -> Broker | None:
    """The site's broker, if it has one."""
    if (mqtt := site.mqtt) is None:
        return None
    with _naming("mqtt", name_keys):
        return parse_broker(
            mqtt.url.get_secret_value(),
            user=None if mqtt.user is None else mqtt.user.get_secret_value(),
            password=None if mqtt.password is None else mqtt.password.get_secret_value(),
            ca_file=mqtt.ca_file,
            cert_file=mqtt.cert_file,
            key_file=mqtt.key_file,
        )


@contextmanager
def _naming(key: str, wanted: bool) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{key}: {error}" if wanted else str(error)) from None


def _hidden(mask: Path, view: View) -> Iterator[Polygon]:
    """Yield a rectangle for each run of cells that the mask hides."""
    from oddwatch.edge.training.masks import mask_cells

    width, height = CELL / view.width, CELL / view.height
    for row, watched in enumerate(mask_cells(read_mask(mask), view)):
        top, bottom = row * height, min((row + 1) * height, 1)
        edges = np.flatnonzero(np.diff(watched, prepend=True, append=True)) * width
        for left, right in np.minimum(edges, 1).reshape(-1, 2).tolist():
            yield (left, top), (right, top), (right, bottom), (left, bottom)
