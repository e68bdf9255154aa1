"""The parts of footage that training spreads over the cores."""

from collections.abc import Callable, Sequence

from oddwatch.device.frames.footage import VideoClip, readable
from oddwatch.device.frames.recordings import Recording, join
from oddwatch.device.frames.splitting import split


def training_parts(
    clips: Sequence[VideoClip], continuous: bool, progress: Callable[[str, int, int], None]
) -> list[Recording]:
    """Join the clips that can be read into recordings, and cut those that are long."""
    return split(join(readable(clips, each_counts=False, progress=progress), continuous=continuous))
