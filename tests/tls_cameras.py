"""Cameras with certificates, on loopback."""

import base64
import json
import ssl
from contextlib import suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.servers import Mediamtx, Serving, free_port, is_open


def self_signed(path, key=None):
    """Write a key and a certificate like a cheap camera's: expired, and for no host."""
    key = key or ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=IPC")
    dates = datetime(2000, 1, 1, tzinfo=UTC), datetime(2010, 1, 1, tzinfo=UTC)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, *dates).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(private + certificate.public_bytes(pem))
    return path


def fingerprint(path):
    return x509.load_pem_x509_certificate(path.read_bytes()).fingerprint(hashes.SHA256()).hex(":").upper()


class SecureMediamtx(Mediamtx):
    """Takes video at `url`, and serves it at `secure_address` too. `method` is "basic" or "digest"."""

    def __init__(self, folder, certificate, login, method="basic"):
        super().__init__(folder, login)
        self._secure_port = free_port()
        self.secure_address = f"127.0.0.1:{self._secure_port}"
        settings = json.loads((folder / "mediamtx.yml").read_text())
        settings.update(rtspEncryption="optional", rtspsAddress=self.secure_address, rtspAuthMethods=[method])
        settings.update(rtspServerKey=str(certificate), rtspServerCert=str(certificate))
        (folder / "mediamtx.yml").write_text(json.dumps(settings))

    def _listening(self):
        return super()._listening() and is_open(self._secure_port)


class WebCamera(Serving, ThreadingHTTPServer):
    """Serves `pages` while in a `with`, over TLS if it has a `certificate`, which may be changed at any time.

    A page is bytes, text to redirect to, or a list of JPEGs to repeat. `heard` holds every request, whole.
    It also redirects RTSP.
    """

    def __init__(self, pages, certificate=None, login=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.pages, self.certificate, self.ciphers = pages, certificate, None
        self.authorization = login and "Basic " + base64.b64encode(":".join(login).encode()).decode()
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"{'https' if certificate else 'http'}://{self.address}"
        self.heard = []
        self.connections = 0

    def finish_request(self, request, address):
        self.connections += 1
        with suppress(OSError):
            if self.certificate:
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                if self.ciphers:
                    context.maximum_version = ssl.TLSVersion.TLSv1_2
                    context.set_ciphers(self.ciphers)
                context.load_cert_chain(self.certificate)
                request = context.wrap_socket(request, server_side=True)
            with request:
                super().finish_request(request, address)


class _Handler(BaseHTTPRequestHandler):
    def parse_request(self):
        self.rtsp = b" RTSP/" in self.raw_requestline
        self.raw_requestline = self.raw_requestline.replace(b" RTSP/", b" HTTP/")
        self.protocol_version = "HTTP/1.0"
        parsed = super().parse_request()
        self.protocol_version = "RTSP/1.0" if self.rtsp else "HTTP/1.0"
        self.close_connection = not self.rtsp
        return parsed

    def answer(self, status, fields):
        self.send_response(status)
        for name, value in {**fields, "CSeq": self.headers["CSeq"]}.items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self):
        camera = self.server
        camera.heard.append(f"{self.requestline}\n{self.headers}")
        page = camera.pages.get(self.path.partition("?")[0].rpartition("/")[2])
        if camera.authorization and self.headers["Authorization"] != camera.authorization:
            self.answer(401, {"WWW-Authenticate": 'Basic realm="camera"'})
        elif page is None:
            self.answer(404, {})
        elif isinstance(page, str):
            self.answer(302, {"Location": page, "Set-Cookie": f"session={camera.server_port}; path=/"})
        elif isinstance(page, bytes):
            self.answer(200, {"Content-Length": len(page)})
            self.wfile.write(page)
        else:
            self.answer(200, {"Content-Type": "multipart/x-mixed-replace; boundary=frame"})
            head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"
            while not camera.done.wait(0.02):
                self.wfile.write(b"".join(head % len(jpeg) + jpeg + b"\r\n" for jpeg in page))

    def do_OPTIONS(self):
        self.do_GET()

    def log_message(self, *_):
        pass
