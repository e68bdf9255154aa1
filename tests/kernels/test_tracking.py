import numpy as np
import pytest

from oddwatch.device.demo.street import Street, walker
from oddwatch.edge.scene import Scene
from oddwatch.edge.view import View
from tests.reference import tracking as twin


@pytest.mark.parametrize("seed", range(4))
def test_the_tracker_matches_its_twin_among_people_who_cross(seed):
    rng = np.random.default_rng(seed)
    people = tuple(
        walker(rng.uniform((90, 60), (230, 150), (5, 2)).tolist(), seed=number) for number in range(5)
    )
    scene, tracks = Scene(View(320, 180, 10)), []
    tracker = scene.use_tracker()
    tracker.take_ended()
    for frame in Street(7, people).frames():
        if scene.observe(frame.luma, frame.time_s, False):
            scene.follow()
            blobs = twin.find_blobs(scene.flow.cells[: scene.moving], scene.trails[: scene.moving])
            tracks = twin.track_blobs(tracks, blobs, frame.time_s, scene.interval_s)
            found = sorted(tracker.path(slot).round(3).tolist() for slot in tracker.slots())
            expected = sorted(np.round(track.path, 3).tolist() for track in tracks if not track.mixed)
            assert len(found) == len(expected)
            for path, wanted in zip(found, expected, strict=True):
                np.testing.assert_allclose(path, wanted, atol=2e-3)
    assert tracker.take_ended()[1] > 1
