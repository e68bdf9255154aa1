import numpy as np
import pytest

from oddwatch.device.demo.scenes import staged_clip
from oddwatch.device.live.config import read_site
from oddwatch.device.live.setup import load_cameras
from oddwatch.edge import Pipeline, Settings
from oddwatch.edge.areas import watched_cells
from oddwatch.edge.errors import InputError
from tests.device.sites import write_site
from tests.device.test_areas import write_png

YARD = '[cameras.yard]\nmodel = "yard.npz"\nsource = "rtsp://admin:hunter2@127.0.0.1/cam"\n'
BROKER = '[mqtt]\nurl = "mqtt://127.0.0.1"\n'


def read(folder, text, encoding="utf-8"):
    (folder / "site.toml").write_bytes(text.encode(encoding))
    return read_site(folder / "site.toml")


def test_the_defaults_save_no_picture_and_take_no_command(tmp_path):
    site = read(tmp_path, YARD)
    yard = site.cameras["yard"]
    assert not (yard.commands or yard.send_snapshots or yard.save_snapshots or yard.save_clips)
    assert yard.model == tmp_path / "yard.npz"
    assert "hunter2" not in repr(site)
    assert read(tmp_path, YARD.replace("\n", "\r\n"), "utf-8-sig") == site
    with pytest.raises(InputError, match="save it as UTF-8"):
        read(tmp_path, YARD, "utf-16")


def test_secrets_come_from_the_environment_or_a_file(tmp_path, monkeypatch):
    monkeypatch.setenv("WHO", "me")
    (tmp_path / "secret").write_bytes(b"\xef\xbb\xbf p#ss \r\n")
    mqtt = read(tmp_path, BROKER + 'user = { env = "WHO" }\npassword = { file = "secret" }\n' + YARD).mqtt
    assert (mqtt.user.get_secret_value(), mqtt.password.get_secret_value()) == ("me", " p#ss ")


@pytest.mark.parametrize("area", ['"0,0,1,0.5"', "[0, 0, 1, 0.5]", "[[0, 0], [1, 0], [1, 0.5], [0, 0.5]]"])
def test_an_area_can_be_written_in_several_ways(tmp_path, area):
    yard = read(tmp_path, f"{YARD}zones.gate = {area}\nignore = [{area}]\n").cameras["yard"]
    assert yard.zones["gate"] == yard.ignore[0] == ((0, 0), (1, 0), (1, 0.5), (0, 0.5))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (YARD + "sensitivty = 2", "cameras.yard: unknown key 'sensitivty'; did you mean sensitivity"),
        (YARD + "sensitivity = 5", "cameras.yard.sensitivity"),
        (YARD + "sensitivity = nan", "cameras.yard.sensitivity"),
        (YARD + 'commands = "no"', "cameras.yard.commands"),
        (YARD + "commands = true", "cameras.yard.commands needs a broker"),
        (YARD + "zones.gate = [0, 0, 640, 360]", "cameras.yard.zones.gate: it has a corner outside"),
        (YARD.replace("yard]", '"a/b"]'), "cannot be part of an MQTT topic"),
        (YARD.replace("[cameras.yard]", "[[cameras]]"), "[cameras.NAME]"),
        (YARD.replace('model = "yard.npz"', "learn = false"), "cameras.yard: a camera that does not learn"),
        (YARD + "false_alarms_per_day = 3", "cameras.yard: false_alarms_per_day is for a camera that learns"),
        (YARD.replace('cam"', "cam"), "line 3"),
        (YARD.replace("rtsp", "rtps"), "cameras.yard.source: The camera URL must start"),
        (YARD, "cameras.yard.model: cannot read the model"),
        (BROKER + 'password = { env = "UNSET_" }\n' + YARD, "mqtt.password: the environment variable UNSET_"),
        (BROKER + 'password = ["hunter2"]\n' + YARD, "mqtt.password"),
        ('backend = "gpu"\n' + YARD, "backend"),
        ("", "cameras: it is missing"),
    ],
)
def test_a_mistake_is_named_and_no_secret_is(oddwatch, tmp_path, text, words):
    (tmp_path / "site.toml").write_text(text)
    error = oddwatch("run", "--config", "site.toml", fails=True)
    assert words in error and "hunter2" not in error


def test_an_option_that_the_file_would_override_is_refused(oddwatch):
    assert "--zone cannot be" in oddwatch("run", "--config", "site.toml", "--zone", "a=0,0,1,1", fails=True)


def test_cameras_share_a_bundle_and_keep_their_own_masks(tmp_path, street_model):
    from oddwatch.edge.training.masks import mask_cells

    picture = np.random.default_rng(0).choice(np.uint8([0, 255]), (9, 16)).repeat(20, 0).repeat(20, 1)
    keys = {"model": street_model, "source": "rtsp://127.0.0.1/cam"}
    cameras = {"a": keys, "b": keys | {"mask": write_png(tmp_path / "mask.png", picture, "gray")}}
    a, b = load_cameras(read_site(write_site(tmp_path, cameras)))
    assert a.bundle is b.bundle and not a.settings(a.bundle).ignore
    view = b.bundle.view
    expected = mask_cells(picture, view) & watched_cells(view, ())
    assert (watched_cells(view, b.settings(b.bundle).ignore) == expected).all()


def test_sensitivity_multiplies_scores_and_can_change_in_mid_stream(street_bundle):
    plain, other = Pipeline(street_bundle), Pipeline(street_bundle, settings=Settings(sensitivity=0.25))
    for frame in staged_clip().frames():
        if frame.time_s >= 7:
            other.set_sensitivity(4)
        expected = (plain.step(*frame).score or 0) * (4 if frame.time_s >= 7 else 0.25)
        assert (other.step(*frame).score or 0) == pytest.approx(expected)
    with pytest.raises(InputError, match="sensitivity"):
        other.set_sensitivity(0)
