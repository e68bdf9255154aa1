"""What a report gains once its scan is over: videos, commands, and the areas that were ignored."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from oddwatch.device.batch.cards import picture_of
from oddwatch.device.batch.event_videos import VideoMaker
from oddwatch.device.batch.excerpts import RUN_OUT_S
from oddwatch.device.batch.harmless import Teaching
from oddwatch.device.batch.stretches import RUN_UP_S
from oddwatch.device.frames.footage import VideoClip
from oddwatch.device.frames.recordings import join
from oddwatch.edge import Settings
from oddwatch.edge.areas import watched_cells
from oddwatch.edge.errors import InputError
from oddwatch.edge.training.passes import Progress
from oddwatch.edge.view import View
from oddwatch.export.report.album import VIDEO_AFTER_S, VIDEO_BEFORE_S, Card
from oddwatch.export.report.review import Ignored, Review


def finish_cards(
    review: Review,
    clips: Sequence[VideoClip],
    continuous: bool,
    teaching: Teaching | None,
    progress: Progress,
) -> None:
    """Give each picture its video and, with `teaching`, each event its command."""
    footage, cards = _PlacedFootage(review, clips, continuous), review.cards()
    pictured, done = sum(card.shot is not None for card in cards), 0
    maker, review.album.cards = VideoMaker(pictured), {}
    review.taught_model = str(teaching.model) if teaching else None
    for card in cards:
        video = command = None
        if card.shot:
            progress("Making videos", done, pictured)
            video = maker.video(card.shot, footage.around(card, VIDEO_BEFORE_S, VIDEO_AFTER_S))
            done += 1
        # An action is reported because `--alert-on` asks for it, and no teaching changes that.
        if teaching and card.event and card.event.kind != "action":
            command = teaching.command(footage.around(card, RUN_UP_S, RUN_OUT_S), review.wall_s(card.shown))
        review.album.keep(replace(card, video=video, command=command))


def ignored_areas(
    review: Review, view: View | None, settings: Settings, clips: Sequence[VideoClip]
) -> Ignored | None:
    """What the model and `settings` hide, if anything, with a picture to show it on."""
    if view is None or (watched := watched_cells(view, settings.ignore)).all():
        return None
    backdrop = next((card.shot.jpeg for card in review.cards() if card.shot), None)
    if backdrop is None:
        with suppress(InputError, StopIteration):
            backdrop = picture_of(next(clips[review.first_scored_clip or 0].frames()))
    return Ignored(~watched, float(1 - watched_cells(view, ()).mean()), (view.width, view.height), backdrop)


class _PlacedFootage:
    """Finds the clips around a card, within its recording."""

    def __init__(self, review: Review, clips: Sequence[VideoClip], continuous: bool) -> None:
        self._placed, self._clips = review.clips, clips
        numbers = {clip.name: number for number, clip in enumerate(clips)}
        self._recordings: dict[int, list[int]] = {}
        for recording in join(clips, continuous=continuous):
            played = [numbers[clip.name] for clip in recording.clips if clip.name not in review.unread]
            self._recordings.update({numbers[clip.name]: played for clip in recording.clips})

    def around(self, card: Card, before_s: float, after_s: float) -> list[tuple[VideoClip, float]]:
        """Each clip, with the card's time counted from its start."""
        recording, at_s = (
            self._recordings[card.shown.clip],
            self._start_s(card.shown.clip) + card.shown.time_s,
        )
        first = max(bisect_right(recording, at_s - before_s, key=self._start_s) - 1, 0)
        near = recording[first : bisect_left(recording, at_s + after_s, key=self._start_s)]
        return [(self._clips[number], at_s - self._start_s(number)) for number in near]

    def _start_s(self, number: int) -> float:
        return self._placed[number].start_s
