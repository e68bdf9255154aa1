"""What a stream's own packets say about it, where its description is incomplete or out of date."""

import io
import re
from collections.abc import Iterable, Iterator

import av
from av.video.codeccontext import VideoCodecContext

from oddwatch.device.frames.packets import Encoding, Packet

_START = b"\0\0\1"
# The types of unit that a decoder needs before any picture: ITU-T H.264 and H.265, table 7-1 of each.
_PARAMETER_SETS = {"h264": {7, 8}, "hevc": {32, 33, 34}}
# How packets usually begin: with a delimiter, a parameter set or a slice. No beginning fits two codecs.
_BEGINNINGS = re.compile(
    rb"\x00{2,3}\x01(?:(?P<h264>[\x09\x67\x27\x65\x25\x41\x61\x21])|(?P<hevc>[\x46\x40\x26\x02]\x01)"
    rb"|(?P<mpeg4>[\xb0\xb6]))|(?P<mjpeg>\xff\xd8\xff)"
)


def is_of_another_codec(packet: Packet) -> bool:
    """Whether the packet is plainly not of the codec that its connection began with."""
    encoding = packet.encoding
    if encoding.codec not in (*_BEGINNINGS.groupindex, "mpeg2video"):
        return False
    found = _BEGINNINGS.match(memoryview(packet.data))
    return bool(found and found.lastgroup != encoding.codec and not _has_lengths(encoding))


def described(packets: Iterable[Packet]) -> Iterator[Packet]:
    """Pass on one connection's packets, and complete their `Encoding.template` so that files can be written.

    A stream that was joined between keyframes, or RTSP without `sprop-parameter-sets`, has no picture size
    or parameter sets at first. Until they have come, no packet counts as a keyframe.
    """
    packets = iter(packets)
    sets: dict[int, bytes] = {}
    for packet in packets:
        encoding = packet.encoding
        stated = encoding.template.codec_context
        needed = set() if _has_lengths(encoding) else _PARAMETER_SETS.get(encoding.codec, set())
        header = stated.extradata or b""
        complete = bool(stated.width and stated.height) and not needed
        if needed:
            stated_sets = _parameter_sets(encoding.codec, header)
            complete = bool(stated.width and stated.height) and needed <= stated_sets.keys()
            sets = stated_sets | sets | _parameter_sets(encoding.codec, bytes(packet.data))
            header = b"".join(sets[kind] for kind in sorted(sets))
        if complete or (packet.keyframe and needed <= sets.keys() and _describe(packet, header)):
            yield packet
            break
        yield packet._replace(keyframe=False)
    yield from packets


def _has_lengths(encoding: Encoding) -> bool:
    """Whether each unit comes after its length, as in mp4, rather than after a start code."""
    header = encoding.template.codec_context.extradata or b""
    return encoding.codec in _PARAMETER_SETS and header.startswith(b"\1")


def _parameter_sets(codec: str, data: bytes) -> dict[int, bytes]:
    """The parameter sets in `data` by type, with their start codes."""
    sets: dict[int, bytes] = {}
    for unit in filter(None, data.split(_START)[1:]):
        kind = unit[0] & 31 if codec == "h264" else unit[0] >> 1
        if kind in _PARAMETER_SETS[codec]:
            sets[kind] = sets.get(kind, b"") + b"\0" + _START + unit.rstrip(b"\0")
    return sets


def _describe(keyframe: Packet, header: bytes) -> bool:
    """Give the keyframe's encoding a template with its size and `header`, if it can be decoded."""
    encoding = keyframe.encoding
    decoder = av.CodecContext.create(encoding.context.codec, "r")
    assert isinstance(decoder, VideoCodecContext)
    decoder.extradata, decoder.thread_count = header or None, 1
    try:
        decoder.decode(av.Packet(bytes(keyframe.data)))
        decoder.decode(None)
    except av.FFmpegError:
        return False
    if not (decoder.width and decoder.height):
        return False
    holder = av.open(io.BytesIO(), "w", format="null")
    template = holder.add_stream_from_template(encoding.template, opaque=True)
    context = template.codec_context
    context.width, context.height, context.extradata = decoder.width, decoder.height, header or None
    holder.start_encoding()  # Only this carries the context's values over to the stream.
    encoding.template = template
    return True
