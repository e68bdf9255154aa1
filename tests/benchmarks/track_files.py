"""The whole `tracks score` command on a million rows, and the commands at and past a file's limits."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from oddwatch.device.tabular.track_files import MOST_ROWS, MOST_TRACKS
from tests.benchmarks.timing import Row
from tests.data import cost, oddwatch

TARGET_S = 3.0
TARGET_MB, TARGET_REFUSAL_S = 800, 2.0
_COPIED_TRACKS = 1000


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


def write_copies(file, tracks, points, prefix=""):
    """Write so many tracks, as copies of a few under new ids, which take turns in each frame."""
    header, *rows = table(_COPIED_TRACKS, points).splitlines(keepends=True)
    tails = [row.partition(",")[2] for row in rows]
    with file.open("w") as out:
        out.write(header)
        for point in range(points):
            copied = tails[point::points]
            out.writelines(f"{prefix}{track},{copied[track % _COPIED_TRACKS]}" for track in range(tracks))


def refusal_row(what, model, file):
    arguments = [sys.executable, "-m", "oddwatch.device.cli", "tracks", "score", model, file]
    start = time.perf_counter()
    done = subprocess.run(arguments, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    met = seconds <= TARGET_REFUSAL_S and "split it" in done.stderr
    return Row(f"Refusing a file with {what} too many", f"{TARGET_REFUSAL_S:g} s", f"{seconds:.2f} s", met)


def at_the_limits(model, file):
    points = MOST_ROWS // MOST_TRACKS
    write_copies(file, MOST_TRACKS, points, "car-")
    for arguments in ("score", model, file), ("train", file, "-o", model.with_stem("large")):
        seconds, peak_mb = cost("tracks", *arguments)
        what = f"`tracks {arguments[0]}`, 10 million rows in a million tracks: peak memory"
        yield Row(what, f"{TARGET_MB} MB", f"{peak_mb:.0f} MB, in {seconds:.0f} s", peak_mb <= TARGET_MB)
    with file.open("a") as out:
        out.write("car-0,99,1,1\n")
    yield refusal_row("one row", model, file)
    write_copies(file, MOST_TRACKS, points - 1)
    with file.open("a") as out:
        out.write("late,0,1,1\n")
    yield refusal_row("one track", model, file)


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
        yield from at_the_limits(model, file)
