"""Notices lost H.264 pictures, which the decoder conceals without a word.

Each reference picture raises `frame_num` by one (ITU-T H.264, 7.4.3), however irregular the timestamps.
A picture may also order the count to start again (8.2.1), which is no loss.
"""

import re
from contextlib import suppress
from typing import NamedTuple

_SLICE, _IDR_SLICE, _SEQUENCE, _PICTURE = 1, 5, 7, 8
_P, _B, _SP = 0, 1, 3
_RESET = 5
"""The memory management operation that restarts the count."""
_OPERANDS = {1: 1, 2: 1, 3: 2, 4: 1, 6: 1}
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
    has_chroma: bool
    order_bits: int
    order_deltas: bool


class _Picture(NamedTuple):
    bottom_order: bool
    references: tuple[int, int]
    weighted: tuple[bool, bool]
    """In P slices, and in B slices."""
    redundant: bool


class Numbering:
    """Follows one stream's packets in decoding order. `extradata` is the codec's."""

    def __init__(self, extradata: bytes) -> None:
        self._sequence: _Sequence | None = None
        self._reference: int | None = None
        self._pictures: dict[int, _Picture] = {}
        self._reference_unit = b""
        # mp4 and mkv put a length before each unit. RTSP and MPEG-TS put a start code.
        self._length_bytes = 0
        if len(extradata) > 8 and extradata[0] == 1:
            self._length_bytes = (extradata[4] & 3) + 1
            with suppress(ValueError):
                self._sequence = _read_sequence(_Bits(extradata[8:][:_SEQUENCE_HEAD]))
                self._read_picture_sets(extradata)
        else:
            self.skips(extradata)

    def _read_picture_sets(self, extradata: bytes) -> None:
        """mp4 lists the sequence sets and then the picture sets, each after its length."""
        at = 5
        for _ in range(2):
            count, at = int.from_bytes(extradata[at : at + 1]) & 31, at + 1
            for _ in range(count):
                start = at + 2
                at = start + int.from_bytes(extradata[at:start])
                if (unit := extradata[start:at]) and unit[0] & 31 == _PICTURE:
                    self._read_picture(_Bits(unit[:_SLICE_HEAD]))

    def _read_picture(self, bits: _Bits) -> None:
        """Read a picture parameter set (7.3.2.2), unless it has slice groups, which FFmpeg cannot decode."""
        number, _, bottom_order = bits.golomb(), bits.golomb(), bool(bits.fixed(2) & 1)
        if bits.golomb() or number > 255:
            return
        references = bits.golomb() + 1, bits.golomb() + 1
        weighted = bool(bits.fixed(1)), bits.fixed(2) == 1
        bits.skip_golombs(3)
        self._pictures[number] = _Picture(bottom_order, references, weighted, bool(bits.fixed(3) & 1))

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
                elif kind == _PICTURE:
                    with suppress(ValueError):
                        self._read_picture(_Bits(packet[start : start + _SLICE_HEAD]))
                elif kind in (_SLICE, _IDR_SLICE):
                    return self._slice_skips(bytes(packet[start : start + _SEQUENCE_HEAD]))
        except ValueError:
            return False

    def _slice_skips(self, unit: bytes) -> bool:
        sequence, before = self._sequence, self._reference
        if sequence is None or sequence.gaps_allowed:
            return False
        bits = _Bits(unit[:_SLICE_HEAD])
        first_macroblock = bits.golomb()
        bits.golomb()
        bits.golomb()
        number = bits.fixed(sequence.plane_bits + sequence.number_bits) % 2**sequence.number_bits
        is_reference = unit[0] & 0x60
        self._reference = number if is_reference else number - 1
        earlier, self._reference_unit = self._reference_unit, unit if is_reference else b""
        if before is None or unit[0] & 31 == _IDR_SLICE:
            return False
        step = (number - before) % 2**sequence.number_bits
        # A second field or a further slice repeats its picture's number.
        skipped = step > 1 or (step == 0 and not (sequence.has_fields or first_macroblock))
        return skipped and not (number == 1 and self._resets(earlier, sequence))

    def _resets(self, unit: bytes, sequence: _Sequence) -> bool:
        """Whether a reference slice's header (7.3.3) restarts the count. It is read only after a jump."""
        if not unit or unit[0] & 31 == _IDR_SLICE:
            return False
        bits = _Bits(unit)
        with suppress(ValueError, KeyError):
            _, kind, picture = bits.golomb(), bits.golomb() % 5, self._pictures[bits.golomb()]
            bits.fixed(sequence.plane_bits + sequence.number_bits)
            is_field = bits.fixed(sequence.has_fields)
            bits.fixed(is_field + sequence.order_bits)
            bottom_order = picture.bottom_order and not is_field
            if sequence.order_bits or sequence.order_deltas:
                bits.skip_golombs(sequence.order_deltas + bottom_order)
            bits.skip_golombs(picture.redundant)
            if kind in (_P, _B, _SP):
                _skip_references(bits, kind == _B, picture, sequence.has_chroma)
            if bits.fixed(1):
                while (operation := bits.golomb()) in _OPERANDS:
                    bits.skip_golombs(_OPERANDS[operation])
                return operation == _RESET
        return False


def _skip_references(bits: _Bits, both_ways: bool, picture: _Picture, has_chroma: bool) -> None:
    """Pass over a slice's lists of references: their lengths, orders (7.3.3.1) and weights (7.3.3.2)."""
    bits.fixed(both_ways)
    lengths = list(picture.references[: 1 + both_ways])
    if bits.fixed(1):
        lengths = [bits.golomb() + 1 for _ in lengths]
    for _ in lengths:
        if bits.fixed(1):
            while bits.golomb() != 3:
                bits.golomb()
    if picture.weighted[both_ways]:
        bits.skip_golombs(1 + has_chroma)
        for _ in range(sum(lengths)):
            bits.skip_golombs(2 * bits.fixed(1))
            bits.skip_golombs(4 * bits.fixed(has_chroma))


def _read_sequence(bits: _Bits) -> _Sequence:
    """Read a sequence parameter set (7.3.2.1.1) as far as the field flag."""
    profile, plane_bits, chroma = bits.fixed(24) >> 16, 0, 1
    bits.golomb()
    if profile in _PROFILES_WITH_CHROMA:
        chroma = bits.golomb()
        full_chroma = chroma == 3
        plane_bits = 2 * bits.fixed(full_chroma)
        bits.skip_golombs(2)
        if bits.fixed(2) & 1:
            for index in range(12 if full_chroma else 8):
                if bits.fixed(1):
                    bits.skip_scaling_list(16 if index < 6 else 64)
    number_bits, order_type = bits.golomb() + 4, bits.golomb()
    order_bits, order_deltas = 0, False
    if order_type == 0:
        order_bits = bits.golomb() + 4
    elif order_type == 1:
        order_deltas = not bits.fixed(1)
        bits.skip_golombs(2)
        bits.skip_golombs(bits.golomb())
    bits.golomb()
    gaps_allowed = bool(bits.fixed(1))
    bits.skip_golombs(2)
    has_fields, has_chroma = not bits.fixed(1), bool(chroma and not plane_bits)
    return _Sequence(plane_bits, number_bits, gaps_allowed, has_fields, has_chroma, order_bits, order_deltas)
