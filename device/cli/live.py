"""Commands that publish events."""

from pathlib import Path
from typing import Annotated

import typer

from oddwatch.device.cli.arguments import AlertOn, Backend, DecodeAll, Fps, Ignore, Start, Zones
from oddwatch.device.cli.console import progress_bar, sparing_logs
from oddwatch.device.live.listen import Listen, parse_listen
from oddwatch.device.signals import exit_on_stop_signal
from oddwatch.edge.errors import InputError


def demo(
    web: Annotated[bool, typer.Option("--web", help="Keep playing, and show it on the web page.")] = False,
) -> None:
    """See it work on a drawn street, with no camera or broker.

    Example: oddwatch demo
    """
    if web:
        from oddwatch.device.demo.web import show_page

        with sparing_logs():
            show_page(progress_bar())
        return

    from oddwatch.device.demo.show import show

    with progress_bar() as progress:
        show(progress)


def run(
    context: typer.Context,
    model: Annotated[
        str | None,
        typer.Argument(metavar="[MODEL]", help="A bundle. Without one, the camera learns."),
    ] = None,
    source: Annotated[
        str | None,
        typer.Argument(
            metavar="SOURCE", envvar="ODDWATCH_SOURCE", help="An RTSP or HTTP URL, a V4L2 device or a VIDEO."
        ),
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="SITE.toml", help="Watch all the cameras in this file instead.")
    ] = None,
    mqtt: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            envvar="ODDWATCH_MQTT",
            help="mqtt://USER:PASSWORD@HOST:PORT. Without it, events are printed.",
        ),
    ] = None,
    client_id: Annotated[
        str | None, typer.Option(metavar="ID", help="The MQTT client id. By default, a random one.")
    ] = None,
    device: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default, the host name and a stored suffix.")
    ] = None,
    camera: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default, the model's name or else the host's.")
    ] = None,
    state: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Where to keep what must outlast a restart.")
    ] = None,
    learn: Annotated[bool, typer.Option("--learn", help="Start from MODEL, and go on learning.")] = False,
    web: Annotated[
        str | None,
        typer.Option(metavar="[HOST:]PORT", help="Serve the web page. HOST is 127.0.0.1 unless given."),
    ] = None,
    start: Start = None,
    fps: Fps = None,
    decode_all: DecodeAll = False,
    zones: Zones = None,
    ignore: Ignore = None,
    alert_on: AlertOn = None,
    backend: Backend = "numba",
    no_home_assistant: Annotated[
        bool, typer.Option("--no-home-assistant", help="Do not announce the camera to Home Assistant.")
    ] = False,
) -> None:
    """Watch one camera or a whole site, and publish events over MQTT.

    Example: oddwatch run rtsp://camera/substream --camera yard --mqtt mqtt://broker
    """
    context.with_resource(exit_on_stop_signal())
    listen = None if web is None else parse_listen(web)
    if config is not None:
        _run_site(config, _typed(context), {"backend": backend, "state": state}, listen, decode_all)
        return
    if model is not None and "SOURCE" not in _typed(context) and _is_source(model, has_source=bool(source)):
        model, source = None, model
    if source is None:
        context.fail("Missing argument 'SOURCE': give SOURCE, MODEL SOURCE, or --config.")

    from pydantic import SecretStr

    from oddwatch.device.areas import parse_settings
    from oddwatch.device.delivery.broker import check_client_id
    from oddwatch.device.live.config import CommandLineCamera, MqttConfig, Site, WebConfig
    from oddwatch.device.live.service import run_site
    from oddwatch.device.live.state import check_name, name_from

    settings = parse_settings(zones or (), ignore or (), alert_on or ())
    keys = CommandLineCamera(
        model=None if model is None else Path(model),
        source=SecretStr(source),
        start=start,
        decode_all=decode_all,
    )
    keys = keys.model_copy(update={**vars(settings), "fps": fps, "learn": learn or model is None})
    broker = None
    if client_id is not None:
        check_client_id(client_id)
    if mqtt is not None:
        broker = MqttConfig(url=SecretStr(mqtt), client_id=client_id, home_assistant=not no_home_assistant)
    elif client_id is not None:
        raise InputError("A client id needs a broker: give --mqtt too.")
    device = None if device is None else check_name(device, "device")
    camera = name_from(_stem(model or source)) if camera is None else check_name(camera, "camera")
    page = WebConfig(listen=listen)
    site = Site(device=device, state=state, backend=backend, mqtt=broker, web=page, cameras={camera: keys})
    with sparing_logs():
        run_site(site, configured=False)


def _is_source(argument: str, has_source: bool) -> bool:
    """Whether a lone argument is no model. Where the environment gives a source, any file is one."""
    from oddwatch.device.urls import looks_like_url

    if looks_like_url(argument) or argument.startswith("/dev/"):
        return True
    return not has_source and Path(argument).suffix.lower() not in (".npz", ".onnx")


def _stem(text: str) -> str:
    """Return what a camera is named after. The rest of a URL may be secret."""
    from oddwatch.device.frames.sources import parse_camera_url

    url = parse_camera_url(text)
    return url.host if url else Path(text).stem


def _typed(context: typer.Context) -> list[str]:
    """The options and arguments that were given on the command line."""
    return [
        parameter.opts[0] if parameter.opts[0].startswith("-") else parameter.opts[0].upper()
        for parameter in context.command.params
        if getattr(context.get_parameter_source(parameter.name or ""), "name", "") == "COMMANDLINE"
    ]


def _run_site(
    config: Path, typed: list[str], given: dict[str, object], listen: Listen | None, decode_all: bool
) -> None:
    allowed = "--config", "--backend", "--state", "--web", "--decode-all"
    if extra := [name for name in typed if name not in allowed]:
        raise InputError(f"{extra[0]} cannot be given with --config: set it in {config}.")

    from oddwatch.device.live.config import read_site
    from oddwatch.device.live.service import run_site

    site = read_site(config)
    if decode_all:
        cameras = {name: each.model_copy(update={"decode_all": True}) for name, each in site.cameras.items()}
        site = site.model_copy(update={"cameras": cameras})
    if listen:
        site = site.model_copy(update={"web": site.web.model_copy(update={"listen": listen})})
    with sparing_logs():
        run_site(site.model_copy(update={key: given[key] for key in given if f"--{key}" in typed}))
