"""Playing generated footage through a pipeline."""

from oddwatch.device.demo.street import Street, passers_by
from oddwatch.edge import Pipeline


def usual(seconds, seed=77, **options):
    """The street's ordinary traffic, with people that training never saw."""
    return Street(seconds, passers_by(seconds, seed), seed=seed, **options)


def play(bundle, frames, **options):
    """Return every frame's result, and that of the end."""
    pipeline = Pipeline(bundle, **options)
    frames = frames.frames() if isinstance(frames, Street) else frames
    return [*(pipeline.step(*frame) for frame in frames), pipeline.interrupt("end")]


def reports(results):
    return [event for result in results for event in result.events]


def incidents(results):
    """The last report of each incident, in order of opening."""
    return sorted(
        (event for event in reports(results) if event.type == "end"), key=lambda event: event.incident
    )
