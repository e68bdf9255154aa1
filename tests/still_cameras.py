"""Video as a camera sends it: in colour, with sensor noise, and with keyframes at fixed intervals."""

from fractions import Fraction

import av
import numpy as np

_NOISES = 23


def options_for(codec, kbps, keyframe_frames, b_frames=0, open_groups=False, look_ahead=False):
    """For a constant rate, or without `kbps` for a constant quality. Cameras do not look ahead."""
    rate = {"b": f"{kbps}k", "maxrate": f"{kbps}k", "bufsize": f"{kbps}k"} if kbps else {"crf": "23"}
    rate |= {} if look_ahead or b_frames else {"tune": "zerolatency"}
    own = f"keyint={keyframe_frames}:min-keyint={keyframe_frames}:scenecut=0:bframes={b_frames}"
    own += f":open-gop={int(open_groups)}:repeat-headers=1"
    if codec == "libx265":
        return rate | {"preset": "ultrafast", "x265-params": f"{own}:log-level=none"}
    return rate | {"preset": "veryfast", "x264-params": own} if codec == "libx264" else {"qmax": "5"}


def send(path, pictures, fps, *, codec="libx264", kbps=None, keyframe_s=2, noise=1.5, **structure):
    """Encode grey full-range pictures, or `av.VideoFrame`s. `noise` is its deviation in grey levels."""
    rng, noises = np.random.default_rng(0), None
    form = "yuvj420p" if codec == "mjpeg" else "yuv420p"
    with av.open(path, "w") as container:
        options = options_for(codec, kbps, round(keyframe_s * fps), **structure)
        stream = container.add_stream(codec, Fraction(fps).limit_denominator(1001), options)
        for picture in pictures:
            if isinstance(picture, np.ndarray):
                picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "gray")
            width, height = picture.width // 2 * 2, picture.height // 2 * 2
            planes = picture.reformat(width, height, form).to_ndarray().copy()
            if noises is None:
                encoder = stream.codec_context
                encoder.width, encoder.height, encoder.pix_fmt = width, height, form
                noises = np.rint(rng.normal(0, noise, _NOISES * width * height)).astype(np.int8)
            start = rng.integers((_NOISES - 1) * width * height)
            grain = noises[start : start + width * height].reshape(height, width)
            planes[:height] = np.clip(planes[:height].astype(np.int16) + grain, 0, 255)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, form)))
        container.mux(stream.encode())
    return path
