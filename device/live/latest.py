"""What a camera shows to those who look: its latest picture, and its scores of the last day."""

import io
import math
import threading
import time
from typing import NamedTuple

import numpy as np

from oddwatch.edge import Pipeline
from oddwatch.edge.frames import Doubles, Floats, Frame
from oddwatch.edge.results import Box
from oddwatch.kernels.flow import CELL

PICTURE_S = 0.25
"""A picture is made at most this often, however many ask for it."""
WATCHED_S = 3.0
"""Boxes and heat are kept for this long after a viewer has last asked."""
SLOT_S = 10
SLOTS = 25 * 3600 // SLOT_S
"""Scores are kept for the longest day, on which the clocks go back."""
_COOL, _HOT = 0.4, 1.5
"""Heat shows from the first of these scores. Its peak is red if it reaches the second."""
_OPACITY = 0.6
"""Of the reports' heat, which can be switched off there. Here the thing itself must show through."""
_BOX_S = 1.0
"""An incident stays open through a longer lull, but its thing has left the box by then."""
_SIDE, _JPEG_BYTES = 800, 100_000


class _Moment(NamedTuple):
    frame: Frame
    boxes: tuple[Box, ...] = ()
    heat: Floats | None = None
    covered: tuple[float, float] = (1.0, 1.0)
    """The shares of the view's width and height that the heat's cells reach over."""


class LatestPicture:
    """The camera's thread only leaves references here, and takes no lock. Viewers' threads do the drawing."""

    def __init__(self) -> None:
        self._frame: Frame | None = None
        self._marked: _Moment | None = None
        self._watched_until = self._marked_at = -math.inf
        self._drawing = threading.Lock()
        self._made: dict[bool, tuple[float, Frame, bytes]] = {}
        """With and without marks: when the last JPEG was made, of which frame, and its bytes."""

    def offer(self, frame: Frame, pipeline: Pipeline, scored: bool) -> None:
        """Take the frame that the pipeline has just stepped over, if the camera is armed."""
        if frame.damaged:
            return
        self._frame = frame
        if (now := time.monotonic()) > self._watched_until or not scored:
            self._marked = None
        elif now - self._marked_at >= PICTURE_S / 2:
            self._marked, self._marked_at = _marked(frame, pipeline), now

    @property
    def is_watched(self) -> bool:
        """Whether someone is looking, who would want to see every frame."""
        return time.monotonic() <= self._watched_until

    @property
    def exists(self) -> bool:
        """Whether there is a picture to ask for."""
        return self._frame is not None

    def forget(self) -> None:
        """Show nothing until the next offer, not even a picture that is being drawn."""
        self._frame, self._marked, self._made = None, None, {}

    def jpeg(self, *, marks: bool = True) -> bytes | None:
        """Return the latest picture, if there is one. The first after a pause has no `marks` yet."""
        if marks:
            self._watched_until = time.monotonic() + WATCHED_S
        with self._drawing:
            made, frame, now = self._made, self._frame, time.monotonic()
            if frame is None:
                return None
            moment = (self._marked if marks else None) or _Moment(frame)
            last = made.get(marks)
            if last is None or (now - last[0] >= PICTURE_S and last[1] is not moment.frame):
                last = made[marks] = now, moment.frame, _draw(moment)
            return last[2] if made is self._made else None


def _marked(frame: Frame, pipeline: Pipeline) -> _Moment:
    boxes = tuple(event.box for event in pipeline.open_incidents if frame.time_s - event.time < _BOX_S)
    view = pipeline.scene.view
    covered = view.cells[1] * CELL / view.width, view.cells[0] * CELL / view.height
    return _Moment(frame, boxes, pipeline.explain().heat, covered)


def _draw(moment: _Moment) -> bytes:
    from PIL import Image

    from oddwatch.device.frames.pictures import to_jpeg, to_rgb, with_box
    from oddwatch.export.report.charts import heat_png

    rgb = to_rgb(moment.frame, _SIDE)
    if moment.heat is not None and moment.heat.max() > _COOL:
        picture = Image.fromarray(rgb)
        width, height = (
            round(side * share) for side, share in zip(picture.size, moment.covered, strict=True)
        )
        with Image.open(
            io.BytesIO(heat_png(moment.heat, _COOL, max(float(moment.heat.max()), _HOT)))
        ) as cells:
            overlay = cells.resize((width, height), Image.Resampling.BILINEAR)
        picture.paste(overlay, mask=overlay.getchannel("A").point(lambda alpha: round(_OPACITY * alpha)))
        rgb = np.asarray(picture)
    for box in moment.boxes:
        rgb = with_box(rgb, box, moment.frame.luma.shape[::-1])
    return to_jpeg(rgb, _JPEG_BYTES)


class RecentScores:
    """The highest score in each slot of `SLOT_S` by the clock. One thread adds, and any may read."""

    def __init__(self) -> None:
        self.latest: float | None = None
        self._slots, self._peaks = np.zeros(SLOTS, np.uint32), np.zeros(SLOTS, np.float32)
        self._slot, self._peak = 0, 0.0

    def add(self, score: float | None, wall_s: float) -> None:
        """None is a frame that was not judged."""
        self.latest, slot = score, _slot_at(wall_s)
        if score is not None and (slot != self._slot or score > self._peak):
            self._slot, self._peak = slot, score
            self._peaks[slot % SLOTS], self._slots[slot % SLOTS] = score, slot

    def between(self, start_s: float, end_s: float) -> Doubles:
        """Return a peak for each slot from the start's to the end's, or NaN where nothing was judged."""
        slots = np.arange(_slot_at(start_s), _slot_at(end_s) + 1)
        places = slots % SLOTS
        return np.where(self._slots[places] == slots, self._peaks[places].astype(np.float64), np.nan)


def _slot_at(wall_s: float) -> int:
    """Counted from 1, since 0 marks a place that was never used."""
    return int(wall_s // SLOT_S) + 1
