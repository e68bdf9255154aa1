"""A trained model and a clip with anomalies, made once for all tests. Do not change the files."""

import pytest

from oddwatch.device.demo.scenes import ordinary_clips, staged_clip


@pytest.fixture(scope="session")
def street_model(tmp_path_factory):
    """Path of a bundle trained on the demo's ordinary street."""
    from oddwatch.edge.training.camera import train
    from oddwatch.export import save

    path = tmp_path_factory.mktemp("model") / "street.npz"
    save(train(ordinary_clips()).bundle, path)
    return path


@pytest.fixture(scope="session")
def street_clip(tmp_path_factory):
    """Path of a 27 s mp4, 320x180 at 10 fps: a cyclist from 5 to 10.5 s, and a car from 17 to 22 s."""
    from oddwatch.device.frames.encode import write_video

    path = tmp_path_factory.mktemp("clip") / "staged.mp4"
    street = staged_clip()
    write_video(path, street.pictures(), street.fps)
    return path


@pytest.fixture(scope="session")
def street_bundle(street_model):
    """The bundle at `street_model`."""
    from oddwatch.export import load

    return load(street_model)
