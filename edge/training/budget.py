"""Shares the owner's false alarms a day among the detectors, and says how far that figure can be trusted."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from oddwatch.edge.bundle import KINDS, Bundle
from oddwatch.edge.errors import InputError
from oddwatch.edge.frames import Floats
from oddwatch.edge.kinds import Alarm
from oddwatch.edge.text import DAY_S, duration
from oddwatch.edge.training.calibration import most_a_day, set_alarm

_TRUSTED_ALARMS = 5


class Evidence(NamedTuple):
    """What one cue's level is set from. `Alarm` and `Model` describe the fields."""

    peaks: Floats
    seconds: float
    least_level: float


def check_budget(per_day: float) -> None:
    """Refuse a number of false alarms a day that no threshold can be set for."""
    if not 0 < per_day <= 10_000:
        raise InputError(f"false alarms a day must be above 0 and at most 10000, not {per_day:g}")


def with_alarms(bundle: Bundle, alarms: Mapping[str, Alarm]) -> Bundle:
    """Return the bundle with these alarms, which are by the kind's name."""
    models: dict[str, Any] = {
        kind.part: replace(getattr(bundle, kind.part), alarm=alarms[kind.name])
        for kind in KINDS
        if kind.name in alarms
    }
    return replace(bundle, **models)


def within_budget(bundle: Bundle) -> Bundle:
    """Return the bundle with each alarm set from its peaks, for its share of the false alarms."""
    if bundle.false_alarms_per_day is None:
        return bundle
    cues = {
        kind.name: Evidence(model.alarm.peaks, model.alarm.seconds, model.least_level)
        for kind, model in bundle.models()
        if model.alarm and model.alarm.seconds
    }
    return with_alarms(bundle, shared_alarms(cues, bundle.false_alarms_per_day))


def shared_alarms(cues: Mapping[str, Evidence], per_day: float) -> dict[str, Alarm]:
    """Return alarms that are equally rare, and together come `per_day` times a day.

    What a cue cannot use, since its level can go no lower, goes to the others. A cue's share is in
    proportion to the footage behind it, so one that has judged little must see something rarer.
    """
    seconds = {name: cue.seconds for name, cue in cues.items()}
    usable = {name: most_a_day(*cue) for name, cue in cues.items()}
    # Shares grow together, and the cues drop out one by one as each has all that it can use.
    left, left_s, share_per_s = per_day, sum(seconds.values()), 0.0
    for name in sorted(cues, key=lambda name: usable[name] / seconds[name]):
        share_per_s = left / left_s
        if share_per_s * seconds[name] <= usable[name]:
            break
        left, left_s = left - usable[name], left_s - seconds[name]
    return {
        name: set_alarm(cue.peaks, cue.seconds, min(share_per_s * cue.seconds, per_day), cue.least_level)
        for name, cue in cues.items()
    }


def backing(seconds: float, per_day: float) -> list[str]:
    """Say how much footage backs the thresholds, and what more would help."""
    needed_s = _TRUSTED_ALARMS / per_day * DAY_S
    notes = [
        f"Thresholds for {per_day:g} false alarms a day rest on {duration(seconds)} of footage, "
        "scored as if it were new."
    ]
    if seconds < 0.95 * needed_s:
        notes.append(f"They are extrapolated from so little; {duration(needed_s)} would confirm them.")
    if seconds < 0.95 * DAY_S:
        notes.append("If the camera runs round the clock, add footage of night, dusk and the busiest hour.")
    return notes


def leftovers(bundle: Bundle) -> list[str]:
    """Say so if far more of the footage than the budget allows was set aside as odd."""
    alarms = bundle.alarms().values()
    events = sum(int((alarm.peaks >= alarm.level).sum()) for alarm in alarms)
    seconds = max(alarm.seconds for alarm in alarms)
    if events < 3 + 2 * (bundle.false_alarms_per_day or 0) * seconds / DAY_S:
        return []
    return [
        f"{events} moments in this footage were taken for oddities, and their like will raise events. "
        "Look at them with --report, and teach those that are ordinary with --more."
    ]
