"""A site with its web page, a client for that, and a reverse proxy."""

import json
import os
import shutil
from http.client import HTTPConnection
from typing import NamedTuple
from urllib.parse import quote

from oddwatch.device.messages import Messages, to_json
from oddwatch.device.store.file import Incident
from oddwatch.edge.results import Event
from tests.device.sites import write_site
from tests.servers import TOOLS, Server, find_tool

PASSWORD = "correct hörse"
KINDS = "motion", "change", "presence", "trajectory"


def write_web_site(folder, cameras, port, broker=None):
    site = write_site(folder, cameras, broker)
    site.write_text(f'{site.read_text()}[web]\nlisten = {port}\npassword = "{PASSWORD}"\n', "utf-8")
    return site


class Reply(NamedTuple):
    status: int
    headers: object
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


def ask(port, path, body=None, password=PASSWORD, **headers):
    """One request, as a script makes it. With a `body` it is a POST."""
    headers |= {"Authorization": f"Bearer {password}".encode()} if password else {}
    connection = HTTPConnection("127.0.0.1", port, timeout=30)
    try:
        content = body if body is None or isinstance(body, str) else json.dumps(body)
        connection.request("GET" if body is None else "POST", quote(path, "/?&=%"), content, headers)
        reply = connection.getresponse()
        return Reply(reply.status, reply.headers, reply.read())
    finally:
        connection.close()


def store_history(store, count, cameras=("yard", "gate"), start_s=1.7e9, step_s=600):
    """Store ended incidents, three to a group, and return their messages."""
    counters, messages = {name: Messages("0" * 64, device="pi", camera=name) for name in cameras}, []
    for index in range(count):
        camera, at_s = cameras[index // 3 % len(cameras)], start_s + index * step_s
        event = Event(
            *("end", index, KINDS[index % 4], at_s + 4, at_s, at_s + 4, 2, 2, (1, 2, 3, 4), (64, 36)),
            reason="moving fast for this spot",
            group=index // 3,
        )
        messages.append(message := counters[camera].event(event))
        store.last_incident += 1
        store.add(Incident(store.last_incident, message["id"], camera, False, to_json(message)))
    assert store.flush()
    return messages


class Nginx(Server):
    """Serves the page of `upstream`, a port, under `url`, with the line that docs/web.md gives."""

    def __init__(self, folder, upstream):
        super().__init__(folder)
        self.url = f"http://127.0.0.1:{self.port}/house/odd/"
        temporary = "".join(
            f"{name}_temp_path t;" for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        (folder / "conf").write_text(f"""
            user root; daemon off; master_process off; pid pid; error_log stderr; events {{}}
            http {{ access_log off; {temporary} server {{
                listen 127.0.0.1:{self.port};
                location /house/odd/ {{ proxy_pass http://127.0.0.1:{upstream}/; }}
                location / {{ return 418; }}
            }} }}""")
        program = shutil.which("nginx", path=os.fspath(TOOLS / "proxy/bin")) or find_tool("nginx")
        self.command = [program, "-e", "stderr", "-p", folder, "-c", folder / "conf"]
