import json
import os
import shutil
import time
from dataclasses import replace

import pytest
from paho.mqtt import publish

from oddwatch.device.cli import main
from oddwatch.device.delivery.mqtt import Publisher, parse_broker
from oddwatch.device.fleet.deploy import BundleFile, read_bundle_file, send_to_all
from oddwatch.device.fleet.deploy_messages import MAX_BUNDLE_BYTES, request_topic, seal, unseal
from oddwatch.device.fleet.rollout import Rollout
from oddwatch.device.fleet.signing import generate, read_signer
from oddwatch.edge.errors import InputError
from oddwatch.export import save
from tests.servers import Mosquitto, Subscriber, wait_for


class LimitedMosquitto(Mosquitto):
    def __init__(self, folder, setting):
        super().__init__(folder)
        with (folder / "conf").open("a") as conf:
            conf.write(f"{setting}\n")


class Device:
    """A camera named yard, whose `models` are the hashes that it has run."""

    def __init__(self, link, name, folder, keys, configured):
        self.link, self.fault = link, None
        rollout = Rollout(link, name, folder, keys)
        self.models = [rollout.current("yard", configured).hash]
        rollout.accept("yard", self.swap)

    def swap(self, bundle):
        if self.fault:
            raise self.fault
        self.models.append(bundle.hash)


class Fleet:
    """Devices and a workstation on one broker. The devices are configured with `old`."""

    def __init__(self, broker, folder, bundle, capsys):
        self.broker, self.folder, self.capsys, self.links = broker, folder, capsys, []
        self.old, self.new = bundle, replace(bundle, false_alarms_per_day=1.0)
        save(self.old, folder / "old.npz")
        save(self.new, folder / "new.npz")
        self.public = generate(folder / "key")

    def link(self):
        self.links.append(Publisher(parse_broker(self.broker.url), None, None))
        self.links[-1].start(must_connect=True)
        return self.links[-1]

    def device(self, name="pi", keys=None, configured=None):
        keys = [self.public] if keys is None else keys
        return Device(self.link(), name, self.folder / name, keys, configured or self.old)

    def restart(self, **options):
        self.close()
        return self.device(**options)

    def close(self):
        while self.links:
            deadline = time.monotonic() + 2
            self.links.pop().close(lambda deadline=deadline: time.monotonic() > deadline)

    def deploy(self, model="new.npz", *options, status=0):
        arguments = [self.folder / model, "--device", "pi", "--camera", "yard", "--mqtt", self.broker.url]
        found = main(["deploy", *map(str, [*arguments, "--key", self.folder / "key", *options])])
        out, err = self.capsys.readouterr()
        assert found == status, out + err
        return out

    def recorded_deploy(self):
        """Deploy the new model, and return the payloads that carried it."""
        with Subscriber(self.broker.port) as recorder:
            self.deploy()
            wait_for(lambda: '"deployed"' in "".join(recorder.payloads("result")))
        payloads = [message.payload for message in recorder.messages if message.topic.endswith("/deploy")]
        return [payload for payload in payloads if unseal(payload).request.chunk]

    def answer(self, payload, device="pi"):
        with Subscriber(self.broker.port) as recorder:

            def answered():
                self.publish(payload, device)
                time.sleep(0.05)
                return recorder.payloads("result")

            return json.loads(wait_for(answered)[0])

    def publish(self, payload, device="pi", **options):
        topic = request_topic(device, "yard")
        publish.single(topic, payload, qos=1, hostname="127.0.0.1", port=self.broker.port, **options)


@pytest.fixture
def fleet(request, serve, tmp_path, street_bundle, capsys):
    broker = serve(LimitedMosquitto, setting=getattr(request, "param", ""))
    made = Fleet(broker, tmp_path, street_bundle, capsys)
    yield made
    made.close()


def test_either_form_is_deployed_survives_a_restart_and_rolls_back(fleet):
    save(fleet.new, fleet.folder / "new.onnx")
    device = fleet.device()
    assert fleet.deploy("new.onnx") == f"pi: deployed model {fleet.new.hash[:8]}.\n"
    assert device.models == [fleet.old.hash, fleet.new.hash]
    device = fleet.restart()
    fleet.deploy("old.npz")
    assert device.models == [fleet.new.hash, fleet.old.hash]
    assert fleet.restart().models == [fleet.old.hash]
    assert len(list(fleet.folder.glob("pi/deployed/yard/*.bundle"))) == 1


def test_each_device_is_reported(fleet):
    fleet.device()
    others = [fleet.device("keyless", keys=[]), fleet.device("foreign", keys=[generate(fleet.folder / "k")])]
    options = ["--device=keyless", "--device=foreign", "--device=absent", "--device=pi", "--timeout=3"]
    lines = fleet.deploy("new.npz", *options, status=1).splitlines()
    expected = ["pi: deployed", "trusts no key", "signature", "absent: not confirmed", "1 of 4"]
    assert all(words in line for words, line in zip(expected, lines, strict=True))
    assert [device.models for device in others] == [[fleet.old.hash]] * 2


def test_a_replay_is_refused_even_after_a_restart_or_with_a_new_card(fleet):
    device = fleet.device()
    chunks = fleet.recorded_deploy()
    assert "replay" in fleet.answer(chunks[-1])["reason"]
    fleet.deploy("old.npz")
    for _ in range(3):
        before = list(device.models)
        assert all("replay" in fleet.answer(chunk)["reason"] for chunk in (chunks[0], chunks[-1]))
        assert device.models == before and before[-1] == fleet.old.hash
        device = fleet.restart()
        shutil.rmtree(fleet.folder / "pi", ignore_errors=True)


def test_the_signature_covers_names_hash_counter_and_data(fleet):
    fleet.device()
    chunk = fleet.recorded_deploy()[0]
    changes = {b'"pi"': b'"pa"', b'"yard"': b'"door"', b'"counter":1': b'"counter":2', b"\nPK": b"\nPQ"}
    for part, changed in (changes | {fleet.new.hash.encode(): fleet.old.hash.encode()}).items():
        assert "signature" in fleet.answer(chunk.replace(part, changed, 1))["reason"]
    fleet.device("other")
    assert "another device" in fleet.answer(chunk, "other")["reason"]


def test_the_wire_format_is_the_released_one():
    payload = (
        b'oddwatch deploy 1\n{"id":"%s","step":2,"device":"pi","camera":"yard","piece":'
        b'{"ticket":{"counter":1,"nonce":"%s"},"hash":"%s","size":9,"offset":5}}\ndata'
    ) % (b"a" * 16, b"b" * 32, b"c" * 64) + bytes(64)
    envelope = unseal(payload)
    assert (envelope.request.chunk.offset, envelope.data) == (5, b"data")
    assert seal(envelope.request, envelope.data, lambda _: bytes(64)) == payload


def test_sizes_are_bounded(fleet):
    fleet.device()
    request = unseal(fleet.recorded_deploy()[0]).request
    request.chunk.size = 2**30
    assert "64 MB" in fleet.answer(seal(request, b"x", read_signer(fleet.folder / "key")))["reason"]
    with pytest.raises(ValueError):
        unseal(seal(request, bytes(2**18), read_signer(fleet.folder / "key")))


def test_retained_messages_and_junk_are_ignored(fleet):
    fleet.device()
    fleet.publish(fleet.recorded_deploy()[0], retain=True)
    fleet.close()
    with Subscriber(fleet.broker.port) as recorder:
        fleet.device()
        for junk in b"{}", b"oddwatch deploy 1\n", b"oddwatch deploy 1\n\xff\n" + os.urandom(99):
            fleet.publish(junk)
        fleet.deploy("old.npz")
    assert recorder.payloads("result") and "refused" not in "".join(recorder.payloads("result"))


@pytest.mark.parametrize("fault", [RuntimeError("it cannot score"), OSError("it cannot score")])
def test_a_model_that_fails_leaves_the_last_one_also_after_a_restart(fleet, fault):
    device = fleet.device()
    fleet.deploy()
    device.fault = fault
    assert f"runs model {fleet.new.hash[:8]}: it cannot score" in fleet.deploy("old.npz", status=1)
    assert fleet.restart().models == [fleet.new.hash]


def test_signed_content_must_be_the_bundle_that_it_claims(fleet):
    device, sign = fleet.device(), read_signer(fleet.folder / "key")
    for content, cause in (
        (b"junk", "not an oddwatch"),
        (read_bundle_file(fleet.folder / "old.npz")[0], "hash"),
    ):
        [outcome] = send_to_all(fleet.link(), BundleFile(content, fleet.new.hash), ["pi"], "yard", sign, 20)
        assert not outcome.confirmed and cause in outcome.text
    assert device.models == [fleet.old.hash] and not list(fleet.folder.glob("pi/deployed/yard/*"))


def test_a_model_that_cannot_be_stored_is_not_swapped_in(fleet):
    device = fleet.device()
    (fleet.folder / "pi").write_text("in the way")
    assert "refused" in fleet.deploy(status=1)
    assert device.models == [fleet.old.hash]


@pytest.mark.parametrize("pattern", ["*.bundle", "deployed.json"])
def test_damage_falls_back_to_the_configured_model_until_the_next_deploy(fleet, caplog, pattern):
    fleet.device()
    fleet.deploy()
    [path] = fleet.folder.glob(f"pi/deployed/yard/{pattern}")
    path.write_bytes(path.read_bytes()[:40])
    assert fleet.restart().models == [fleet.old.hash]
    assert "is damaged" in caplog.text
    fleet.deploy()
    assert fleet.restart().models == [fleet.new.hash]


def test_a_model_configured_later_wins_for_good(fleet, caplog):
    fleet.device()
    fleet.deploy()
    by_hand = replace(fleet.old, false_alarms_per_day=2.0)
    assert fleet.restart(configured=by_hand).models == [by_hand.hash]
    assert "configured model has changed" in caplog.text
    assert fleet.restart().models == [fleet.old.hash]


@pytest.mark.parametrize("fleet", ["max_packet_size 20000", "message_size_limit 20000"], indirect=True)
def test_chunks_shrink_to_the_brokers_limit(fleet):
    assert (fleet.folder / "new.npz").stat().st_size > 60_000
    device = fleet.device()
    fleet.deploy()
    assert device.models[-1] == fleet.new.hash


@pytest.mark.parametrize("fleet", ["max_packet_size 400"], indirect=True)
def test_a_limit_too_small_for_any_chunk_is_named(fleet):
    fleet.device()
    assert "packets of 1 kB" in fleet.deploy("new.npz", "--timeout=2", status=1)


def test_a_transfer_outlasts_a_restart_of_the_broker(fleet):
    device, sign = fleet.device(), read_signer(fleet.folder / "key")
    restarts = []

    def interrupting(content):
        if len(content) > 4000 and not restarts:
            fleet.broker.stop()
            restarts.append(fleet.broker.start())
        return sign(content)

    bundle = read_bundle_file(fleet.folder / "new.npz")
    [outcome] = send_to_all(fleet.link(), bundle, ["pi"], "yard", interrupting, 20)
    assert restarts and outcome.confirmed and device.models == [fleet.old.hash, fleet.new.hash]


def test_a_model_too_large_to_deploy_is_refused_unread(tmp_path):
    with (tmp_path / "large.npz").open("wb") as file:
        file.truncate(MAX_BUNDLE_BYTES + 1)
    with pytest.raises(InputError, match="over the 64 MB"):
        read_bundle_file(tmp_path / "large.npz")
