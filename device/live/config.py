"""The site file: one device, its broker and its cameras. `docs/configuration.md` explains each key."""

import difflib
import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    SecretStr,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from oddwatch.device.areas import parse_settings
from oddwatch.device.delivery.broker import check_client_id
from oddwatch.device.live.listen import Listen, parse_listen
from oddwatch.device.live.state import check_name
from oddwatch.device.urls import looks_like_url
from oddwatch.edge.areas import Polygon
from oddwatch.edge.errors import InputError
from oddwatch.edge.settings import LEAST_SENSITIVITY, MOST_SENSITIVITY
from oddwatch.export.backends import BackendName

MOST_BYTES = 1 << 20
MOST_CAMERAS = 256


def _read_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path} ({error.strerror}); check its name and permissions") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    if len(text) > MOST_BYTES:
        raise InputError(f"{path} is over 1 MB; check that it is the right file")
    return text


def _place(value: object, info: ValidationInfo) -> Path:
    """A path, which starts from the site file's folder."""
    if isinstance(value, Path):
        return value
    if not isinstance(value, str) or not value.strip() or "\0" in value or "://" in value:
        raise ValueError("give the path of a file or folder, in quotes")
    return Path(info.context or "", os.path.expanduser(value))


def _secret(value: object, info: ValidationInfo) -> SecretStr:
    match value:
        case SecretStr():
            return value
        case str():
            return SecretStr(value)
        case {"env": str(name), **rest} if not rest:
            if not os.environ.get(name):
                raise ValueError(f"the environment variable {name} is not set")
            return SecretStr(os.environ[name])
        case {"file": str(name), **rest} if not rest:
            return SecretStr(_read_text(_place(name, info)).rstrip("\n"))
    raise ValueError('give text in quotes, { env = "NAME" } or { file = "PATH" }')


def _not_empty(secret: SecretStr) -> SecretStr:
    if not secret.get_secret_value():
        raise ValueError("it is empty; give one, or leave it out to have one made")
    return secret


def _source(value: object, info: ValidationInfo) -> SecretStr:
    secret = _secret(value, info)
    text = secret.get_secret_value()
    return secret if looks_like_url(text) or not info.context else SecretStr(str(_place(text, info)))


def _area(value: object) -> Polygon:
    """Corners as pairs, as a flat list, or as the text that `--zone` and Frigate take."""
    try:
        return parse_settings((), [str(value)]).ignore[0]
    except InputError as error:
        raise ValueError(str(error).removeprefix("--ignore: ").replace("an ignored area", "it")) from None


def _key(text: str, info: ValidationInfo) -> str:
    """A key's own text stays as it is, and the name of a file starts from the site file's folder."""
    beside = os.path.join(info.context or "", text)
    return beside if os.path.exists(beside) else text


def _topic_prefix(text: str) -> str:
    return "/".join(check_name(level, "prefix") for level in text.split("/"))


def _size(value: object) -> tuple[int, int]:
    match value:
        case [int(width), int(height)] if min(width, height) >= 16 and max(width, height) <= 16384:
            return width, height
    raise ValueError("give the width and height in pixels, as in [1280, 720]")


Place = Annotated[Path, BeforeValidator(_place)]
Secret = Annotated[SecretStr, BeforeValidator(_secret)]
Area = Annotated[Polygon, BeforeValidator(_area)]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, allow_inf_nan=False, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, table: Any) -> Any:
        for key in table if isinstance(table, dict) else ():
            if key not in cls.model_fields:
                near = difflib.get_close_matches(key.lower(), cls.model_fields, 1, 0.7)
                remedy = f"did you mean {near[0]}?" if near else f"choose from {', '.join(cls.model_fields)}"
                raise ValueError(f"unknown key {key[:60]!r}; {remedy}")
        return table


class MqttConfig(_Table):
    """`[mqtt]`"""

    url: Secret
    user: Secret | None = None
    password: Secret | None = None
    client_id: Annotated[str, AfterValidator(check_client_id)] | None = None
    ca_file: Place | None = None
    cert_file: Place | None = None
    key_file: Place | None = None
    home_assistant: bool = True
    discovery_prefix: Annotated[str, AfterValidator(_topic_prefix)] = "homeassistant"


class MediaConfig(_Table):
    """`[media]`"""

    folder: Place | None = None
    quota_mb: int = Field(default=1000, ge=1)


class WebConfig(_Table):
    """`[web]`"""

    listen: Annotated[Listen, PlainValidator(parse_listen)] | None = None
    password: Annotated[Secret, AfterValidator(_not_empty)] | None = None


class FrigateConfig(_Table):
    """`[cameras.NAME.frigate]`"""

    camera: Annotated[str, AfterValidator(lambda name: check_name(name, "camera"))] | None = None
    topic_prefix: Annotated[str, AfterValidator(_topic_prefix)] = "frigate"
    detect_size: Annotated[tuple[int, int], BeforeValidator(_size)] | None = None
    notify_for: list[Annotated[str, Field(min_length=1)]] = []


class CameraConfig(_Table):
    """`[cameras.NAME]`"""

    model: Place | None = None
    learn: bool = False
    false_alarms_per_day: float | None = Field(default=None, gt=0, le=10_000)
    source: Annotated[SecretStr, BeforeValidator(_source)]
    fps: float | None = Field(default=None, ge=0.01, le=1000)
    decode_all: bool = False
    zones: dict[str, Area] = {}
    ignore: list[Area] = []
    mask: Place | None = None
    alert_on: list[str] = []
    sensitivity: float = Field(default=1.0, ge=LEAST_SENSITIVITY, le=MOST_SENSITIVITY)
    online: bool = True
    commands: bool = False
    send_snapshots: bool = False
    save_snapshots: bool | None = None
    save_clips: bool | None = None
    """Unless they are given, both are on with the web page and off without."""
    pre_roll_s: float = Field(default=5.0, ge=0, le=60)
    frigate: FrigateConfig | None = None

    @property
    def learns(self) -> bool:
        """Whether it refits its model on the device."""
        return self.learn or self.model is None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.model is None and not self.learn and "learn" in self.model_fields_set:
            raise ValueError("a camera that does not learn needs a model; add one, or leave out `learn`")
        if self.false_alarms_per_day and not self.learns:
            raise ValueError("false_alarms_per_day is for a camera that learns; give it to `oddwatch train`")
        return self


class CommandLineCamera(CameraConfig):
    """A camera that is given without a site file, and whose recording can be dated."""

    start: float | None = None


class Site(_Table):
    """The whole file."""

    device: Annotated[str, AfterValidator(lambda name: check_name(name, "device"))] | None = None
    state: Place | None = None
    backend: BackendName = "numba"
    metrics_port: int | None = Field(default=None, ge=1, le=65535)
    trusted_keys: list[Annotated[str, AfterValidator(_key)]] = []
    mqtt: MqttConfig | None = None
    media: MediaConfig = MediaConfig()
    web: WebConfig = WebConfig()
    cameras: dict[Annotated[str, AfterValidator(lambda name: check_name(name, "camera"))], CameraConfig]

    @model_validator(mode="after")
    def _check(self) -> "Site":
        if not 1 <= len(self.cameras) <= MOST_CAMERAS:
            raise ValueError(f"give 1 to {MOST_CAMERAS} cameras, each under its own [cameras.NAME]")
        needs_broker = {"trusted_keys": bool(self.trusted_keys)}
        for name, camera in self.cameras.items():
            needs_broker[f"cameras.{name}.commands"] = camera.commands
            needs_broker[f"cameras.{name}.send_snapshots"] = camera.send_snapshots
            needs_broker[f"cameras.{name}.frigate"] = camera.frigate is not None
        for key, used in needs_broker.items():
            if used and self.mqtt is None:
                raise ValueError(f"{key} needs a broker; add [mqtt] with its url")
        return self


def read_site(path: Path) -> Site:
    """Read and check a site file. An InputError names the key at fault, and quotes no secret."""
    try:
        return Site.model_validate(tomllib.loads(_read_text(path)), context=path.absolute().parent)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}; correct that line") from None
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(str(part) for part in first["loc"] if part != "[key]")
        table = f"write it as a table, headed [{'cameras.NAME' if key == 'cameras' else key}]"
        causes = {"missing": "it is missing; add it", "dict_type": table, "model_type": table}
        cause = causes.get(first["type"]) or first["msg"].removeprefix("Value error, ")
        raise InputError(": ".join(filter(None, [str(path), key, cause]))) from None
