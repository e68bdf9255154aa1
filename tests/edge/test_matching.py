from dataclasses import replace

import numpy as np
import pytest

from oddwatch.edge.errors import InputError
from oddwatch.edge.matching import check_view, same_view
from oddwatch.edge.training.camera import train
from tests.staging import usual


def knocked(picture, _time_s):
    return np.roll(picture, 20, axis=1)


@pytest.fixture(scope="module", params=[{"scenery": 1}, {"effects": (knocked,)}], ids=["another", "knocked"])
def elsewhere(request):
    """A model of another view, and a frame of that view."""
    street = usual(40, **request.param)
    return train([street]).bundle, next(street.frames())


def test_a_model_of_another_view_is_refused(street_bundle, elsewhere):
    model, frame = elsewhere[0], next(usual(1).frames())
    assert not same_view(model, street_bundle)
    with pytest.raises(InputError, match="another view than the camera's"):
        check_view(model, frame, street_bundle)
    for unseen in None, frame._replace(luma=frame.luma // 64):
        with pytest.raises(InputError, match="when the camera can see"):
            check_view(model, unseen, street_bundle)


def test_a_camera_that_has_moved_takes_only_a_model_of_its_new_view(street_bundle, elsewhere):
    model, frame = elsewhere
    check_view(model, frame, None)
    with pytest.raises(InputError, match="another view"):
        check_view(street_bundle, frame, None)


def test_a_model_of_the_same_view_needs_no_picture_at_any_size(street_bundle):
    model = train([replace(usual(40), size=(240, 180))]).bundle
    assert same_view(model, street_bundle) and same_view(street_bundle, model)
    check_view(model, None, street_bundle)
