"""What `deploy` and a device say to each other.

The device hands out a ticket, and the sender signs it into every chunk of the bundle. A ticket serves one
transfer, so no recorded message works twice, and the sender needs neither a clock nor a memory.
"""

from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, Field

from oddwatch.device.fleet.signing import SIGNATURE_BYTES, Signer

MAX_BUNDLE_BYTES = 64 * 2**20
MAX_CHUNK_BYTES = 128 * 2**10

_MAGIC = b"oddwatch deploy 1\n"
_MAX_HEADER_BYTES = 2048

Token = Annotated[str, Field(pattern=r"^[0-9a-f]{16,64}$")]


def request_topic(device: str, camera: str) -> str:
    """Where a camera listens."""
    return f"oddwatch/{device}/{camera}/deploy"


def reply_topic(device: str, camera: str) -> str:
    """Where it answers."""
    return f"{request_topic(device, camera)}/result"


class Ticket(BaseModel):
    """The next value of a camera's counter. The nonce keeps it unique even if the state folder is lost."""

    counter: int
    nonce: Token


class Chunk(BaseModel):
    """Says which bundle the data belongs to, and where in its file."""

    ticket: Ticket
    hash: Token
    size: int = Field(gt=0)
    offset: int = Field(ge=0)


class Request(BaseModel):
    """One message of the transfer `id`. Without a chunk, it asks how that transfer stands."""

    id: Token
    step: int
    device: str
    camera: str
    chunk: Chunk | None = Field(default=None, alias="piece")


class Reply(BaseModel):
    """The answer to the request with this `id` and `step`."""

    id: Token
    step: int
    status: Literal["ready", "receiving", "installing", "deployed", "refused"]
    model: str
    """The hash of the model that is running."""
    ticket: Ticket | None = None
    received: int = Field(default=0, ge=0)
    reason: str = ""


class Envelope(NamedTuple):
    """A request as it arrived. None of it can be believed until `signature` is checked against `signed`."""

    request: Request
    data: bytes
    signature: bytes
    signed: bytes


def seal(request: Request, data: bytes, sign: Signer) -> bytes:
    """The payload: a line that names the format, a line of JSON, the data, and a signature over all three."""
    signed = _MAGIC + request.model_dump_json(by_alias=True, exclude_none=True).encode() + b"\n" + data
    return signed + sign(signed)


def unseal(payload: bytes) -> Envelope:
    """Take a payload apart, or raise ValueError."""
    if len(payload) > _MAX_HEADER_BYTES + MAX_CHUNK_BYTES or not payload.startswith(_MAGIC):
        raise ValueError("not a request")
    signed, signature = payload[:-SIGNATURE_BYTES], payload[-SIGNATURE_BYTES:]
    end = signed.index(b"\n", len(_MAGIC), _MAX_HEADER_BYTES)
    return Envelope(
        Request.model_validate_json(signed[len(_MAGIC) : end]), signed[end + 1 :], signature, signed
    )
