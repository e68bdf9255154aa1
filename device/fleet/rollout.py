"""The device's side of `deploy`: receiving signed bundles."""

import logging
import queue
import secrets
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from oddwatch.device.delivery.mqtt import Publisher
from oddwatch.device.fleet.deploy_messages import (
    MAX_BUNDLE_BYTES,
    Chunk,
    Envelope,
    Reply,
    Request,
    Ticket,
    reply_topic,
    request_topic,
    unseal,
)
from oddwatch.device.fleet.deployed import DeployedModel, Swap
from oddwatch.device.fleet.signing import TrustedKeys
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.errors import InputError

log = logging.getLogger(__name__)

_MAX_WAITING = 16
_ABANDONED_S = 600.0


class Rollout:
    """Lets holders of the trusted keys replace the models of one device's cameras.

    Each of `trusted_keys` is a public key's text or the path of its file; a bad one raises InputError.
    """

    def __init__(
        self, publisher: Publisher | None, device: str, state_folder: Path, trusted_keys: Sequence[str]
    ) -> None:
        self._publisher, self._device, self._folder = publisher, device, state_folder / "deployed"
        self._keys = TrustedKeys(trusted_keys)
        self._models: dict[str, DeployedModel] = {}

    def current(self, camera: str, configured: Bundle) -> Bundle:
        """The model to start with: the deployed one, unless `configured` has changed since it came."""
        self._models[camera] = DeployedModel(self._folder / camera, camera, configured)
        return self._models[camera].restore() or configured

    def accept(self, camera: str, swap: Swap) -> None:
        """Listen for bundles. Call it once for each camera, after `current`.

        `swap` runs on a thread of its own, and may block. It returns once the new model is in use, or raises
        to keep the old one.
        """
        if (publisher := self._publisher) is None:
            return
        topic = reply_topic(self._device, camera)
        receiver = _Receiver(
            self._device,
            camera,
            self._keys,
            self._models[camera],
            swap,
            lambda reply: publisher.send_now(topic, reply.model_dump_json(exclude_defaults=True)),
        )
        publisher.subscribe(request_topic(self._device, camera), receiver.hear)


class _Receiver:
    """One camera's transfers, one at a time, away from the threads that score frames and send events."""

    def __init__(
        self,
        device: str,
        camera: str,
        keys: TrustedKeys,
        model: DeployedModel,
        swap: Swap,
        send: Callable[[Reply], object],
    ) -> None:
        self._device, self._camera, self._keys = device, camera, keys
        self._model, self._swap, self._send = model, swap, send
        self._ticket = _ticket_after(model.counter)
        self._transfer: str | None = None
        self._content = bytearray()
        self._outcome: dict[str, Any] | None = None
        self._inbox: queue.Queue[Envelope] = queue.Queue(_MAX_WAITING)
        self._thread = threading.Thread(target=self._work, name=f"deploy {camera}", daemon=True)

    def hear(self, payload: bytes, retained: bool, _topic: str) -> None:
        """Hand a message over. One that finds no room is sent again by `deploy`."""
        if not retained:
            with suppress(ValueError, queue.Full):
                self._inbox.put_nowait(unseal(payload))
                if self._thread.ident is None:
                    self._thread.start()

    def _work(self) -> None:
        while True:
            try:
                envelope = self._inbox.get(timeout=_ABANDONED_S)
            except queue.Empty:
                self._transfer, self._content = None, bytearray()
                continue
            try:
                self._handle(envelope)
            except InputError as error:
                log.warning("%s: refused a deploy (%s).", self._camera, error, extra={"about": self._camera})
                self._reply(envelope.request, status="refused", reason=str(error))

    def _handle(self, envelope: Envelope) -> None:
        request = envelope.request
        if not self._keys:
            raise InputError("the device trusts no key; add the public key to its trusted_keys")
        if not self._keys.signed(envelope.signature, envelope.signed):
            raise InputError("the signature is not from a key that the device trusts; check its trusted_keys")
        if (request.device, request.camera) != (self._device, self._camera):
            raise InputError("it was signed for another device or camera")
        if request.chunk:
            self._take(request, request.chunk, envelope.data)
        if request.id != self._transfer:
            self._reply(request, status="ready", ticket=self._ticket)
        else:
            self._reply(request, **(self._outcome or {"status": "receiving", "received": len(self._content)}))

    def _take(self, request: Request, chunk: Chunk, data: bytes) -> None:
        if chunk.size > MAX_BUNDLE_BYTES or chunk.offset + len(data) > chunk.size:
            raise InputError(f"the bundle is larger than it says, or than {MAX_BUNDLE_BYTES >> 20} MB")
        if chunk.ticket == self._ticket:
            self._ticket = _ticket_after(chunk.ticket.counter)
            self._transfer, self._content, self._outcome = request.id, bytearray(), None
        elif request.id != self._transfer or self._outcome:
            raise InputError(
                "its counter is used up: it is a replay, or a restart or another deploy came between; "
                "deploy again"
            )
        if chunk.offset == len(self._content):
            self._content += data
            if len(self._content) == chunk.size:
                self._reply(request, status="installing")
                self._outcome = self._install(chunk)

    def _install(self, chunk: Chunk) -> dict[str, Any]:
        content, self._content = bytes(self._content), bytearray()
        try:
            self._model.install(content, chunk, self._swap)
        except Exception as error:  # Whatever a new model does, the sender must hear of it.
            reason = (str(error) or type(error).__name__)[:300].rstrip(".")
            log.error("%s: cannot deploy model %s: %s.", self._camera, chunk.hash[:8], reason)
            return {"status": "refused", "reason": reason}
        log.info("%s: deployed model %s.", self._camera, chunk.hash[:8])
        return {"status": "deployed"}

    def _reply(self, request: Request, **fields: Any) -> None:
        self._send(Reply(id=request.id, step=request.step, model=self._model.running, **fields))


def _ticket_after(counter: int) -> Ticket:
    return Ticket(counter=counter + 1, nonce=secrets.token_hex(16))
