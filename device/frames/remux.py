"""Copying a camera's compressed video into files, without re-encoding."""

from fractions import Fraction
from pathlib import Path

import av
from av.container import OutputContainer

from oddwatch.device.frames.packets import Encoding, Packet

_TICKS = 90_000
# Both forms are written a second at a time, and need no index at the end: a crash costs only the last second.
_OPTIONS = {
    ".mp4": {"movflags": "empty_moov+delay_moov+default_base_moof", "frag_duration": "1000000"},
    ".mkv": {"cluster_time_limit": "1000"},
}


def file_suffix(encoding: Encoding) -> str:
    """The ending of a file that can hold such video."""
    return ".mp4" if encoding.codec in ("h264", "hevc") else ".mkv"


def open_output(path: Path) -> OutputContainer:
    """An .mp4 or .mkv file that can be read even if it is never closed."""
    return av.open(f"file:{path}", "w", container_options={**_OPTIONS[path.suffix], "flush_packets": "1"})


class UnstorableError(Exception):
    """The file's format has no place for the codec."""


class Remuxer:
    """A file that starts at time 0 with `first`, a keyframe.

    Raises UnstorableError, av.FFmpegError or OSError.
    `path` must end in its `file_suffix`. If it exists, it is emptied and keeps its permissions.
    """

    def __init__(self, path: Path, first: Packet) -> None:
        self._container = open_output(path)
        try:
            self._stream = self._container.add_stream_from_template(first.encoding.template, opaque=True)
        except ValueError:
            raise UnstorableError(f"its codec is {first.encoding.codec}") from None
        self._stream.time_base = Fraction(1, _TICKS)
        self._origin_s = first.time_s
        self._last_dts: int | None = None

    def write(self, packet: Packet) -> None:
        """Add a packet, beginning with `first` itself."""
        pts = self._ticks(packet.time_s)
        if pts < 0:
            return  # It leans on pictures from before the keyframe.
        if self._last_dts is None:
            dts = pts if packet.decoded_s is None else min(self._ticks(packet.decoded_s), pts)
        else:
            # Matroska counts milliseconds, and a muxer refuses times that do not rise.
            dts = self._last_dts + _TICKS // 1000
            if packet.decoded_s is not None:
                dts = max(dts, self._ticks(packet.decoded_s))
        self._last_dts = dts
        data = av.Packet(bytes(packet.data))  # The packet itself may be in other files too.
        data.stream, data.time_base = self._stream, Fraction(1, _TICKS)
        data.pts, data.dts, data.is_keyframe = max(pts, dts), dts, packet.keyframe
        self._container.mux(data)

    def close(self) -> None:
        """Write the last second."""
        self._container.close()

    def _ticks(self, time_s: float) -> int:
        return round((time_s - self._origin_s) * _TICKS)
