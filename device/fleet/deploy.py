"""The workstation's side of `deploy`: sending a bundle to devices, and waiting for their word."""

import os
import queue
import secrets
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from oddwatch.device.delivery.mqtt import Publisher
from oddwatch.device.fleet.deploy_messages import (
    MAX_BUNDLE_BYTES,
    MAX_CHUNK_BYTES,
    Chunk,
    Reply,
    Request,
    reply_topic,
    request_topic,
    seal,
)
from oddwatch.device.fleet.signing import Signer
from oddwatch.edge.errors import InputError
from oddwatch.export.bundles import load

_MIN_CHUNK_BYTES = 256
_ASK_AGAIN_S = 1.0
_INSTALL_S = 180.0  # A small device may have to compile kernels for a new kind of model.
_AT_ONCE = 32


class BundleFile(NamedTuple):
    """A bundle's file and hash."""

    content: bytes
    hash: str


class Outcome(NamedTuple):
    """What became of one device."""

    device: str
    confirmed: bool
    text: str


def read_bundle_file(path: Path) -> BundleFile:
    """Check a bundle of either form before any device is troubled with it."""
    if os.path.isfile(path) and path.stat().st_size > MAX_BUNDLE_BYTES:
        raise InputError(
            f"{path} is over the {MAX_BUNDLE_BYTES >> 20} MB that can be deployed: copy it by hand."
        )
    bundle = load(path)
    if bundle.view is None:
        raise InputError(f"{path} was not trained on video, so no camera can run it: use `oddwatch train`.")
    return BundleFile(path.read_bytes(), bundle.hash)


def send_to_all(
    publisher: Publisher,
    bundle: BundleFile,
    devices: Sequence[str],
    camera: str,
    sign: Signer,
    timeout_s: float,
) -> Iterator[Outcome]:
    """Send to the devices side by side, and yield their outcomes in order.

    A device is given up once its transfer has not advanced for `timeout_s`.
    """
    stop = threading.Event()
    transfers = [_Transfer(publisher, bundle, device, camera, sign, timeout_s, stop) for device in devices]
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        try:
            yield from pool.map(_Transfer.run, transfers)
        finally:
            stop.set()


class _SilenceError(Exception):
    pass


class _Transfer:
    """Sends chunks in turn. They double in size until one is lost, as not every broker tells its limit."""

    def __init__(
        self,
        publisher: Publisher,
        bundle: BundleFile,
        device: str,
        camera: str,
        sign: Signer,
        timeout_s: float,
        stop: threading.Event,
    ) -> None:
        self._publisher, self._bundle, self._sign = publisher, bundle, sign
        self._timeout_s, self._stop = timeout_s, stop
        self._request = Request(id=secrets.token_hex(8), step=0, device=device, camera=camera)
        self._replies: queue.SimpleQueue[Reply] = queue.SimpleQueue()
        self._deadline = 0.0
        self._if_silent = ""
        publisher.subscribe(reply_topic(device, camera), self._hear)

    def run(self) -> Outcome:
        device = self._request.device
        try:
            reply = self._send_bundle()
        except _SilenceError:
            return Outcome(device, False, f"not confirmed: {self._if_silent}")
        if reply.status == "deployed" and reply.model == self._bundle.hash:
            return Outcome(device, True, f"deployed model {reply.model[:8]}")
        reason = reply.reason or "a restart or another deploy came between; deploy again"
        text = f"refused, and runs model {reply.model[:8]}: {reason}"
        return Outcome(device, False, "".join(letter if letter.isprintable() else " " for letter in text))

    def _send_bundle(self) -> Reply:
        self._allow(
            self._timeout_s,
            "no answer; check the device's and camera's names, that it is running, and that the broker "
            "allows the deploy topics and packets of 1 kB",
        )
        reply = self._exchange()
        if (ticket := reply.ticket) is None:
            return reply
        content, offset, length, limit = self._bundle.content, 0, _MIN_CHUNK_BYTES, MAX_CHUNK_BYTES
        self._allow(self._timeout_s, "no chunk of the bundle arrived; let the broker pass packets of 1 kB")
        while reply.status == "receiving" or reply.ticket == ticket:
            chunk = Chunk(ticket=ticket, hash=self._bundle.hash, size=len(content), offset=offset)
            reply = self._exchange(chunk, content[offset : offset + length])
            if reply.received > offset:
                offset, length = reply.received, min(2 * length, limit)
                self._allow(self._timeout_s, f"it fell silent after {offset} of {len(content)} bytes")
            else:
                length = limit = max(length // 2, _MIN_CHUNK_BYTES)
        return reply

    def _allow(self, seconds: float, if_silent: str) -> None:
        self._deadline, self._if_silent = time.monotonic() + seconds, if_silent

    def _exchange(self, chunk: Chunk | None = None, data: bytes = b"") -> Reply:
        """Send the chunk once, then ask until the device says where it stands."""
        request = self._request
        first_step = request.step + 1
        while time.monotonic() < self._deadline and not self._stop.is_set():
            request.step, request.chunk, chunk = request.step + 1, chunk, None
            payload = seal(request, data if request.chunk else b"", self._sign)
            self._publisher.send_now(request_topic(request.device, request.camera), payload)
            ask_at = time.monotonic() + _ASK_AGAIN_S
            with suppress(queue.Empty):
                while (left_s := ask_at - time.monotonic()) > 0:
                    reply = self._replies.get(timeout=left_s)
                    if reply.status == "installing":
                        self._allow(
                            max(self._timeout_s, _INSTALL_S),
                            "it received the bundle and fell silent; see its log for the model it runs",
                        )
                    elif reply.step >= first_step:
                        return reply
        raise _SilenceError

    def _hear(self, payload: bytes, retained: bool, _topic: str) -> None:
        with suppress(ValueError):
            reply = Reply.model_validate_json(payload)
            if reply.id == self._request.id and not retained:
                self._replies.put(reply)
