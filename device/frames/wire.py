"""The messages of RTSP and HTTP, which have one form: a first line, header fields and a body."""

import hashlib
import re
import socket
import ssl
from dataclasses import dataclass

CHUNK_BYTES = 1 << 16
_MOST_MESSAGE_BYTES = 1 << 20


@dataclass
class Head:
    """A first line and header fields. Text is Latin-1, so every byte passes unchanged."""

    line: str
    fields: list[tuple[str, str]]

    def get(self, name: str) -> str:
        """The first value of a field, or ""."""
        return next((value for key, value in self.fields if key.lower() == name.lower()), "")

    def put(self, name: str, value: str | None) -> None:
        """Replace a field or, with None, remove it."""
        self.fields = [field for field in self.fields if field[0].lower() != name.lower()]
        if value is not None:
            self.fields.append((name, value))

    def __bytes__(self) -> bytes:
        lines = [self.line, *(f"{name}: {value}" for name, value in self.fields), "", ""]
        return "\r\n".join(lines).encode("latin-1")


class Wire:
    """Reads a connection. Unlike a file, it can tell whether it holds bytes that `select` does not see."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self._held = b""

    def holds_bytes(self) -> bool:
        """Whether a read would return at once, though the socket may be empty."""
        return bool(self._held or (isinstance(self.connection, ssl.SSLSocket) and self.connection.pending()))

    def chunk(self) -> bytes:
        """Whatever comes next. Raises EOFError at the end."""
        held, self._held = self._held, b""
        return held or self._receive()

    def message(self) -> tuple[Head | None, bytes]:
        """The next head and body. A packet of video between RTSP messages has no head."""
        self._held = self.chunk()
        if self._held.startswith(b"$"):
            prefix = self._take(4)
            return None, prefix + self._take(int.from_bytes(prefix[2:]))
        while not (end := re.search(rb"\n\r?\n", self._held)):
            self._hold_more()
        line, *lines = re.split(r"\r?\n", self._take(end.end()).decode("latin-1").strip())
        fields = [text.replace("\r", "").partition(":") for text in lines]
        head = Head(line, [(name.strip(), value.strip()) for name, _, value in fields])
        return head, self._take(max(int(head.get("Content-Length") or 0), 0))

    def _take(self, count: int) -> bytes:
        while len(self._held) < count:
            self._hold_more()
        taken, self._held = self._held[:count], self._held[count:]
        return taken

    def _hold_more(self) -> None:
        if len(self._held) > _MOST_MESSAGE_BYTES:
            raise ValueError("The message is too long.")
        self._held += self._receive()

    def _receive(self) -> bytes:
        if data := self.connection.recv(CHUNK_BYTES):
            return data
        raise EOFError


def readdress_digest(authorization: str, method: str, uri: str, user: str, password: str) -> str:
    """The same Digest login (RFC 7616), signed for another `uri`."""
    pairs = re.findall(r'(\w+)=(?:"([^"]*)"|([^\s,]*))', authorization)
    given = {name: (quoted or bare).encode("latin-1") for name, quoted, bare in pairs}
    algorithm = given.get("algorithm", b"MD5").decode().lower()
    hash_name = algorithm.removesuffix("-sess").replace("sha-", "sha").replace("-", "_")

    def digest(*parts: bytes) -> bytes:
        text: str = hashlib.new(hash_name, b":".join(parts)).hexdigest()
        return text.encode()

    secret = digest(user.encode(), given["realm"], password.encode())
    if algorithm.endswith("-sess"):
        secret = digest(secret, given["nonce"], given.get("cnonce", b""))
    counted = [given["nc"], given["cnonce"], given["qop"]] if "qop" in given else []
    response = digest(secret, given["nonce"], *counted, digest(method.encode(), uri.encode("latin-1")))
    signed = {"uri": uri, "response": response.decode()}
    return re.sub(r'\b(uri|response)="[^"]*"', lambda old: f'{old[1]}="{signed[old[1]]}"', authorization)
