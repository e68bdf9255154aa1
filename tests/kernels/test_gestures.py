import numpy as np
import pytest

from oddwatch.edge.scene import Scene
from oddwatch.edge.view import View
from oddwatch.kernels import actors, gestures
from tests.reference import gestures as twin


def recorded(density, seed):
    rng, scene = np.random.default_rng(seed), Scene(View(240, 200, 10))
    cells = np.argwhere(rng.random(scene.view.cells) < density)
    scene.moving, scene.time_s, scene.interval_s = len(cells), 1.0, 0.1
    scene.flow.cells[: len(cells)], scene.flow.shift[:] = cells, rng.normal(size=scene.flow.shift.shape)
    record = scene.use_history().record
    scene.follow()
    return scene, cells, record.patches[0, : record.counts[0]], record.points[0]


@pytest.mark.parametrize("density", [0.03, 0.06, 0.6, 1])
def test_patches_match_their_twin(density):
    scene, cells, patches, _ = recorded(density, 1)
    expected = twin.patches(cells, 10 * scene.flow.shift[: len(cells)], scene.view.cells)
    np.testing.assert_allclose(patches[:, : actors.FIRST], expected, atol=0.02)


@pytest.mark.parametrize("density", [0.03, 0.15, 0.3, 0.4, 1])
def test_a_frame_holds_what_fits_and_points_lie_in_their_patch(density):
    _, _, patches, points = recorded(density, 2)
    assert 0 < patches[:, actors.POINTS].sum() <= actors.MOST_POINTS
    for *_, left, top, right, bottom, _, first, count in patches:
        places = points[int(first) : int(first + count), :2]
        assert len(np.unique(places, axis=0)) == count
        assert ((places > (left, top)) & (places < (right, bottom))).all()


@pytest.mark.parametrize("velocity", [(0, 0), (10, 0), (-40, 3), (0, -40), (40, 40)])
def test_descriptor_matches_its_twin(velocity):
    rng = np.random.default_rng(0)
    samples = rng.normal(0, 10, (200, gestures.SAMPLE_COLUMNS))
    samples[:, gestures.TIME], samples[:, gestures.WEIGHT] = rng.uniform(-3, 0, 200), rng.uniform(1, 3, 200)
    samples[:, :2] += 150 + np.outer(samples[:, gestures.TIME], velocity)
    out = np.empty(gestures.LENGTH, np.float32)
    gestures.describe(samples.astype(np.float32), gestures.COMPASS, out)
    np.testing.assert_allclose(out, twin.describe(samples), atol=5e-4)
