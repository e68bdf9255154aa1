"""Saving bundles, and checking them as they are loaded."""

import os
from pathlib import Path

from oddwatch.edge.actions.dictionary import Dictionary
from oddwatch.edge.actions.model import ActionModel
from oddwatch.edge.bundle import Bundle, content_hash
from oddwatch.edge.errors import InputError
from oddwatch.edge.flatten import Flat, flatten, rebuild
from oddwatch.edge.motion.combinations import Combinations
from oddwatch.edge.motion.model import MotionModel
from oddwatch.edge.tracks.elm import ELM
from oddwatch.edge.tracks.model import TrackModel
from oddwatch.export import npz
from oddwatch.export.atomic import check_writable, replacing

FORMAT = "oddwatch"
VERSION = 1


def check_destination(path: Path) -> None:
    """Raise InputError if `save` could not write to `path`."""
    check_writable(path)
    if path.suffix.lower() != ".npz":
        raise InputError(f"{path} is not a bundle's name; give one that ends in .npz")


def save(
    model: Bundle | Combinations | ELM | TrackModel | Dictionary | ActionModel, path: str | os.PathLike[str]
) -> None:
    """Write a bundle, or a model fitted on your own features, atomically."""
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
    with replacing(Path(path)) as file:
        npz.write(file, header, flat.arrays)


def load(path: str | os.PathLike[str]) -> Bundle:
    """Read a bundle without pickle. Raises InputError unless it is whole and consistent."""
    try:
        file = open(path, "rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(
            f"cannot read the model {path}: {error.strerror}; give a file made by `oddwatch train`"
        ) from error
    damaged = f"{path} is damaged or not an oddwatch bundle"
    remedy = "copy it again, or make one with `oddwatch train`"
    try:
        with file:
            header, arrays = npz.read(file)
    except Exception as error:  # zipfile, zlib, json and NumPy's parser raise a dozen types between them.
        cause = error if isinstance(error, InputError) else "it is not a whole npz file"
        raise InputError(f"{damaged}: {cause}; {remedy}") from error
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise InputError(f"{damaged}: it has no manifest; {remedy}")
    if header.get("version") != VERSION:
        raise InputError(
            f"{path} has bundle format {header.get('version')!r}, and this oddwatch reads {VERSION}; "
            "upgrade oddwatch, or train again"
        )
    flat = Flat(header.get("parts", {}), arrays)
    if content_hash(flat) != header.get("hash"):
        raise InputError(f"{damaged}: its content does not match its hash; {remedy}")
    try:
        return rebuild(Bundle, flat)
    except (ValueError, OverflowError) as error:
        raise InputError(f"{path} cannot be used: {error}; upgrade oddwatch, or train again") from error
