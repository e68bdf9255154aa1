"""The whole `tracks score` command on a million rows, clean and as a spreadsheet saves them."""

import tempfile
import time
from pathlib import Path

import numpy as np

from tests.benchmarks.timing import Row
from tests.data import oddwatch

TARGET_S = 3.0


def table(tracks, points=50):
    random = np.random.default_rng(0)
    lanes = 40 + 60 * random.integers(0, 5, (tracks, 1))
    xs = np.linspace(10, 630, points) + random.normal(0, 2, (tracks, points))
    ys = lanes + random.normal(0, 4, (tracks, 1)) + random.normal(0, 1, (tracks, points))
    return "track_id,frame,x,y\n" + "".join(
        f"{row // points},{row // points * 7 + row % points},{x:.2f},{y:.2f}\n"
        for row, (x, y) in enumerate(zip(xs.ravel().tolist(), ys.ravel().tolist(), strict=True))
    )


def as_spreadsheet(text):
    header, *rows = text.replace(",", ";").replace(".", ",").splitlines()
    np.random.default_rng(1).shuffle(rows)
    rows[::1000] = [f";;;\r\n{row}" for row in rows[::1000]]
    return "\r\n".join(["\ufeffTracks;;;", header.upper(), *rows])


def command(*arguments):
    start = time.perf_counter()
    output = oddwatch("tracks", *arguments)
    return time.perf_counter() - start, output


def run():
    with tempfile.TemporaryDirectory() as folder:
        file, model = Path(folder, "tracks.csv"), Path(folder, "model.npz")
        file.write_text(table(500))
        command("train", file, "-o", model)
        clean, outputs = table(20_000), set()
        for what, text in ("clean", clean), ("shuffled and saved by a spreadsheet", as_spreadsheet(clean)):
            file.write_bytes(text.encode())
            best_s, output = min(command("score", model, file) for _ in range(3))
            outputs.add(output)
            met = best_s <= TARGET_S and len(outputs) == 1
            yield Row(f"`tracks score`, a million rows, {what}", f"{TARGET_S:g} s", f"{best_s:.2f} s", met)
