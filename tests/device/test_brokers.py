"""Brokers that offer less or demand more than usual."""

# ruff: noqa: F811

import datetime
import ipaddress
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from paho.mqtt import client as paho

from oddwatch.device.checkup import try_site
from oddwatch.device.delivery import connection, mqtt, sender
from oddwatch.device.live.config import read_site
from oddwatch.edge.errors import InputError
from tests.device.sites import in_thread, until, write_site
from tests.device.test_mqtt import EVENTS, STATE, STATUS, close, outbox, started, version  # noqa: F401
from tests.servers import Mosquitto, Subscriber, free_port, wait_for

NO_RETAIN = ["retain_available false"]


@pytest.mark.parametrize(("qos", "retain"), [(0, True), (1, False), (0, False)])
def test_a_lesser_broker_gets_everything_and_is_named_once(
    serve, started, outbox, version, caplog, qos, retain
):
    broker = serve(Mosquitto, max_qos=qos, settings=[] if retain else NO_RETAIN)
    publisher = started(broker.url)
    broker.restart()
    wait_for(lambda: "Lost the broker" in caplog.text and publisher.connected)
    with Subscriber(broker.port) as subscriber:
        for number in range(300):
            outbox.put(EVENTS, str(number))
        publisher.retain(STATE, "OFF")
        assert publisher.send_now("oddwatch/pi/yard/snapshot", bytes(5000), retain=True)
        close(publisher)
        until(subscriber, "status", "offline")
        wait_for(lambda: subscriber.payloads("snapshot"))
    assert subscriber.events() == list(range(300))
    assert subscriber.payloads("state") == ["OFF"]
    assert (outbox.backlog, outbox.set_aside, publisher.refused) == (0, 0, 0)
    assert caplog.text.count("has no QoS 1") == 1 - qos
    assert caplog.text.count("retains no messages") == 1 - retain
    assert started(broker.url, status=None).round_trip("oddwatch/pi/doctor", 30) > 0


def test_at_qos_0_what_is_refused_or_too_large_is_kept(serve, started, outbox, version, monkeypatch):
    monkeypatch.setattr(connection, "ANSWER_S", 1.0)
    broker = serve(Mosquitto, max_qos=0, max_packet=2000, acl="topic readwrite oddwatch/#\n")
    for topic, payload in (EVENTS, "0"), ("closed/events", "1"), (EVENTS, "2" * 3000), (EVENTS, "3"):
        outbox.put(topic, payload)
    with Subscriber(broker.port) as subscriber:
        close(started(broker.url))
        wait_for(lambda: 3 in subscriber.events())
    assert set(subscriber.events()) == {0, 3}
    assert [entry.payload[:1] for entry in outbox.entries(aside=True)] == [b"1", b"2"]


def test_without_retained_messages_a_late_subscriber_learns_the_state(serve, started, monkeypatch):
    monkeypatch.setattr(mqtt, "REPEAT_S", 0.1)
    broker = serve(Mosquitto, settings=NO_RETAIN)
    publisher = started(broker.url)
    publisher.retain(STATE, "ON")
    publisher.round_trip("oddwatch/pi/doctor", 30)
    with Subscriber(broker.port) as subscriber:
        until(subscriber, "state", "ON")
        until(subscriber, "status", "online")


@pytest.mark.parametrize("version", ["3.1.1"], indirect=True)
def test_a_chance_hang_up_is_not_taken_for_a_lesser_broker(mosquitto, started, version, monkeypatch, caplog):
    real, chances = connection.Connection.open, [True]

    def hang_up_once(self, *arguments):
        if not self.reports_refusals and chances:
            self.hung_up = chances.pop()
            return None
        return real(self, *arguments)

    monkeypatch.setattr(connection.Connection, "open", hang_up_once)
    assert started(mosquitto.url).connected
    assert not chances and not caplog.text


def test_the_client_id_is_exact_and_the_only_one(serve, started, outbox, version, monkeypatch):
    monkeypatch.setattr(connection, "ANSWER_S", 1.0)
    monkeypatch.setattr(sender, "RETRY_S", 0.1)
    broker = serve(Mosquitto, acl="topic read #\npattern write oddwatch/%c/status\n")
    with Subscriber(broker.port) as subscriber:
        publisher = started(broker.url, client_id="pi")
        for number in range(3):
            outbox.put(EVENTS, str(number))
        wait_for(lambda: outbox.set_aside == 3)
        broker.set_acl("topic read #\npattern write oddwatch/%c/#\n")
        wait_for(lambda: outbox.set_aside == 0)
        publisher.send_now("oddwatch/pi/yard/snapshot", bytes(5000))
        wait_for(lambda: subscriber.payloads("snapshot"))
    assert sorted(subscriber.events()) == [0, 1, 2]
    assert subscriber.payloads("status") == ["online"]
    assert " as oddwatch" not in (broker.folder / "log").read_text()


@pytest.mark.parametrize("version", ["3.1.1"], indirect=True)
def test_a_broker_that_allows_no_further_connection_still_gets_pictures(serve, started, version, monkeypatch):
    broker = serve(Mosquitto)
    with Subscriber(broker.port) as subscriber:
        publisher = started(broker.url)
        monkeypatch.setattr(connection.Connection, "open", lambda *_: None)
        publisher.retain("oddwatch/pi/yard/snapshot", bytes(5000))
        wait_for(lambda: subscriber.payloads("snapshot"))


def test_a_site_uses_its_client_id_and_doctor_does_not(mosquitto, street_model, street_clip, tmp_path):
    site = write_site(tmp_path, {"yard": {"model": street_model, "source": street_clip}}, mosquitto.url)
    site.write_text(site.read_text().replace("[mqtt]", '[mqtt]\nclient_id = "shed 1"'))
    with Subscriber(mosquitto.port) as subscriber, in_thread(site):
        until(subscriber, "status", "online")
        assert try_site(read_site(site))["Broker"].ok
        assert (mosquitto.folder / "log").read_text().count(" as shed 1 (") == 1
        assert subscriber.payloads("status") == ["online"]


def test_the_client_id_option(oddwatch, mosquitto, street_model):
    oddwatch("keygen", "-o", "key")
    options = "--mqtt", mosquitto.url, "--device=pi", "--camera=yard"
    camera = f"rtsp://127.0.0.1:{free_port()}/cam"
    for command in ("deploy", street_model, "--key=key"), ("run", street_model, camera):
        assert "client id" in oddwatch(*command, *options, "--client-id=", fails=True)
    assert "needs a broker" in oddwatch("run", street_model, camera, "--client-id=a", fails=True)


def test_a_proxy_in_the_environment_is_not_used(mosquitto, started, monkeypatch):
    def through_proxy(*_, **__):
        pytest.fail("the proxy was used")

    monkeypatch.setattr(paho, "socks", SimpleNamespace(HTTP=3, create_connection=through_proxy))
    monkeypatch.setenv("mqtt_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "")
    assert started(mosquitto.url).connected


def home_made(folder, days=(-1, 1)):
    """Certificates that, like those of mosquitto-tls(7), state no key usage."""
    folder.mkdir()
    keys = [ec.generate_private_key(ec.SECP256R1()) for _ in range(2)]
    names = [x509.Name.from_rfc4514_string(f"CN={name}") for name in ("home", "broker")]
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    extensions = x509.BasicConstraints(ca=True, path_length=None), address
    first, last = (datetime.datetime.now(datetime.UTC) + datetime.timedelta(days=day) for day in days)
    files = SimpleNamespace(ca=folder / "ca.pem", server=folder / "server.pem")
    pem = serialization.Encoding.PEM
    for path, key, name, extension in zip(vars(files).values(), keys, names, extensions, strict=True):
        draft = x509.CertificateBuilder(names[0], name, key.public_key(), 1 + keys.index(key), first, last)
        path.write_bytes(
            draft.add_extension(extension, False).sign(keys[0], hashes.SHA256()).public_bytes(pem)
        )
    secret = keys[1].private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    files.server.write_bytes(files.server.read_bytes() + secret)
    return files


def test_a_home_made_authority_is_trusted_and_still_checked(serve, started, tmp_path):
    tls, other = home_made(tmp_path / "a"), home_made(tmp_path / "b")
    broker = serve(Mosquitto, tls=tls)
    assert started(broker.url, ca_file=tls.ca).connected
    for url, ca_file, advice in [
        (broker.url, other.ca, "holds the authority"),
        (broker.url.replace("127.0.0.1", "localhost"), tls.ca, "use the host name"),
        (f"mqtts://127.0.0.1:{broker.port}", tls.ca, "port is for TLS"),
    ]:
        with pytest.raises(InputError, match=advice):
            started(url, ca_file=ca_file)


@pytest.mark.parametrize(
    ("days", "advice"), [((-2, -1), "expired.*renew"), ((1, 2), "set this machine's clock")]
)
def test_a_certificate_out_of_its_dates_says_so(serve, started, tmp_path, days, advice):
    tls = home_made(tmp_path / "tls", days)
    with pytest.raises(InputError, match=advice):
        started(serve(Mosquitto, tls=tls).url, ca_file=tls.ca)
