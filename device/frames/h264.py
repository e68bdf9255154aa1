"""Notices lost H.264 pictures, which the decoder conceals without a word.

Each reference picture raises `frame_num` by one (ITU-T H.264, 7.4.3), however irregular the timestamps.
"""

import re
from contextlib import suppress
from typing import NamedTuple

_SLICE, _IDR_SLICE, _SEQUENCE = 1, 5, 7
_PROFILES_WITH_CHROMA = {44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244}
_START = re.compile(b"\0\0\1")
_SLICE_HEAD, _SEQUENCE_HEAD = 24, 1024
"""Bytes that are sure to hold the fields read here."""


class _Bits:
    """Reads a unit's payload, and raises ValueError past its end."""

    def __init__(self, unit: bytes | memoryview) -> None:
        payload = bytes(unit[1:]).replace(b"\0\0\3", b"\0\0")
        self._value, self._left = int.from_bytes(payload), 8 * len(payload)

    def fixed(self, count: int) -> int:
        if count > self._left:
            raise ValueError("the unit is cut off")
        self._left -= count
        value = self._value >> self._left
        self._value -= value << self._left
        return value

    def golomb(self) -> int:
        left = 2 * self._value.bit_length() - self._left - 1
        if left < 0:
            raise ValueError("the unit is cut off")
        value = self._value >> left
        self._value -= value << left
        self._left = left
        return value - 1

    def skip_golombs(self, count: int) -> None:
        for _ in range(count):
            self.golomb()

    def skip_scaling_list(self, size: int) -> None:
        scale = 8
        for _ in range(size):
            code = self.golomb()
            if not (scale := (scale + ((code + 1) // 2 if code % 2 else -code // 2)) % 256):
                return


class _Sequence(NamedTuple):
    plane_bits: int
    number_bits: int
    gaps_allowed: bool
    has_fields: bool


class Numbering:
    """Follows one stream's packets in decoding order. `extradata` is the codec's."""

    def __init__(self, extradata: bytes) -> None:
        self._sequence: _Sequence | None = None
        self._reference: int | None = None
        # mp4 and mkv put a length before each unit. RTSP and MPEG-TS put a start code.
        self._length_bytes = 0
        if len(extradata) > 8 and extradata[0] == 1:
            self._length_bytes = (extradata[4] & 3) + 1
            with suppress(ValueError):
                self._sequence = _read_sequence(_Bits(extradata[8:][:_SEQUENCE_HEAD]))
        else:
            self.skips(extradata)

    def skips(self, packet: bytes | memoryview) -> bool:
        """Whether a picture that others build on is missing just before this packet."""
        at, size, length_bytes = 0, len(packet), self._length_bytes
        try:
            while True:
                if length_bytes:
                    start = at + length_bytes
                    at = start + int.from_bytes(packet[at:start])
                else:
                    start = at = found.end() if (found := _START.search(packet, at)) else size
                if start >= size:
                    return False
                kind = packet[start] & 31
                if kind == _SEQUENCE:
                    self._sequence = _read_sequence(_Bits(packet[start : start + _SEQUENCE_HEAD]))
                elif kind in (_SLICE, _IDR_SLICE):
                    return self._slice_skips(packet[start : start + _SLICE_HEAD])
        except ValueError:
            return False

    def _slice_skips(self, unit: bytes | memoryview) -> bool:
        sequence, before = self._sequence, self._reference
        if sequence is None or sequence.gaps_allowed:
            return False
        bits = _Bits(unit)
        first_macroblock = bits.golomb()
        bits.golomb()
        bits.golomb()
        number = bits.fixed(sequence.plane_bits + sequence.number_bits) % 2**sequence.number_bits
        is_reference = unit[0] & 0x60
        self._reference = number if is_reference else number - 1
        if before is None or unit[0] & 31 == _IDR_SLICE:
            return False
        step = (number - before) % 2**sequence.number_bits
        # A second field or a further slice repeats its picture's number.
        return step > 1 or (step == 0 and not (sequence.has_fields or first_macroblock))


def _read_sequence(bits: _Bits) -> _Sequence:
    """Read a sequence parameter set (7.3.2.1.1) as far as the field flag."""
    profile, plane_bits = bits.fixed(24) >> 16, 0
    bits.golomb()
    if profile in _PROFILES_WITH_CHROMA:
        full_chroma = bits.golomb() == 3
        plane_bits = 2 * bits.fixed(full_chroma)
        bits.skip_golombs(2)
        if bits.fixed(2) & 1:
            for index in range(12 if full_chroma else 8):
                if bits.fixed(1):
                    bits.skip_scaling_list(16 if index < 6 else 64)
    number_bits, order_type = bits.golomb() + 4, bits.golomb()
    if order_type == 0:
        bits.golomb()
    elif order_type == 1:
        bits.fixed(1)
        bits.skip_golombs(2)
        bits.skip_golombs(bits.golomb())
    bits.golomb()
    gaps_allowed = bool(bits.fixed(1))
    bits.skip_golombs(2)
    return _Sequence(plane_bits, number_bits, gaps_allowed, not bits.fixed(1))
