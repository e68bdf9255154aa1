import pytest

from oddwatch.device.demo.street import Street
from oddwatch.edge.errors import InputError
from oddwatch.edge.training.camera import train
from tests.staging import usual


def test_the_same_footage_gives_the_same_bundle_and_progress_completes():
    seen = {}
    clips = [usual(15, size=(160, 90))]
    first = train(clips, progress=lambda stage, done, total: seen.update({stage: done == total}))
    assert first.bundle.hash == train(clips).bundle.hash
    assert len(seen) == 3
    assert all(seen.values())


def test_footage_without_motion_is_refused():
    with pytest.raises(InputError, match="too little moves"):
        train([Street(10)])
