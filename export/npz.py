"""The npz form of a bundle: its arrays by name, and `manifest`, which is JSON as UTF-8 bytes."""

import json
import math
import os
import struct
import zipfile
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from oddwatch.edge.errors import InputError
from oddwatch.edge.flatten import Arrays
from oddwatch.export import limits

MAGIC = b"PK"
_END = struct.Struct("<4s6xH10x")


def write(file: BinaryIO, header: dict[str, Any], arrays: Arrays) -> None:
    """The same input gives the same bytes, since NumPy stamps every entry with one fixed date."""
    manifest = np.frombuffer(json.dumps(header, sort_keys=True).encode(), np.uint8)
    np.savez_compressed(file, allow_pickle=False, manifest=manifest, **arrays)


def read(file: BinaryIO) -> tuple[Any, Arrays]:
    """Return the header, or None where there is none, and the arrays."""
    limits.check_counts(_stated_entries(file), 0)
    with zipfile.ZipFile(file) as archive:
        if "manifest.npy" not in archive.namelist():
            return None, {}
        entries = archive.infolist()
        limits.check_size(sum(entry.file_size for entry in entries))
        limits.check_counts(len(entries), archive.getinfo("manifest.npy").file_size)
        arrays = {entry.filename.removesuffix(".npy"): _array(archive, entry) for entry in entries}
    return json.loads(arrays.pop("manifest").tobytes()), arrays


def _stated_entries(file: BinaryIO) -> int:
    """As the archive's last record has it, since zipfile lists every entry before it tells their number."""
    file.seek(-_END.size, os.SEEK_END)
    magic, entries = _END.unpack(file.read())
    return int(entries) if magic == b"PK\5\6" else 0


def _array(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> NDArray[Any]:
    # zipfile unpacks bzip2 and LZMA without any limit, whatever size the entry states.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError(f"{entry.filename!r} is not packed as NumPy packs it")
    with archive.open(entry) as file:
        # NumPy allocates whatever a header claims, so compare the claim with the entry's size first.
        if np.lib.format.read_magic(file) != (1, 0):
            raise InputError(f"{entry.filename!r} is not a plain array")
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        limits.check_shape(entry.filename, shape)
        if dtype.kind not in "biuf":
            raise InputError(f"{entry.filename!r} is not an array of numbers")
        if math.prod(shape) * dtype.itemsize != entry.file_size - file.tell():
            raise InputError(f"{entry.filename!r} is not the size that it claims")
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)
