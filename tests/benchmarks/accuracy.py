"""Accuracy on the public video sets with default settings, online against frozen. It needs ODDWATCH_DATA."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from tests import data
from tests.benchmarks.timing import Row
from tests.van import teach_van

FIGURES = {
    "frame_auc": ("frame AUC", ".4f"),
    "equal_error_rate": ("equal error rate", ".1%"),
    "events_caught": ("events caught, of {intervals}", "d"),
    "false_events": ("false events", "d"),
    "time_in_alarm": ("normal frames in alarm", ".2%"),
    "health_ok": ("time with health `ok`", ".2%"),
}
AT_MOST = {"false_events", "time_in_alarm"}
_REPORTED = dict.fromkeys(["frame_auc", "equal_error_rate", "events_caught", "false_events", "time_in_alarm"])
_BRIEF = {"frame_auc": 0.95, "events_caught": 1, "false_events": None}
TARGETS = {
    "ped1": _REPORTED | {"frame_auc": 0.93, "events_caught": 19, "false_events": 2, "time_in_alarm": 0.15},
    "ped2": _BRIEF | {"frame_auc": 0.92, "events_caught": None},
    "umn-lawn": _BRIEF | {"frame_auc": 0.99, "events_caught": None, "time_in_alarm": None},
    "umn-plaza": _BRIEF | {"frame_auc": 0.99, "events_caught": None, "time_in_alarm": None},
    "empty-office": _BRIEF,
    "left-bag": _BRIEF,
    "waving-tree": _BRIEF,
    "office": _REPORTED | {"frame_auc": 0.9, "events_caught": 10, "time_in_alarm": 0.15},
}
ORDINARY_TARGETS = {"false_events": 7, "time_in_alarm": 0.01, "health_ok": 0.99}


def compare(name, evaluate, targets):
    """Yield a row for each figure. Online weights are the default, so the target is theirs."""
    with ThreadPoolExecutor() as pool:
        online, frozen = pool.map(lambda options: evaluate(*options), [(), ("--frozen-weights",)])
    for key, bound in targets.items():
        label, form = FIGURES[key]
        what = f"{name}: {label.format(**online)}"
        measured = f"{online[key]:{form}} (frozen: {frozen[key]:{form}})"
        if bound is None:
            yield Row(what, "reported", measured)
        elif key in AT_MOST:
            yield Row(what, f"at most {bound:{form}}", measured, online[key] <= bound)
        else:
            yield Row(what, f"{bound:{form}}", measured, online[key] >= bound)


def after_van(model):
    found = teach_van(model)
    left, before = found["events_of_taught_van"], found["others_caught_before_van"]
    kept = before - found["others_lost_to_van"]
    what = "ped1, after `--more` with the van: its events; events without a vehicle still caught"
    return Row(what, "0; all", f"{left}; {kept} of {before}", not left and kept == before)


def run():
    if not data.DATA:
        return
    with TemporaryDirectory() as folder:
        model = Path(folder, "model.npz")
        for name, targets in TARGETS.items():
            seconds, peak_mb = data.cost("train", data.training_footage(name, folder), "-o", model)
            yield from compare(name, partial(data.evaluate, model, name), targets)
            if name == "ped1":
                share = data.mask_overlap(model)
                yield Row(
                    "ped1: detected frames whose box meets the mask", "90%", f"{share:.1%}", share >= 0.9
                )
                yield after_van(model)
            if name == "office":
                ordinary = partial(data.evaluate_ordinary, model)
                yield from compare("office, an ordinary 24 hours", ordinary, ORDINARY_TARGETS)
                counts = data.events_at_night(model)
                what = "office, four busy daytime hours dated 03:00: events"
                yield Row(what, "1 in each", ", ".join(map(str, counts)), all(counts))
                measured, met = f"{seconds:.0f} s; {peak_mb:,.0f} MB", seconds <= 300 and peak_mb <= 1500
                yield Row("office: training on 47 hours, two cores", "300 s; 1,500 MB", measured, met)
        for name, target in ("highway", "0"), ("pets-clouds", "the cyclists"):
            data.oddwatch("train", data.training_footage(name, folder), "-o", model)
            kinds = Counter(event["kind"] for event in data.events(model, name))
            measured = ", ".join(f"{count} `{kind}`" for kind, count in kinds.items()) or "0"
            yield Row(
                f"{name}: events", target, measured, not (kinds["change"] if name != "highway" else kinds)
            )
