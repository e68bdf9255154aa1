"""Whether the camera shows its view: `ok`, `frozen`, `blocked` or `moved`."""

import math

from oddwatch.edge.landmarks import MATCH, Landmarks, ReferenceView, contrast, greatest_shift
from oddwatch.edge.results import Health
from oddwatch.edge.scene import Scene

CONFIRM_S = 3.0
"""How long the view must be lost before health says so. Until then nothing is scored."""
ROUTINE_S = 20.0
"""How often an undisturbed view is checked."""
FROZEN_S, QUIETLY_FROZEN_S = 10.0, 120.0
"""How long a picture must repeat if it stopped abruptly, and if it may be a codec's idea of a still room."""


class Repeats:
    """Tells a frozen stream from a still scene, which a codec may also send as one picture."""

    def __init__(self) -> None:
        self.usual_s = math.inf
        """For how long at most a picture was repeated in training."""
        self.exact_s = 0.0
        """For how long the latest one has been."""
        self._noisy = 0
        """How many pictures in a row showed sensor noise."""
        self._abrupt = False
        self._quiet_s = self._repeated_s = 0.0

    def frozen(self, scene: Scene) -> bool:
        """Take in a measured picture, and say whether the stream is frozen."""
        self.exact_s = 0.0 if scene.differing else self.exact_s + scene.interval_s
        if not scene.still:
            self._count(scene)
        # An encoder retouches a frozen picture at each keyframe, so the repeats need not be unbroken.
        if self.suspect and self._quiet_s > FROZEN_S:
            return True
        return self.exact_s > max(QUIETLY_FROZEN_S, 3 * self.usual_s)

    def _count(self, scene: Scene) -> None:
        self._noisy = self._noisy + 1 if scene.differing > 0.5 else 0
        if scene.moving >= 3 or self._noisy >= 10:
            self._abrupt, self._quiet_s, self._repeated_s = self._noisy >= 10, 0.0, 0.0
        else:
            self._abrupt |= scene.halted
            self._quiet_s += scene.interval_s
            self._repeated_s += 0 if scene.differing else scene.interval_s

    @property
    def would_be_news(self) -> bool:
        """Whether a camera that never repeats itself was noisy, or stopped abruptly."""
        return self._abrupt and self.usual_s < 2

    @property
    def suspect(self) -> bool:
        """Whether such a camera has mostly repeated since."""
        return self.would_be_news and self._repeated_s > 0.5 * self._quiet_s


class HealthMonitor:
    """Checks the picture against the trained view: now and then, and at once when it is disturbed."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._reference: ReferenceView | None = None
        self._landmarks: Landmarks | None = None
        self.repeats = Repeats()
        self.lost: Health | None = None
        """What the latest check found wrong, confirmed or not."""
        self.sway = (0.0, 0.0)
        """How far the picture lay from the trained view at that check, beyond `scene.offset`."""
        self._lost_s = self._shifted_s = self._usual_change = 0.0
        self._checked_s, self._disturbed = -math.inf, False

    def set_reference(self, reference: ReferenceView | None) -> None:
        """Check against this view from now on. Without one, only `frozen` is noticed."""
        if self.lost:
            self._scene.settled.start_over()
        self._reference = reference
        self._landmarks = Landmarks(reference.edges, self._scene.watched) if reference else None
        self.repeats.usual_s = reference.repeat_s if reference else math.inf
        self.restart()

    def notice(self) -> str | None:
        """Say how the settled picture is unfamiliar, if it is."""
        settled = self._scene.settled
        if self._reference is None or settled.picture is None:
            return None
        return self._reference.notice(settled.picture, settled.foreign)

    def restart(self) -> None:
        """Check the next picture afresh, since stream time may start again."""
        self._checked_s, self.lost, self.sway = -math.inf, None, (0.0, 0.0)

    def step(self, time_s: float, routine: bool) -> Health:
        """Take in a measured picture. `routine` is true about once a second."""
        scene, was_wrong = self._scene, self.lost or self.repeats.suspect
        jolted = scene.changed > self._usual_change + 0.12 and scene.coarse_change() > 0.1
        self._usual_change += 0.3 * (scene.changed - self._usual_change)
        if self._reference and self._landmarks:
            self._disturbed |= scene.shaken or jolted
            pending = self._disturbed or self.lost or self.sway != (0, 0)
            # A lost view is looked for in every frame at first, so that a flicker blinds only briefly.
            eager = self.lost and time_s - self._lost_s < CONFIRM_S
            if jolted or eager or (routine and pending) or time_s - self._checked_s > ROUTINE_S:
                self._check(self._reference, self._landmarks, time_s)
        frozen = self.repeats.frozen(scene)
        if was_wrong or self.lost:
            # Flow across a break in the picture is not motion.
            scene.drop_trails()
        if self.lost and time_s - self._lost_s >= CONFIRM_S:
            return self.lost
        return "frozen" if frozen else "ok"

    def _check(self, reference: ReferenceView, landmarks: Landmarks, time_s: float) -> None:
        scene, was_lost, earlier = self._scene, self.lost, self.sway
        picture = scene.small_picture
        x, y, match = landmarks.locate(picture)
        whole = (round(x + scene.offset[0]), round(y + scene.offset[1]))
        self._checked_s, self._disturbed, self.lost, self.sway = time_s, False, None, (0.0, 0.0)
        if match < MATCH:
            if contrast(picture) > 0.3 * reference.contrast:
                self.lost = "moved"
            elif not (
                reference.blank and reference.blank[0] - 10 <= picture.mean() <= reference.blank[1] + 10
            ):
                self.lost = "blocked"
        elif max(map(abs, whole)) > greatest_shift(scene.view.width):
            self.lost = "moved"
        elif max(abs(x), abs(y)) > 0.75:
            self.sway = (x, y)
            if math.dist(earlier, self.sway) > 0.5:
                self._shifted_s = time_s
            elif time_s - self._shifted_s >= CONFIRM_S:
                scene.offset, self.sway = whole, (0.0, 0.0)
                scene.settled.start_over()
                scene.forget()
        if self.lost and not was_lost:
            self._lost_s = time_s
