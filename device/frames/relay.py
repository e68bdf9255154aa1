"""Carries FFmpeg's connections to a camera, so that it is oddwatch that decides who gets the password.

FFmpeg cannot pin a certificate, and follows a redirect or a playlist wherever it leads.
So it is given only ports on loopback, one for each server. Behind each, the relay makes the real connection,
checks its certificate, and turns the addresses in redirects and playlists into more such ports.
"""

import http.client
import re
import secrets
import selectors
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple, Self
from urllib.parse import unquote, urljoin, urlsplit

from oddwatch.device.frames.certificates import Certificates, UntrustedError
from oddwatch.device.frames.wire import CHUNK_BYTES, Head, Wire, readdress_digest
from oddwatch.device.urls import Login, Url, escaped_login

_PORTS = {"rtsp": 554, "rtsps": 322, "http": 80, "https": 443}
_MOST_SERVERS = 32
_MOST_PLAYLIST_BYTES = 1 << 24
_PLAYLIST = b"#EXTM3U"
# A line that is no tag, or the URI in a tag.
_PLAYLIST_ADDRESS = re.compile(r'^[^#\s].*|(?<=URI=")[^"\n]+', re.MULTILINE)


class _Server(NamedTuple):
    scheme: str
    host: str
    port: int

    @property
    def encrypted(self) -> bool:
        return self.scheme.endswith("s")

    @property
    def protocol(self) -> str:
        return self.scheme.removesuffix("s")

    @property
    def address(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host.encode("idna").decode()
        return host if self.protocol == "http" and self.port == _PORTS[self.scheme] else f"{host}:{self.port}"

    def __str__(self) -> str:
        return f"{self.scheme}://{self.address}"


class Relay:
    """Serves one attempt to play a camera, while in a `with`. FFmpeg opens `url`, as `user_agent`."""

    def __init__(self, camera: Url, login: Login, certificates: Certificates, timeout_s: float) -> None:
        self.user_agent = secrets.token_hex(16)
        """A secret, which keeps the machine's other users out."""
        self.refusal: UntrustedError | None = None
        self.failure: str | None = None
        """Why the latest connection could not be made."""
        self._camera = _Server(camera.scheme, camera.host.lower(), camera.port or _PORTS[camera.scheme])
        self._login, self._certificates, self._timeout_s = login, certificates, timeout_s
        self._password_fields = camera.password_fields()
        self._lock = threading.Lock()
        self._closed = False
        self._ports: dict[_Server, int] = {}
        self._sockets: set[socket.socket] = set()
        self._camera_cookies: set[str] = set()
        self.url = self._entrance(self._camera) + camera.tail

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cut()

    def cut(self) -> None:
        """End every connection, and take no more. Any thread may call this."""
        with self._lock:
            self._closed = True
            for held in self._sockets:
                # This wakes the thread that uses it. An SSLSocket's own method would first stop encrypting.
                with suppress(OSError):
                    socket.socket.shutdown(held, socket.SHUT_RDWR)

    @contextmanager
    def _holding(self, held: socket.socket) -> Iterator[socket.socket]:
        """Close a socket after use, and cut it off if the relay ends first."""
        with held:
            with self._lock:
                if self._closed:
                    raise EOFError
                self._sockets.add(held)
            try:
                yield held
            finally:
                with self._lock:
                    self._sockets.remove(held)

    def _is_camera(self, server: _Server) -> bool:
        """Whether `server` may have the login. A camera may send us on to its own encrypted port."""
        upgraded = server.host == self._camera.host and server.encrypted and not self._camera.encrypted
        return server == self._camera or upgraded

    def _entrance(self, server: _Server) -> str:
        """The start of the URLs by which FFmpeg reaches `server`."""
        with self._lock:
            if server not in self._ports:
                if len(self._ports) == _MOST_SERVERS:
                    raise ValueError("The stream names too many servers.")
                listener = socket.create_server(("127.0.0.1", 0))
                self._ports[server] = listener.getsockname()[1]
                threading.Thread(target=self._accept, args=(listener, server), daemon=True).start()
        login = escaped_login(self._login) if self._is_camera(server) else ""
        return f"{server.protocol}://{login}127.0.0.1:{self._ports[server]}"

    def _through_relay(self, address: str, base: str) -> str:
        """What FFmpeg is told in place of an `address` that came in the answer to `base`."""
        url = urlsplit(urljoin(base, address.strip()))
        if url.scheme == "data":
            return address
        if url.scheme.removesuffix("s") != self._camera.protocol or not url.hostname:
            raise ValueError("The address is of another protocol.")
        server = _Server(url.scheme, url.hostname, url.port or _PORTS[url.scheme])
        return self._entrance(server) + url.path + (f"?{url.query}" if url.query else "")

    def _accept(self, listener: socket.socket, server: _Server) -> None:
        with suppress(OSError, EOFError), self._holding(listener):
            while True:
                threading.Thread(target=self._serve, args=(listener.accept()[0], server), daemon=True).start()

    def _serve(self, client: socket.socket, server: _Server) -> None:
        # Whatever goes wrong, FFmpeg sees its connection end, and the stream is opened again.
        with suppress(OSError, EOFError, ValueError, http.client.HTTPException), self._holding(client):
            player = Wire(client)
            request, body = player.message()
            agent = request.get("User-Agent") if request else ""
            if request is None or not secrets.compare_digest(agent.encode(), self.user_agent.encode()):
                return
            try:
                self._check_detour(server, request)
                remote = self._connect(server)
            except UntrustedError as error:
                self.refusal = error
                return
            with self._holding(remote):
                for end in client, remote:
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                remote.settimeout(None)  # FFmpeg judges when a stream has stalled.
                remote.sendall(self._outgoing(request, server) + body)
                if server.protocol == "rtsp":
                    self._carry_rtsp(player, Wire(remote), server)
                else:
                    self._carry_http(client, remote, f"{server}{request.line.split()[1]}", server)

    def _check_detour(self, server: _Server, request: Head) -> None:
        has_password = any(field in unquote(request.line) for field in self._password_fields)
        if self._camera.encrypted and not server.encrypted:
            fault = "which is not encrypted"
        elif not self._is_camera(server) and has_password:
            fault = "which would get its password"
        else:
            return
        raise UntrustedError(
            f"{self._camera} sends its video by way of {server}, {fault}: "
            "turn that off in the camera, or give that address as the source."
        )

    def _connect(self, server: _Server) -> socket.socket:
        self.failure = None
        try:
            if server.encrypted:
                return self._certificates.connect(server.host, server.port, self._timeout_s)
            return socket.create_connection((server.host, server.port), self._timeout_s)
        except ssl.SSLError as error:
            self.failure = f"no TLS connection: {error.reason}"
            raise
        except OSError as error:
            self.failure = error.strerror or "timed out"
            raise

    def _outgoing(self, request: Head, server: _Server) -> bytes:
        """The request as `server` should see it: with its own address, and no login that is not its own."""
        method, uri, version = re.split(r" (.*) ", request.line)
        request.put("User-Agent", "oddwatch")
        if not self._is_camera(server):
            request.put("Authorization", None)
            cookies = [pair for pair in request.get("Cookie").split("; ") if pair not in self._camera_cookies]
            request.put("Cookie", "; ".join(cookies) or None)
        if server.protocol == "http":
            request.put("Host", server.address)
            request.put("Connection", "close")
            request.put("Accept-Encoding", "identity")
            return bytes(request)
        uri = uri.replace(f"rtsp://127.0.0.1:{self._ports[server]}", str(server), 1)
        request.line = f"{method} {uri} {version}"
        if (authorization := request.get("Authorization")).startswith("Digest"):
            user, password = (part or "" for part in self._login)
            request.put("Authorization", readdress_digest(authorization, method, uri, user, password))
        return bytes(request)

    def _carry_rtsp(self, player: Wire, remote: Wire, server: _Server) -> None:
        # One thread serves both directions, as a TLS connection cannot be shared between two.
        playing = False
        with selectors.DefaultSelector() as selector:
            for wire in player, remote:
                selector.register(wire.connection, selectors.EVENT_READ, wire)
            while True:
                held = [wire for wire in (player, remote) if wire.holds_bytes()]
                for wire in held or [key.data for key, _ in selector.select()]:
                    if wire is player:
                        request, body = player.message()
                        playing = playing or bool(request and request.line.startswith("PLAY "))
                        remote.connection.sendall(self._outgoing(request, server) + body if request else body)
                    elif playing:  # FFmpeg follows no redirect from here on.
                        player.connection.sendall(remote.chunk())
                    else:
                        reply, body = remote.message()
                        if reply:
                            self._redirect(reply, str(server))
                        player.connection.sendall(bytes(reply) + body if reply else body)

    def _carry_http(self, client: socket.socket, remote: socket.socket, url: str, server: _Server) -> None:
        with http.client.HTTPResponse(remote) as response:
            response.begin()
            fields = [(name, " ".join(value.split())) for name, value in response.getheaders()]
            reply = Head(f"HTTP/1.1 {response.status} -", fields)
            self._redirect(reply, url)
            self._adopt_cookies(reply, server)
            reply.put("Connection", "close")
            reply.put("Transfer-Encoding", None)
            reply.put("Content-Encoding", None)  # FFmpeg must not unpack a playlist that was not read here.
            if response.status >= 300:
                client.sendall(bytes(reply))
                return
            body = response.read(len(_PLAYLIST))
            if body == _PLAYLIST:
                body = self._playlist(body + response.read(_MOST_PLAYLIST_BYTES), url)
                reply.line = "HTTP/1.1 200 OK"
                reply.put("Content-Range", None)
                reply.put("Content-Length", str(len(body)))
            client.sendall(bytes(reply) + body)
            while chunk := response.read1(CHUNK_BYTES):
                client.sendall(chunk)

    def _redirect(self, reply: Head, url: str) -> None:
        location = reply.get("Location") if re.match(r"\S+\s+3", reply.line) else ""
        reply.put("Location", self._through_relay(location, url) if location else None)

    def _adopt_cookies(self, reply: Head, server: _Server) -> None:
        """To FFmpeg, all servers are one host, so it is here that the camera's cookies are told apart."""
        for index, (name, value) in enumerate(reply.fields):
            if name.lower() == "set-cookie":
                reply.fields[index] = name, re.sub(r"(?i);\s*domain=[^;]*", "", value)
                if self._is_camera(server):
                    self._camera_cookies.add(value.partition(";")[0])

    def _playlist(self, playlist: bytes, url: str) -> bytes:
        text = re.sub(r"\r\n?|\0", "\n", playlist.decode("latin-1"))
        return _PLAYLIST_ADDRESS.sub(lambda found: self._through_relay(found[0], url), text).encode("latin-1")
