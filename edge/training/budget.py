"""Shares the owner's false alarms a day among the detectors, and says how far that figure can be trusted."""

from dataclasses import replace

from oddwatch.edge.alarms import Alarm
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.results import Kind
from oddwatch.edge.training.calibration import DAY_S, Replay, set_alarm

_LEAST_MOTION = 1.0
"""About one cell of motion that nothing accounts for. Very uniform footage gives no lower level."""
_LEAST_CHANGE = 0.6
"""About one tile that looks wholly wrong. Footage in which nothing ever stayed gives no lower level."""
_TRUSTED_ALARMS = 5


def calibrated(bundle: Bundle, replay: Replay) -> Bundle:
    """Return the bundle with its alarms set from a replay."""

    def alarm(kind: Kind) -> Alarm:
        return Alarm(1.0, replay.peaks(kind), replay.seconds)

    motion, change = bundle.motion, bundle.change
    return within_budget(
        replace(
            bundle,
            motion=motion and replace(motion, alarm=alarm("motion")),
            change=change and replace(change, alarm=alarm("change")),
        )
    )


def within_budget(bundle: Bundle) -> Bundle:
    """Return the bundle with each alarm set from its peaks, for an equal share of the false alarms."""
    motion, change, tracks, per_day = bundle.motion, bundle.change, bundle.tracks, bundle.false_alarms_per_day
    if per_day is None:
        return bundle
    share = per_day / max(sum(part is not None for part in (motion, change, tracks)), 1)

    def reset(alarm: Alarm, least: float) -> Alarm:
        return set_alarm(alarm.peaks, alarm.seconds, share, least) if alarm.seconds else alarm

    if motion and motion.alarm:
        motion = replace(motion, alarm=reset(motion.alarm, _LEAST_MOTION))
    if change:
        change = replace(change, alarm=reset(change.alarm, _LEAST_CHANGE))
    if tracks and tracks.alarm:
        tracks = replace(tracks, alarm=reset(tracks.alarm, tracks.least_level))
    return replace(bundle, motion=motion, change=change, tracks=tracks)


def backing(seconds: float, per_day: float) -> list[str]:
    """Say how much footage backs the thresholds, and what more would help."""
    needed_s = _TRUSTED_ALARMS / per_day * DAY_S
    notes = [
        f"Thresholds for {per_day:g} false alarms a day rest on {duration(seconds)} of held-out footage."
    ]
    if seconds < 0.95 * needed_s:
        notes.append(f"They are extrapolated from so little; {duration(needed_s)} would confirm them.")
    if seconds < 0.95 * DAY_S:
        notes.append("If the camera runs round the clock, add footage of night, dusk and the busiest hour.")
    return notes


def leftovers(bundle: Bundle) -> list[str]:
    """Say so if far more of the footage than the budget allows was set aside as odd."""
    alarms = [part.alarm for part in (bundle.motion, bundle.change, bundle.tracks) if part and part.alarm]
    events = sum(int((alarm.peaks >= alarm.level).sum()) for alarm in alarms)
    seconds = max(alarm.seconds for alarm in alarms)
    if events < 3 + 2 * (bundle.false_alarms_per_day or 0) * seconds / DAY_S:
        return []
    return [
        f"{events} moments in this footage were taken for oddities, and their like will raise events. "
        "Look at them with --report, and teach those that are ordinary with --more."
    ]


def duration(seconds: float) -> str:
    """Return a length of time in words."""
    for limit_s, unit_s, unit in ((120, 1, "seconds"), (7200, 60, "minutes"), (4 * DAY_S, 3600, "hours")):
        if seconds < limit_s:
            return f"{seconds / unit_s:.0f} {unit}"
    return f"{seconds / DAY_S:.0f} days"
