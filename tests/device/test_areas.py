import av
import numpy as np
import pytest

from oddwatch.device.areas import parse_settings, read_mask
from oddwatch.edge import Settings
from oddwatch.edge.errors import InputError

LEFT_BLACK = np.repeat(np.array([[0, 255]] * 7, np.uint8), 5, axis=1)


def write_png(path, pixels, pixel_format):
    picture = av.VideoFrame.from_ndarray(pixels, format="gray" if pixels.ndim == 2 else "rgba")
    codec = av.CodecContext.create("png", "w")
    codec.width, codec.height, codec.pix_fmt = picture.width, picture.height, pixel_format
    path.write_bytes(b"".join(map(bytes, codec.encode(picture) + codec.encode(None))))
    return path


@pytest.mark.parametrize("text", ["0,0.5,1,1", " 0, .5; 1, 1,", "(0,0.5) (1,0.5) (1,1) (0,1)"])
def test_two_points_are_a_rectangle(text):
    settings = parse_settings([f"a=b c={text}"], [text])
    assert settings.ignore == (settings.zones["a=b c"],) == (((0, 0.5), (1, 0.5), (1, 1), (0, 1)),)


@pytest.mark.parametrize(
    "zones", [["0,0,1,1"], ["a="], ["a=0,0,1"], ["a=0,0,x,1"], ["a=0,0,640,360"], ["a=0,0,1,1"] * 2]
)
def test_a_bad_zone_is_refused(zones):
    with pytest.raises(InputError):
        parse_settings(zones, [])


@pytest.mark.parametrize("pixel_format", ["gray", "rgb24", "rgba", "gray16be", "monob"])
def test_every_form_of_png_gives_the_same_mask(tmp_path, pixel_format):
    mask = read_mask(write_png(tmp_path / "m%d.PNG", LEFT_BLACK, pixel_format))
    assert np.array_equal(mask > 127, LEFT_BLACK > 127)


def test_sixteen_bit_grey_is_scaled(tmp_path):
    grey = np.clip(LEFT_BLACK, 20, 200)
    assert np.array_equal(read_mask(write_png(tmp_path / "m.png", grey, "gray16be")), grey)


def test_black_on_a_clear_layer_is_ignored_and_white_on_one_is_refused(tmp_path):
    layer = np.zeros((*LEFT_BLACK.shape, 4), np.uint8)
    layer[..., 3] = 255 - LEFT_BLACK
    assert np.array_equal(read_mask(write_png(tmp_path / "m.png", layer, "rgba")), LEFT_BLACK)
    layer[..., :3] = 255
    with pytest.raises(InputError, match="transparent"):
        read_mask(write_png(tmp_path / "m.png", layer, "rgba"))


def test_a_bad_mask_is_refused(tmp_path):
    (tmp_path / "text.png").write_text("hello")
    write_png(tmp_path / "black.png", 0 * LEFT_BLACK, "gray")
    for name in "gone.png", "text.png", "black.png":
        with pytest.raises(InputError, match=name):
            read_mask(tmp_path / name)


@pytest.mark.parametrize(
    "area", [((0, 0.5), (1, 1)), [0, 0.5, 1, 1], "0,0.5,1,1", np.array([[0, 0.5], [1, 1]])]
)
def test_settings_take_every_form_that_the_site_file_takes(area):
    settings = Settings(zones={"gate": area}, ignore=[area])
    assert settings.ignore == (settings.zones["gate"],) == (((0, 0.5), (1, 0.5), (1, 1), (0, 1)),)


@pytest.mark.parametrize(
    "area", [None, 3, [], [(0, 0)], [(0, 0, 1), (1, 1, 0)], [(0, 0), (1,)], [0, 0, 0, 1]]
)
def test_settings_name_a_bad_zone(area):
    with pytest.raises(InputError, match="zone 'gate'"):
        Settings(zones={"gate": area})
