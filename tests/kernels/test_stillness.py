import numpy as np
import pytest

from oddwatch.device.demo.street import Street, walker
from oddwatch.kernels.flow import measure_change
from oddwatch.kernels.stillness import count_unlike
from tests.reference import pixels as twin

WIDTH, HEIGHT, PITCH = 150, 94, 192


@pytest.mark.parametrize(("least", "sure", "noise"), [(160, 60, 0.0), (60, 900, 800.0), (100, 2000, 4000.0)])
def test_unlike_cells_match_their_twin(least, sure, noise):
    street = Street(2, (walker([(30, 85), (200, 100)]),), fps=1, noise=4, seed=least)
    pictures = np.array(list(street.pictures()))[:, 70 : 70 + HEIGHT, 30 : 30 + WIDTH]
    padded, change = np.zeros((2, HEIGHT, PITCH), np.uint8), np.zeros((HEIGHT // 4, PITCH // 4), np.uint16)
    padded[..., :WIDTH] = pictures
    measure_change(*padded, change)
    assert (
        count_unlike(*padded, WIDTH, change, least, sure, noise)
        == twin.unlike_cells(*pictures, least, sure, noise)
        > 0
    )
