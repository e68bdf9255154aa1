import pytest

from oddwatch.device.demo.street import Street, eastward, walker
from oddwatch.edge.errors import InputError
from oddwatch.edge.training.camera import train
from tests.staging import incidents, play, usual


def test_the_same_footage_gives_the_same_bundle_and_progress_completes():
    seen = {}
    clips = [usual(15, size=(160, 90))]
    first = train(clips, progress=lambda stage, done, total: seen.update({stage: done == total}))
    assert first.bundle.hash == train(clips).bundle.hash
    assert len(seen) == 3
    assert all(seen.values())


def test_in_a_view_where_nothing_moved_any_lasting_movement_is_odd():
    bundle = train([Street(10)]).bundle
    assert incidents(play(bundle, Street(30, seed=1))) == []
    (event,) = incidents(play(bundle, Street(12, (walker(eastward(), start_s=2),), seed=1)))
    assert 2 < event.start_time < 5 and "rare" in event.reason


def test_a_few_seconds_are_refused():
    with pytest.raises(InputError, match="too short"):
        train([Street(3)])
