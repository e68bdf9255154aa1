"""The manual's examples, taken from its pages and run as a reader would run them."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import jsonschema
import pytest
import typer

from oddwatch.device.cli import app, main
from oddwatch.device.demo.scenes import ordinary_clips
from oddwatch.device.frames.encode import write_video
from tests.servers import RtspCamera, Subscriber, find_tool, wait_for

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
NOT_RUN = re.compile(
    r"(sudo|docker|journalctl|pip install|python3 -m venv|\. \S+/activate)\b"  # These change the machine.
    r"|(scp|dask|v4l2-ctl|oddwatch train .* --cluster)\b"  # These need other machines, or a camera.
    r"|(\w+=\S+ )*(make|python -m tests)\b"  # These run the tests and the benchmarks.
)
WRITES = {"-o", "--report", "--annotate"}
ROOT_COMMAND = typer.main.get_command(app)


def blocks(page, *languages):
    return [(kind, text) for kind, text in FENCE.findall(page.read_text()) if kind in languages]


def prose(page):
    return FENCE.sub("", page.read_text())


def snippets(page):
    """Each line of each block, with its continuation, and each piece of inline code."""
    for _, text in FENCE.findall(page.read_text()):
        yield from re.sub(r"\\\n|\n +(?=\[)", " ", text).splitlines()
    yield from re.findall(r"`([^`]+)`", prose(page))


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.stem)


@pytest.fixture(scope="module")
def files(tmp_path_factory, street_model, street_clip):
    """The files that the examples take for granted."""
    folder = tmp_path_factory.mktemp("files")
    (folder / "recordings/yard").mkdir(parents=True)
    street, path = ordinary_clips()[0], folder / "recordings/yard/earlier.mp4"
    write_video(path, street.pictures(), street.fps, keyframe_interval_s=0.5, options={"bf": "0"})
    for name in (
        "yesterday",
        "gate",
        "postman",
        "monday/a",
        "staged/a",
        "recordings/tuesday/a",
        "known-anomalies/a",
    ):
        (folder / name).parent.mkdir(exist_ok=True)
        shutil.copy(street_clip, folder / f"{name}.mp4")
    for camera in "yard", "gate":
        (hour := folder / "frigate/recordings/2026-03-14/09" / camera).mkdir(parents=True)
        shutil.copy(path, hour / "30.00.mp4")
    for name in "yard", "yard-2", "garage":
        shutil.copy(street_model, folder / f"{name}.npz")
    (folder / "staged.csv").write_text("clip,first_frame,last_frame\na.mp4,50,105\n")
    (folder / "mqtt-password").write_text("secret\n")
    shutil.copytree(ROOT / "docs/examples", folder / "docs/examples")
    return folder


class Reader:
    """Follows one page. What would run for ever is started, and left running until the page ends."""

    def __init__(self, stack, broker, camera, capsys):
        self.stack, self.broker, self.camera, self.capsys = stack, broker, camera, capsys
        self.subscriber = stack.enter_context(Subscriber(broker.port))
        self.names = {}

    def local(self, text):
        """The text with every host on loopback, and a day's recording cut to two seconds."""
        for scheme, server in ("rtsp", self.camera), ("mqtt", self.broker):
            text = re.sub(rf"({scheme}://(\w+:\w+@)?)[\w.:-]+", rf"\g<1>127.0.0.1:{server.port}", text)
        text = text.replace("-h broker", f"-h 127.0.0.1 -p {self.broker.port}")
        text = text.replace("consumer.py broker", f"consumer.py 127.0.0.1 --port {self.broker.port}")
        assert set(re.findall(r"://(?:\w+:\w+@)?([^:/\s]*)", text)) <= {"127.0.0.1"}, text
        return text.replace("--hours 24", "--hours 0.0006").replace("/media/frigate", "frigate")

    def python(self, text):
        exec(self.local(text), self.names)

    def toml(self, text):
        Path("site.toml").write_text(self.local(text))
        self.sh("oddwatch doctor --config site.toml")

    def sh(self, text):
        for line in text.replace("\\\n", " ").splitlines():
            if not NOT_RUN.match(line):
                self._command(shlex.split(self.local(line), comments=True))

    def _command(self, words):
        match words:
            case ["read", "-rs", name, "&&", "export", exported] if name == exported == "ODDWATCH_SOURCE":
                self.stack.enter_context(mock.patch.dict(os.environ, {name: os.environ["YARD_URL"]}))
            case [setting, *command] if setting.startswith("TZ="):
                zone = {"TZ": setting.removeprefix("TZ=")}
                subprocess.run(
                    [sys.executable, "-m", "oddwatch.device.cli", *command[1:]],
                    env=os.environ | zone,
                    check=True,
                )
            case ["oddwatch", "run", *_]:
                self._start([sys.executable, "-m", "oddwatch.device.cli", *words[1:]])
                self._await(lambda: {"ok", "learning"} & set(self.subscriber.payloads("health")))
            case ["oddwatch", *arguments]:
                named = [word for option, word in zip(words, arguments, strict=False) if option in WRITES]
                assert main(arguments) == 0, (words, self.capsys.readouterr())
                assert all(Path(name).exists() for name in named), words
            case ["mosquitto_sub", "-h", "127.0.0.1", *_]:
                self._start([find_tool("mosquitto_sub"), *words[1:]])
                self._await(lambda: re.search("/yard/health (ok|learning)", self.output.read_text()))
            case ["python", "docs/examples/consumer.py", "127.0.0.1", *_]:
                self._start([sys.executable, *words[1:]])
                self._await(lambda: "Granted" in self.output.read_text())
                self.subscriber.publish("oddwatch/pi-1/yard/events", json.dumps(example_event()))
                self._await(lambda: json.dumps(example_event()) in self.output.read_text())
            case _:
                pytest.fail(f"neither run nor excluded: {words}")

    def _start(self, command):
        self.output = Path(f"{Path(command[0]).name}.log")
        with self.output.open("w") as log:
            self.process = self.stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
        self.stack.callback(self.process.kill)

    def _await(self, condition):
        wait_for(lambda: self.process.poll() is not None or condition(), timeout_s=180)
        assert self.process.poll() is None, self.output.read_text()


def example_event():
    return json.loads(blocks(ROOT / "docs/messages.md", "json")[0][1])


@each([page for page in PAGES if blocks(page, "sh", "toml", "python")])
def test_examples_run(page, files, mosquitto, mediamtx, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "home"))
    camera = f"rtsp://127.0.0.1:{mediamtx.port}/substream"
    monkeypatch.setenv("YARD_URL", camera)
    monkeypatch.setenv("MQTT_PASSWORD", "secret")
    for name in "ODDWATCH_SOURCE", "ODDWATCH_MQTT":
        monkeypatch.delenv(name, raising=False)
    with RtspCamera(files / "recordings/yard/earlier.mp4", camera), ExitStack() as stack:
        reader = Reader(stack, mosquitto, mediamtx, capsys)
        for language, text in blocks(page, "sh", "toml", "python"):
            getattr(reader, language)(text)


def test_every_block_names_a_language_so_that_none_escapes():
    known = {"sh", "toml", "python", "text", "json", "csv", "yaml", "js"}
    for page in PAGES:
        assert {kind for kind, _ in FENCE.findall(page.read_text())} <= known, page


def test_the_example_event_fits_the_schema():
    (schema,) = (ROOT / "device").rglob("event.schema.json")
    jsonschema.validate(example_event(), json.loads(schema.read_text()))


@each(PAGES)
def test_command_lines_parse(page, monkeypatch):
    monkeypatch.setenv("ODDWATCH_SOURCE", "rtsp://127.0.0.1/substream")
    for line in snippets(page):
        if line.startswith("oddwatch ") and "--version" not in line:
            # A synopsis is parsed with all its options given.
            filled = re.sub(r"\b(N|RATE)\b", "1", re.sub(r"\[(AREAS|FOOTAGE)]|[\[\]]", "", line))
            filled = filled.replace("TIME", "2026-03-14T09:30")
            command, words = ROOT_COMMAND, shlex.split(filled, comments=True)[1:]
            while words and words[0] != "--help" and hasattr(command, "commands"):
                command = command.commands[words.pop(0)]
            if words and "--help" not in words:
                try:
                    command.make_context(command.name, words)
                except typer.BadParameter as error:
                    # A sentence may name a command by one option.
                    assert f"`{line}`" in prose(page) and "Missing" in error.format_message(), line


def test_every_option_is_in_the_manual():
    def options(command):
        yield from (parameter.opts for parameter in command.params if parameter.opts[0].startswith("-"))
        for inner in getattr(command, "commands", {}).values():
            yield from options(inner)

    words = set(re.findall(r"--?[\w-]+", "".join(page.read_text() for page in PAGES)))
    assert [names for names in options(ROOT_COMMAND) if words.isdisjoint(names)] == []


def links(page):
    """The file and the anchor of each link within the repository."""
    for target in re.findall(r"]\((?!https?:)([^)]+)\)", prose(page)):
        name, _, anchor = target.partition("#")
        yield (page.parent / name).resolve() if name else page, anchor


@each(PAGES)
def test_links_paths_and_make_targets_exist(page):
    for path, anchor in links(page):
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
    targets = " ".join(re.findall(r"^([\w -]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)).split()
    for text in snippets(page):
        if re.fullmatch(r"(device|export|edge|kernels|tests|docs)/[\w/]*(\.\w+)?", text):
            assert (ROOT / text).exists()
        if made := re.match(r"make ([\w-]+)", text):
            assert made[1] in targets
        if benchmark := re.search(r"python -m tests\.benchmarks (\w+)", text):
            assert (ROOT / f"tests/benchmarks/{benchmark[1]}.py").exists()


def test_the_readme_lists_every_page():
    assert set(PAGES[1:]) <= {path for path, _ in links(PAGES[0])}
