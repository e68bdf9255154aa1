import random

import pytest

from oddwatch.device.demo.street import Street
from oddwatch.edge.errors import InputError
from oddwatch.edge.training.camera import train
from oddwatch.edge.training.sampling import Sample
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


def test_samples_of_parts_merge_into_the_sample_of_the_whole():
    keys = random.Random(0)
    entries = [(keys.random(), keys.randint(1, 9), index) for index in range(3000)]
    whole, parts = Sample(200), [Sample(200) for _ in range(3)]
    for entry in entries:
        whole.add(*entry)
        parts[entry[2] // 1000].add(*entry)
    parts[0].merge(parts[1])
    parts[0].merge(parts[2])
    assert parts[0].items() == whole.items() == [entry[2] for entry in sorted(entries)[: len(whole.items())]]
    assert 190 < sum(entries[index][1] for index in whole.items()) <= 200
