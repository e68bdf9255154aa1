"""Commands that send models to devices."""

import time
from pathlib import Path
from typing import Annotated

import typer

from oddwatch.device.cli.arguments import Model, check_positive
from oddwatch.device.cli.logs import sparing_logs


def keygen(
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="KEY", help="The private key. The public one is KEY.pub."),
    ],
) -> None:
    """Make a pair of keys for signing deployed models.

    Example: oddwatch keygen -o fleet.key
    """
    from oddwatch.device.fleet.signing import generate, public_path

    public = generate(output)
    print(f"Wrote {output}, which must stay secret, and {public_path(output)}.")
    print(f'In each device\'s configuration:\ntrusted_keys = ["{public}"]')


def deploy(
    context: typer.Context,
    model: Model,
    devices: Annotated[list[str], typer.Option("--device", metavar="NAME", help="Repeatable.")],
    camera: Annotated[str, typer.Option(metavar="NAME", help="The camera whose model is replaced.")],
    mqtt: Annotated[
        str, typer.Option(metavar="URL", envvar="ODDWATCH_MQTT", help="mqtt://USER:PASSWORD@HOST:PORT.")
    ],
    key: Annotated[Path, typer.Option("--key", metavar="KEY", help="A private key from `oddwatch keygen`.")],
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="Give up on a device that is silent for this long.")
    ] = 20.0,
    client_id: Annotated[
        str | None, typer.Option(metavar="ID", help="The MQTT client id, which must not be a device's.")
    ] = None,
    ca_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The authority that signed the broker's certificate.")
    ] = None,
    cert_file: Annotated[Path | None, typer.Option(metavar="FILE", help="A TLS client certificate.")] = None,
    key_file: Annotated[Path | None, typer.Option(metavar="FILE", help="That certificate's key.")] = None,
) -> None:
    """Send a signed model to running devices. Exits with 1 if any did not confirm.

    Example: oddwatch deploy yard.npz --device pi-1 --camera yard --mqtt mqtt://broker --key fleet.key
    """
    check_positive(timeout, "--timeout")
    from oddwatch.device.delivery.mqtt import Publisher, parse_broker
    from oddwatch.device.fleet.deploy import read_bundle_file, send_to_all
    from oddwatch.device.fleet.signing import read_signer
    from oddwatch.device.live.state import check_name

    devices = [check_name(device, "device") for device in dict.fromkeys(devices)]
    check_name(camera, "camera")
    broker = parse_broker(mqtt, ca_file=ca_file, cert_file=cert_file, key_file=key_file)
    sign, bundle = read_signer(key), read_bundle_file(model)
    context.with_resource(sparing_logs())
    publisher = Publisher(broker, None, client_id=client_id)
    publisher.start(must_connect=True)
    confirmed = 0
    try:
        for outcome in send_to_all(publisher, bundle, devices, camera, sign, timeout):
            print(f"{outcome.device}: {outcome.text}.", flush=True)
            confirmed += outcome.confirmed
    finally:
        deadline = time.monotonic() + 1
        publisher.close(lambda: time.monotonic() > deadline)
    if len(devices) > 1:
        print(f"{confirmed} of {len(devices)} devices confirmed.")
    if confirmed < len(devices):
        raise typer.Exit(1)
