"""Plays footage to a bundle, to find the incidents that are to be taught and those that remain."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from oddwatch.edge.bundle import Bundle
from oddwatch.edge.examples import Trace
from oddwatch.edge.frames import Clip
from oddwatch.edge.pipeline import Pipeline
from oddwatch.edge.results import Event, Health
from oddwatch.edge.settings import Settings


@dataclass(frozen=True, eq=False)
class Incident:
    """A whole incident. Its times are Unix times in dated footage, and otherwise stream times."""

    clip: int
    start_s: float
    end_s: float
    kind: str
    reason: str
    trace: Trace

    def is_open(self, clip: int, from_s: float, until_s: float) -> bool:
        """Whether it is open at any time between these."""
        return self.clip == clip and self.start_s <= until_s and from_s <= self.end_s


class Trial(NamedTuple):
    """What a bundle made of some clips."""

    raised: list[Incident]
    """With the default settings, as in a scan."""
    frozen: list[Incident]
    """With frozen weights, which hide no repeat."""
    healths: list[tuple[int, float, Health]]
    """The clip and the time of each change."""

    @classmethod
    def joined(cls, trials: Sequence["Trial"]) -> "Trial":
        return cls(
            [incident for trial in trials for incident in trial.raised],
            [incident for trial in trials for incident in trial.frozen],
            [change for trial in trials for change in trial.healths],
        )


def try_clip(bundle: Bundle, also_frozen: bool, job: tuple[int, Clip]) -> Trial:
    """Play one numbered clip, which is decoded once for both settings."""
    (number, clip), trial = job, Trial([], [], [])
    players = [_Player(Pipeline(bundle), number, trial.raised)]
    if also_frozen:
        players.append(_Player(Pipeline(bundle, settings=Settings(online=False)), number, trial.frozen))
    for frame in clip.frames():
        clock_s = frame.time_s if frame.wall_s is None else frame.wall_s
        for player in players:
            result = player.pipeline.step(*frame)
            player.note(result.events, clock_s - frame.time_s)
        if not trial.healths or trial.healths[-1][2] != result.health:
            trial.healths.append((number, clock_s, result.health))
    for player in players:
        player.note(player.pipeline.interrupt("end").events, 0.0)
        player.found.sort(key=lambda incident: incident.start_s)
    return trial


class _Player:
    def __init__(self, pipeline: Pipeline, clip: int, found: list[Incident]) -> None:
        self.pipeline, self._clip, self.found = pipeline, clip, found
        self._offsets_s: dict[int, float] = {}

    def note(self, events: Sequence[Event], offset_s: float) -> None:
        """Keep the incidents that end. `offset_s` turns the stream times of new ones into an `Incident`'s."""
        for event in events:
            own_s = self._offsets_s.setdefault(event.incident, offset_s)
            if event.end_time is not None and event.trace:
                times_s = event.start_time + own_s, event.end_time + own_s
                self.found.append(Incident(self._clip, *times_s, event.kind, event.reason, event.trace))
