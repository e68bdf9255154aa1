"""Saving bundles, and checking them as they are loaded."""

import errno
import io
import os
import stat
from pathlib import Path
from typing import Any, BinaryIO

from oddwatch.edge.actions.dictionary import Dictionary
from oddwatch.edge.actions.model import ActionModel
from oddwatch.edge.bundle import Bundle, content_hash
from oddwatch.edge.errors import InputError
from oddwatch.edge.flatten import Arrays, Flat, flatten, rebuild
from oddwatch.edge.motion.combinations import Combinations
from oddwatch.edge.motion.model import MotionModel
from oddwatch.edge.tracks.elm import ELM
from oddwatch.edge.tracks.model import TrackModel
from oddwatch.export import limits, npz
from oddwatch.export.atomic import check_writable, write_whole

FORMAT = "oddwatch"
VERSION = 2
"""Format 1 lacks the later parts and the alarms' curves, and is otherwise the same."""


def check_destination(path: Path) -> None:
    """Raise InputError if `save` could not write to `path`."""
    check_writable(path)
    if path.suffix.lower() not in (".npz", ".onnx"):
        raise InputError(f"{path} is not a bundle's name; give one that ends in .npz or .onnx")


def save(
    model: Bundle | Combinations | ELM | TrackModel | Dictionary | ActionModel, path: str | os.PathLike[str]
) -> None:
    """Write a bundle, or a model fitted on your own features, atomically, in the form of the suffix."""
    bundle = Bundle(motion=MotionModel(model)) if isinstance(model, Combinations) else model
    if isinstance(bundle, ELM | TrackModel):
        bundle = Bundle(tracks=TrackModel(bundle) if isinstance(bundle, ELM) else bundle)
    if isinstance(bundle, Dictionary | ActionModel):
        bundle = Bundle(actions=ActionModel(bundle) if isinstance(bundle, Dictionary) else bundle)
    if not isinstance(bundle, Bundle):
        raise TypeError(f"expected a Bundle or an estimator's model_, not {type(model).__name__}")
    check_destination(Path(path))
    flat = flatten(bundle)
    header = {"format": FORMAT, "version": VERSION, "hash": content_hash(flat), "parts": flat.manifest}
    try:
        limits.check_size(sum(array.nbytes for array in flat.arrays.values()))
        for name, array in flat.arrays.items():
            limits.check_shape(name, array.shape)
    except InputError as error:
        raise InputError(f"cannot write {path}: {error}; fit a smaller model") from error
    content = io.BytesIO()
    if Path(path).suffix.lower() == ".npz":
        npz.write(content, header, flat.arrays)
    else:
        from oddwatch.export import onnx_file

        content = io.BytesIO(onnx_file.encode(bundle, header))
    _read(content, f"the model for {path}")  # What would not load must not replace a file that does.
    write_whole(Path(path), content.getvalue())


def load(path: str | os.PathLike[str]) -> Bundle:
    """Read a bundle of either form, without pickle. Raises InputError unless it is whole and consistent."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise OSError(errno.EINVAL, "It is a folder, a pipe or a device")
        file = open(path, "rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(
            f"cannot read the model {path}: {error.strerror}; give a file made by `oddwatch train`"
        ) from error
    with file:
        return _read(file, os.fspath(path))


def _unpack(file: BinaryIO) -> tuple[Any, Arrays]:
    """The content tells the form, so a renamed file still loads."""
    limits.check_size(file.seek(0, os.SEEK_END))
    file.seek(0)
    start = file.read(len(npz.MAGIC))
    file.seek(0)
    if start == npz.MAGIC:
        return npz.read(file)
    from oddwatch.export import onnx_file

    return onnx_file.read(file)


def _read(file: BinaryIO, path: str) -> Bundle:
    damaged = f"{path} is damaged or not an oddwatch bundle"
    remedy = "copy it again, or make one with `oddwatch train`"
    try:
        header, arrays = _unpack(file)
    except ImportError:
        raise
    except Exception as error:  # zipfile, zlib, json, protobuf and NumPy raise a dozen types between them.
        cause = error if isinstance(error, InputError) else "it is not a whole npz or ONNX file"
        raise InputError(f"{damaged}: {cause}; {remedy}") from error
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise InputError(f"{damaged}: it has no manifest; {remedy}")
    if header.get("version") not in range(1, VERSION + 1):
        raise InputError(
            f"{path} has bundle format {header.get('version')!r}, and this oddwatch reads up to {VERSION}; "
            "upgrade oddwatch, or train again"
        )
    flat = Flat(header.get("parts", {}), arrays)
    if content_hash(flat) != header.get("hash"):
        raise InputError(f"{damaged}: its content does not match its hash; {remedy}")
    try:
        return rebuild(Bundle, flat)
    except (ValueError, OverflowError) as error:
        raise InputError(f"{path} cannot be used: {error}; upgrade oddwatch, or train again") from error
