"""The cards of a report, of which only the highest scores are kept."""

from bisect import insort
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from oddwatch.edge.results import Box, Event

Category = Literal["event", "caught", "false", "missed"]
"""With labels an event is `caught` or `false`, and a label that no event overlaps is `missed`."""

MOST_PICTURED: dict[Category, int] = {"event": 200, "caught": 60, "false": 100, "missed": 40}
MOST_LISTED: dict[Category, int] = {"event": 2000, "caught": 600, "false": 1000, "missed": 400}
VIDEO_BEFORE_S, VIDEO_AFTER_S = 2.5, 2.5
"""How far a card's video reaches from its picture."""


class Instant(NamedTuple):
    """One frame of the footage. Its number and time count from the start of its clip."""

    clip: int
    frame: int
    time_s: float


class Shot(NamedTuple):
    """One picture of an event or a miss. Places are in the source's pixels."""

    taken: Instant
    jpeg: bytes
    heat: bytes
    """From `heat_png`."""
    frame_size: tuple[int, int]
    box: Box | None
    path: tuple[tuple[int, int], ...]
    boxes: tuple[tuple[float, Box], ...] = ()
    """For the video, each with its time in seconds after the picture."""


@dataclass(frozen=True)
class Card:
    """An event or a miss. Times count from the start of the clip in which it began."""

    category: Category
    clip: int
    first_frame: int
    start_s: float
    length_s: float
    score: float
    event: Event | None = None
    """Its last report."""
    shot: Shot | None = None
    video: bytes | None = None
    """MP4."""
    command: str | None = None
    """What marks the event as harmless."""

    @property
    def began(self) -> Instant:
        return Instant(self.clip, self.first_frame, self.start_s)

    @property
    def shown(self) -> Instant:
        """The time that the page gives for it, which is its picture's if it has one."""
        return self.shot.taken if self.shot else self.began


@dataclass
class Album:
    """For each category, the cards by falling score, and how many there were in all."""

    cards: dict[Category, list[Card]] = field(default_factory=dict)
    counts: Counter[Category] = field(default_factory=Counter)
    partial: dict[int, Card] = field(default_factory=dict)
    """By incident, the cards of those that cross a cut in the recording. They are not yet counted."""

    def wants_picture(self, card: Card) -> bool:
        """Whether the card would keep one, as things stand."""
        kept, most = self.cards.get(card.category, []), MOST_PICTURED[card.category]
        return len(kept) < most or card.score > kept[most - 1].score

    def add(self, card: Card) -> None:
        self.counts[card.category] += 1
        self.keep(card)

    def merge(self, other: "Album") -> None:
        self.counts += other.counts
        for cards in other.cards.values():
            for card in cards:
                self.keep(card)

    def keep(self, card: Card) -> None:
        """Put a card that is already counted in its place."""
        kept, most = self.cards.setdefault(card.category, []), MOST_PICTURED[card.category]
        insort(kept, card if self.wants_picture(card) else replace(card, shot=None), key=lambda c: -c.score)
        if len(kept) > most:
            kept[most] = replace(kept[most], shot=None)
        del kept[MOST_LISTED[card.category] :]
