"""The action method's accuracy on the public sets. It needs ODDWATCH_DATA."""

import csv
import io
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from oddwatch.device.batch.examples import find_examples
from oddwatch.edge.actions.training import describe_clip, fit_actions
from tests.benchmarks.timing import Row
from tests.data import DATA, oddwatch


@cache
def described(name):
    """Return the person, the action and the descriptors of each clip."""
    examples = find_examples(DATA / "actions" / name)
    return [(clip.path.name.split("_")[0], action, describe_clip(clip)) for action, clip in examples]


def judged(name, people, without=None):
    """Train on everyone else, without one action. Return truth and answer for these people's clips."""
    clips = described(name)
    model = fit_actions(
        [(action, rows) for who, action, rows in clips if who not in people and action != without]
    )
    return [(action, model.classify(rows).action) for who, action, rows in clips if who in people]


def each_person(without=None):
    people = sorted({who for who, _, _ in described("weizmann")})
    return [pair for who in people for pair in judged("weizmann", {who}, without)]


def tally(pairs):
    """Return how many clips were named rightly, and how many came back unknown."""
    return sum(truth == answer for truth, answer in pairs), sum(answer == "unknown" for _, answer in pairs)


def utd(training="odd"):
    return judged("utd", {f"s{number}" for number in range(1 + (training == "odd"), 9, 2)})


def unknown():
    """Return the shares of a left-out action's clips, and of the others, that are unknown for new people."""
    shares = []
    for left_out in sorted({action for _, action, _ in described("weizmann")}):
        truths, answers = np.array(each_person(left_out)).T
        shares.append([np.mean(answers[(truths == left_out) == new] == "unknown") for new in (True, False)])
    return np.mean(shares, axis=0)


def utd_by_command():
    with TemporaryDirectory() as scratch:
        for path in (DATA / "actions/utd").glob("*/*.mp4"):
            link = Path(scratch, ("even", "odd")[int(path.name[1]) % 2], path.parent.name, path.name)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path)
        oddwatch("actions", "train", f"{scratch}/odd", "-o", f"{scratch}/model.npz")
        table = oddwatch("actions", "predict", f"{scratch}/model.npz", f"{scratch}/even")
    return [(row["clip"].split("/")[0], row["action"]) for row in csv.DictReader(io.StringIO(table))]


def run():
    if not DATA:
        return
    for what, pairs, target in (
        ("weizmann, leaving one person out", each_person(), 92),
        ("utd, odd people against even, through the commands", utd_by_command(), 72),
        ("utd, even people against odd", utd("even"), 72),
    ):
        right, unknowns = tally(pairs)
        yield Row(what, f"{target} of {len(pairs)}", f"{right} right; {unknowns} unknown", right >= target)
    found, cost = unknown()
    measured = f"{found:.1%} of its clips; {cost:.1%} of the others"
    yield Row("weizmann, one action left out: unknown", "70%; 5%", measured, found >= 0.7 and cost <= 0.05)
