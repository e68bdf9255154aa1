"""Copying a camera's compressed video into files, without re-encoding."""

import io
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
from av.stream import Stream

from oddwatch.device.frames.video import Decoded

_TICKS = 90_000
# Both forms are written a second at a time, and need no index at the end: a crash costs only the last second.
_OPTIONS = {
    "mp4": {"movflags": "empty_moov+delay_moov+default_base_moof", "frag_duration": "1000000"},
    "matroska": {"cluster_time_limit": "1000"},
}


class Track:
    """How one connection's video is coded. Unlike `stream`, it can be used after the connection closes."""

    def __init__(self, stream: Stream) -> None:
        assert stream.codec_context is not None  # It has been decoded.
        self.codec = stream.codec_context.codec.canonical_name
        self.form, self.suffix = ("mp4", ".mp4") if self.codec in ("h264", "hevc") else ("matroska", ".mkv")
        self._holder = av.open(io.BytesIO(), "w", format="null")
        self.template = self._holder.add_stream_from_template(stream, opaque=True)


class Piece(NamedTuple):
    """One packet, in stream time."""

    track: Track
    data: bytes
    shown_s: float
    decoded_s: float | None
    keyframe: bool


class Cutter:
    """Takes the packets out of one source's frames. A new connection gives a new `Track`."""

    def __init__(self) -> None:
        self._current: tuple[Stream, Track] | None = None

    def pieces(self, frame: Decoded) -> list[Piece]:
        """Call it before the next frame is decoded, while the source is still open."""
        pieces = []
        for packet in frame.packets:
            assert packet.stream is not None
            if self._current is None or self._current[0] is not packet.stream:
                self._current = packet.stream, Track(packet.stream)
            # Counting from the frame's time carries over its repairs to a clock that is missing or restarts.
            shown_s: float = frame.time_s
            decoded_s: float | None = shown_s
            if packet.pts is not None and frame.picture.pts is not None:
                tick_s = float(packet.time_base or 0)
                shown_s += (packet.pts - frame.picture.pts) * tick_s
                if packet.dts is not None:
                    decoded_s = shown_s + (packet.dts - packet.pts) * tick_s
                elif len(frame.packets) > 1 or packet.pts != frame.picture.pts:
                    decoded_s = None
            pieces.append(Piece(self._current[1], bytes(packet), shown_s, decoded_s, packet.is_keyframe))
        return pieces


class Remuxer:
    """A file of one track that starts at time 0 with `first`, a keyframe. Raises av.FFmpegError or OSError.

    `path` should end in the track's suffix. If it exists, it is emptied and keeps its permissions.
    """

    def __init__(self, path: Path, first: Piece) -> None:
        form = first.track.form
        options = {**_OPTIONS[form], "flush_packets": "1"}
        self._container = av.open(f"file:{path}", "w", format=form, container_options=options)
        self._stream = self._container.add_stream_from_template(first.track.template, opaque=True)
        self._stream.time_base = Fraction(1, _TICKS)
        self._origin_s = first.shown_s
        self._last_dts: int | None = None

    def write(self, piece: Piece) -> None:
        """Add a piece, beginning with `first` itself."""
        pts = self._ticks(piece.shown_s)
        if pts < 0:
            return  # It leans on pictures from before the keyframe.
        if self._last_dts is None:
            dts = pts if piece.decoded_s is None else min(self._ticks(piece.decoded_s), pts)
        else:
            # Matroska counts milliseconds, and a muxer refuses times that do not rise.
            dts = self._last_dts + _TICKS // 1000
            if piece.decoded_s is not None:
                dts = max(dts, self._ticks(piece.decoded_s))
        self._last_dts = dts
        packet = av.Packet(piece.data)
        packet.stream, packet.time_base = self._stream, Fraction(1, _TICKS)
        packet.pts, packet.dts, packet.is_keyframe = max(pts, dts), dts, piece.keyframe
        self._container.mux(packet)

    def close(self) -> None:
        """Write the last second."""
        self._container.close()

    def _ticks(self, time_s: float) -> int:
        return round((time_s - self._origin_s) * _TICKS)
