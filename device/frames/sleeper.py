"""Leaves frames undecoded while the view is still. `docs/methods/sleep.md` explains the rules."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import av

from oddwatch.device.frames.decoder import Decoder
from oddwatch.device.frames.packets import Encoding, Packet
from oddwatch.device.frames.sampler import Sample, Sampler
from oddwatch.edge.frames import Bytes, Frame, Sleep, Stillness

LONGEST_NAP_S = 2.0
"""The view goes unchecked for no longer."""
_SHORTEST_NAP_S = 0.9
"""A keyframe that comes sooner after a check is not checked. In MJPEG, every frame is one."""
_SLACK_S = 0.02
_CODECS = {"h264", "hevc", "mjpeg"}
"""What cameras send. Each of their packets holds one picture."""
_MOST_HELD, _MOST_HELD_BYTES = 256, 16_000_000
_JUMP, _JUMP_BYTES = 1.5, 100
"""A packet shows movement if it is so many times the largest of a still view, and so much more."""
_KEPT_SIZE = 0.8
"""The share of that largest size which is remembered from one keyframe to the next."""
_LONGEST_PAUSE_S = 30.0


def decode_while_needed(packets: Iterable[Packet], decode_all: bool = False) -> Iterator[Frame]:
    """Yield a frame for each picture of one file, and sleep whenever the consumer allows it."""
    sleeper = None
    try:
        for packet in packets:
            sleeper = sleeper or Sleeper(packet.encoding, decode_all)
            yield from sleeper.take(packet)
    except av.FFmpegError:
        yield from sleeper.wake() if sleeper else ()
        raise
    if sleeper:
        yield from sleeper.finish()


class _Nap(NamedTuple):
    """What the view was like when packets began to be held."""

    check: Stillness
    frame: Frame
    picture: Bytes
    """The frame's, as the check has shrunk it."""
    time_s: float


class _Sizes:
    """Learns how large a still view's packets are, other than keyframes."""

    def __init__(self) -> None:
        self.limit = math.inf
        """A larger packet shows movement."""
        self._usual = 0.0
        self._largest = math.inf
        """Since the last keyframe. It is infinite if the view has not been still throughout."""

    def note(self, packet: Packet, is_still: bool) -> None:
        if not packet.keyframe:
            self._largest = max(self._largest, packet.data.size) if is_still else math.inf
            return
        if self._largest < math.inf:
            self._usual = max(self._largest, _KEPT_SIZE * self._usual)
            self.limit = _JUMP * self._usual + _JUMP_BYTES
        self._largest = 0


class Sleeper:
    """Decodes one `Encoding`, but holds its packets back while the frames' `Sleep` allows it.

    A nap ends at a keyframe. If the view is still the same then, the picture from its start stands in for
    the held ones. Otherwise they are decoded after all. With `decode_all` there are no naps.
    """

    def __init__(self, encoding: Encoding, decode_all: bool = False) -> None:
        self.encoding, self._sleep = encoding, Sleep()
        can_sleep = encoding.codec in _CODECS and not decode_all
        self._decoder = Decoder(encoding, self._sleep if can_sleep else None)
        self._sampler, self._sizes = Sampler(encoding), _Sizes()
        self._nap: _Nap | None = None
        self._held: list[Packet] = []
        self._held_bytes = 0
        self._keyframe_s: float | None = None
        self._keyframe_due_s = self._awake_until_s = -math.inf
        self._pause_s = 0.0

    @property
    def is_napping(self) -> bool:
        """Whether packets are being held."""
        return self._nap is not None

    def take(self, packet: Packet) -> Iterable[Frame]:
        """Return the frames that this packet completes. Use them up before the next call."""
        check, nap = self._sleep.check, self._nap
        self._sizes.note(packet, check is not None)
        if packet.keyframe:
            # Until two have come, they are taken to be as far apart as most cameras send them.
            interval_s = LONGEST_NAP_S if self._keyframe_s is None else packet.time_s - self._keyframe_s
            self._keyframe_s, self._keyframe_due_s = packet.time_s, packet.time_s + interval_s
        if nap and self._goes_on(nap, packet):
            self._hold(packet)
            return ()
        return self._turn(packet) if nap or check else self._decoder.decode(packet)

    def wake(self) -> Iterator[Frame]:
        """Yield the frames of the held packets."""
        nap, held = self._end_nap()
        if nap and held[0].keyframe and self._decoder.has_skipped:
            # In an open group, these build on the group before, which was never decoded.
            leading = [packet for packet in held if packet.time_s < nap.time_s]
            held = [packet for packet in held if packet.time_s >= nap.time_s]
            yield from self._decoder.skip(leading, nap.frame)
        for packet in held:
            yield from self._decoder.decode(packet)

    def finish(self) -> Iterator[Frame]:
        """Yield all that is left, at the end of the stream."""
        yield from self.wake()
        yield from self._decoder.decode(None)

    def _goes_on(self, nap: _Nap, packet: Packet) -> bool:
        if packet.after_loss or len(self._held) >= _MOST_HELD or self._held_bytes > _MOST_HELD_BYTES:
            return False
        napped_s, is_allowed = packet.time_s - nap.time_s, self._sleep.check is nap.check
        if packet.keyframe:
            return is_allowed and napped_s < _SHORTEST_NAP_S
        # What is shown before its keyframe must be among the held packets when they are decoded.
        return napped_s < 0 or (
            is_allowed and napped_s < LONGEST_NAP_S + _SLACK_S and packet.data.size <= self._sizes.limit
        )

    def _turn(self, packet: Packet) -> Iterator[Frame]:
        """End the nap that is under way, if any, and begin the next if that is allowed."""
        check, nap, onward = self._sleep.check, self._nap, None
        if nap and packet.keyframe and check is nap.check and not packet.after_loss:
            sample = self._sampler.sample(packet, self._held)
            onward = sample and _Nap(check, sample.frame, check.shrunk(sample.frame), packet.time_s)
            if sample and onward and self._stayed_still(nap, onward, sample):
                self._pause_s = 0.0
                yield from self._decoder.skip(self._end_nap()[1], nap.frame)
            else:
                # What only the check can see, such as a clock, must not cost a check at every keyframe.
                self._awake_until_s = packet.time_s + self._pause_s
                self._pause_s = min(2 * self._pause_s + 1, _LONGEST_PAUSE_S)
        yield from self.wake()
        if check and self._sleep.check is check and self._may_nap(packet):
            self._nap = onward or (None if nap else self._begin_nap(check, packet))
        if self._nap:
            self._hold(packet)
        else:
            yield from self._decoder.decode(packet)

    def _stayed_still(self, nap: _Nap, onward: _Nap, sample: Sample) -> bool:
        check = nap.check
        if check.differ(nap.picture, onward.picture) or not self._decoder.can_skip(self._held):
            return False
        background = None if sample.on_blank else onward.picture
        return sample.between is None or not check.has_marks(check.shrunk(sample.between), background)

    def _may_nap(self, packet: Packet) -> bool:
        """With keyframes further apart than a nap, only the end of each group can be left out."""
        length_s = self._keyframe_due_s - self._start_s(packet)
        is_worth_it = packet.keyframe or length_s >= _SHORTEST_NAP_S
        fits = length_s < LONGEST_NAP_S + _SLACK_S
        return is_worth_it and fits and packet.time_s >= self._awake_until_s and not packet.after_loss

    def _begin_nap(self, check: Stillness, packet: Packet) -> _Nap | None:
        frame = self._decoder.latest
        if packet.keyframe:
            frame = sample.frame if (sample := self._sampler.sample(packet, [])) else None
        if frame is None or frame.damaged:
            self._awake_until_s = packet.time_s + _LONGEST_PAUSE_S * packet.keyframe
            return None
        return _Nap(check, frame, check.shrunk(frame), self._start_s(packet))

    def _start_s(self, packet: Packet) -> float:
        """The time of the picture from which a nap that holds this packet first would start."""
        return packet.time_s if packet.keyframe else packet.time_s - self.encoding.interval_s

    def _hold(self, packet: Packet) -> None:
        self._held.append(packet)
        self._held_bytes += packet.data.size

    def _end_nap(self) -> tuple[_Nap | None, list[Packet]]:
        ended = self._nap, self._held
        self._nap, self._held, self._held_bytes = None, [], 0
        return ended
