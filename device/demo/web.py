"""`oddwatch demo --web`: a real `run` with its page, on two drawn streets."""

import os
import secrets
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, redirect_stdout, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from oddwatch.device.demo.camera import HOST, streaming
from oddwatch.device.demo.scenes import ROUND_S, dated_clips, endless_street, unseen_street
from oddwatch.device.live.config import Site
from oddwatch.device.live.service import run_site
from oddwatch.edge.training.camera import train
from oddwatch.export import save

_ZONES = {"pavement": [0, 0.27, 1, 0.7], "road": [0, 0.75, 1, 1]}

Progress = Callable[[str, int, int], None]


def show_page(progress_bar: AbstractContextManager[Progress]) -> None:
    """Serve the page until Ctrl-C or SIGTERM. All that it stores is deleted then."""
    with (
        suppress(KeyboardInterrupt),
        _stopping_as_on_ctrl_c(),
        TemporaryDirectory(prefix="oddwatch-demo-") as name,
    ):
        folder = Path(name)
        print("Learning from a drawn street where people walk by. The first run also compiles the kernels.")
        with progress_bar as progress:
            save(train(dated_clips(), progress=progress).bundle, folder / "street.npz")
        with streaming({"street": endless_street(), "new-camera": unseen_street()}) as sources:
            _watch(folder, sources)


def _watch(folder: Path, sources: dict[str, str]) -> None:
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    password = secrets.token_hex(6)
    # Online weights would soon quieten the oddities, which repeat exactly.
    trained = {"model": folder / "street.npz", "zones": _ZONES, "online": False}
    cameras: dict[str, dict[str, object]] = {name: {"source": url} for name, url in sources.items()}
    keys = {"web": {"listen": port, "password": password}, "media": {"quota_mb": 100}}
    cameras["street"] |= trained
    site = Site.model_validate({"device": "demo", "state": folder / "state", "cameras": cameras, **keys})
    print(
        f"\nOpen http://{HOST}:{port}/ in a moment, and log in with the password {password}\n\n"
        f"  street      A cyclist and a car each come every {ROUND_S:g} s. Mark one harmless under Events.\n"
        "  new-camera  It has no model yet, and is learning.\n\n"
        "Ctrl-C stops the demo, and deletes all that it has stored.",
        flush=True,
    )
    # Without a broker, `run` prints every message.
    with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere):
        run_site(site)


@contextmanager
def _stopping_as_on_ctrl_c() -> Iterator[None]:
    """Being killed, or losing the terminal, would otherwise leave the folder behind."""
    with ExitStack() as stack:
        for number in signal.SIGTERM, signal.SIGHUP:
            earlier = signal.signal(number, lambda *_: signal.raise_signal(signal.SIGINT))
            stack.callback(signal.signal, number, earlier)
        yield
