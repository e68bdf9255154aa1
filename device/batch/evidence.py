"""What backs a bundle's thresholds, in plain words."""

from collections.abc import Iterator

from oddwatch.edge.bundle import Bundle
from oddwatch.edge.text import DAY_S, counted, duration
from oddwatch.edge.tracks.model import TrackModel


def describe(bundle: Bundle) -> Iterator[str]:
    """Yield sentences on each threshold, on what is excused, and on how much of the view is watched."""
    lengths_s = []
    for kind, alarm in bundle.alarms().items():
        if alarm.seconds:
            lengths_s.append(alarm.seconds)
            yield (
                f"The {kind} threshold rests on {duration(alarm.seconds)} of footage, scored as if "
                f"it were new. Events there: {(alarm.peaks >= alarm.level).sum()}. "
                f"Highest score: {alarm.peaks.max(initial=0) / alarm.level:.2f}, where 1 raises an event."
            )
    if lengths_s and min(lengths_s) < 0.95 * DAY_S:
        yield (
            "That is less than a day, so false alarms a day are extrapolated. "
            "Train on a whole day and night to measure them."
        )
    if bundle.tracks:
        yield from describe_tracks(bundle.tracks)
    if excused := bundle.excused:
        yield (
            f"It holds {counted(len(excused.harmless), 'sighting')} taught as harmless, and "
            f"{counted(len(excused.routines), 'sighting')} of routines. Their like, at their place, is quiet."
        )
    if bundle.view and bundle.view.watched is not None and (ignored := (bundle.view.watched == 0).mean()):
        yield f"{ignored:.1%} of the view is ignored, as masked or as a burnt-in clock."


def describe_tracks(model: TrackModel) -> Iterator[str]:
    """Yield sentences on what a track model judges, and on a threshold that no footage backs."""
    embedded = ", embedded with Isomap" if model.isomap else ""
    if model.window_s:
        yield f"The track model judges each {model.window_s:g} s of a track in the camera's view{embedded}."
    elif model.scaling:
        yield f"The track model judges whole tracks in their training file's own units{embedded}."
    if model.alarm and not model.alarm.seconds:
        yield "Its threshold is set by a share of tracks scored as if new, not by false alarms a day."
