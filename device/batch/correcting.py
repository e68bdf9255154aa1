"""The work of `train --more`, and its outcome in words."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from oddwatch.device.batch.excerpts import clock_time, find_excerpts, minutes_and_seconds
from oddwatch.device.batch.parts import training_parts
from oddwatch.device.batch.workers import open_workers
from oddwatch.device.frames.footage import VideoClip
from oddwatch.device.frames.recordings import Recording
from oddwatch.edge.bundle import Bundle
from oddwatch.edge.errors import InputError
from oddwatch.edge.text import counted
from oddwatch.edge.training.correction import Corrected, NothingStrangeError, extend, teach
from oddwatch.edge.training.fitting import Trained
from oddwatch.edge.training.passes import Progress
from oddwatch.edge.training.trials import Incident

_MOST_LISTED = 20
_When = Callable[[Incident], str]


class Outcome(NamedTuple):
    """A corrected bundle, whose notes say what was taught and what is left."""

    trained: Trained
    parts: list[Recording]
    """The footage that was read."""
    worked: bool


def add_footage(
    base: Bundle, clips: Sequence[VideoClip], continuous: bool, cluster: str | None, progress: Progress
) -> Outcome:
    """Take all of the footage for normal."""
    with open_workers(training_parts(clips, continuous, progress), cluster) as (parts, spread):
        corrected = extend(base, parts, map=spread, progress=progress)
    kept = [part for part in parts if any(part is clip for clip in corrected.clips)]

    def when(incident: Incident) -> str:
        first = kept[incident.clip].clips[0]
        if first.start_s is not None:
            return clock_time(incident.start_s)
        return f"{minutes_and_seconds(first.from_s + incident.start_s)} in {first.name}"

    return Outcome(_described(corrected, when, "it"), kept, not corrected.failed)


def teach_at(
    times: Sequence[str],
    base: Bundle,
    clips: Sequence[VideoClip],
    continuous: bool,
    cluster: str | None,
    progress: Progress,
) -> Outcome:
    """Take only the incidents at these times for harmless."""
    parts, marks, origins_s = find_excerpts(clips, times, continuous)

    def when(incident: Incident) -> str:
        if parts[incident.clip].clips[0].start_s is not None:
            return clock_time(incident.start_s)
        return minutes_and_seconds(origins_s[incident.clip] + incident.start_s)

    try:
        with open_workers(parts, cluster) as (parts, spread):
            corrected = teach(base, parts, marks, map=spread, progress=progress)
    except NothingStrangeError as error:
        raise InputError(_nothing_strange(times[marks.index(error.mark)], error, when)) from None
    return Outcome(_described(corrected, when, "the footage that was read"), parts, not corrected.failed)


def _nothing_strange(text: str, error: NothingStrangeError, when: _When) -> str:
    if error.health not in ("ok", "starting"):
        return (
            f"Nothing is judged at {text}, where health is `{error.health}`: "
            "check that the footage is of the model's view."
        )
    if error.nearest:
        remedy = f"the nearest event is {error.nearest.kind} at {when(error.nearest)}"
    else:
        remedy = "`oddwatch scan` lists the times of its events"
    return f"The model finds nothing strange at {text}, so there is nothing to teach: {remedy}."


def _described(corrected: Corrected, when: _When, footage: str) -> Trained:
    before, now, failed = corrected.before, corrected.now, corrected.failed
    notes = [*corrected.notes, *_listed("Taught as harmless", corrected.taught, when)]
    notes.append(f"Events in {footage}: {len(before)} before, {len(now)} now.")
    notes += _listed("Left as odd", [each for each in now if each not in failed], when)
    notes += _listed("Still raised", failed, when)
    if failed:
        notes.append(
            f"The correction fell short: {counted(len(failed), 'event')} could not be quietened. "
            "Run it again on the new model, or ignore that area."
        )
    return Trained(corrected.bundle, tuple(notes), corrected.clips)


def _listed(what: str, incidents: Sequence[Incident], when: _When) -> Iterator[str]:
    for incident in incidents[:_MOST_LISTED]:
        yield f"{what}: {incident.kind} at {when(incident)}, {incident.reason}."
    if len(incidents) > _MOST_LISTED:
        yield f"{what}: {len(incidents) - _MOST_LISTED} more."
