"""Newly trained parts beside those of an earlier bundle. No stored part is dropped unasked."""

from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from oddwatch.edge.bundle import KINDS, Bundle
from oddwatch.edge.errors import InputError
from oddwatch.edge.examples import Excused
from oddwatch.edge.frames import Bytes
from oddwatch.edge.matching import same_view
from oddwatch.edge.text import counted
from oddwatch.edge.tracks.model import TrackModel
from oddwatch.edge.training.budget import within_budget
from oddwatch.edge.view import View
from oddwatch.export.bundles import check_destination, load
from oddwatch.kernels.flow import CELL
from oddwatch.kernels.paths import POINTS
from oddwatch.kernels.sightings import DOWN, HEIGHT, Y

CAMERA, TRACKS, ACTIONS = "a camera's model", "a track model", "an action model"
_FROM_FOOTAGE = (
    "view",
    "outlook",
    "false_alarms_per_day",
    *(kind.part for kind in KINDS if kind.from_footage),
)


def contents(bundle: Bundle | None) -> set[str]:
    """Name what a bundle holds, by what it takes to train it again."""
    if bundle is None:
        return set()
    held = {
        CAMERA: bundle.view,
        "a model of your own features": bundle.motion and not bundle.view,
        TRACKS: bundle.tracks and not (bundle.view and bundle.tracks.window_s),
        ACTIONS: bundle.actions,
    }
    return {name for name, part in held.items() if part}


def check_output(output: Path, coming: set[str], *, takes_base: bool = True) -> Bundle | None:
    """Refuse to replace a bundle that holds more than the `coming` contents. Return it, if there is one."""
    check_destination(output)
    try:
        stored = load(output)
    except InputError:
        return None
    if lost := contents(stored) - coming:
        keep = f"add --base {output} to keep that, " if takes_base else ""
        raise InputError(
            f"{output} holds {' and '.join(sorted(lost))}, which would be lost: "
            f"{keep}give another name, or delete the file first."
        )
    return stored


def with_parts(base: Bundle | None, **parts: Any) -> tuple[Bundle, list[str]]:
    """Put `parts` in `base`, where None removes one. Returns the bundle and sentences on what changed."""
    if base is None:
        return Bundle(**parts), []
    bundle = replace(base, **parts)
    names: dict[str, list[str]] = {"Added": [], "Replaced": [], "Removed": [], "Kept": []}
    for field in fields(Bundle):
        old, new = getattr(base, field.name), getattr(bundle, field.name)
        if not (is_dataclass(old) or is_dataclass(new)):
            continue
        verb = "Kept" if old is new else "Added" if old is None else "Removed" if new is None else "Replaced"
        names[verb].append(field.name)
    return within_budget(bundle), [
        f"{verb}: {', '.join(listed)}." for verb, listed in names.items() if listed
    ]


def with_footage(base: Bundle | None, trained: Bundle) -> tuple[Bundle, list[str]]:
    """Put what `train` made in `base`, whose track model stays unless the footage gave one of its sort.

    What was taught as harmless stays if the view is the same. Routines belong to the earlier footage.
    """
    parts = {name: getattr(trained, name) for name in _FROM_FOOTAGE}
    if base and base.tracks and (TRACKS in contents(base) or not trained.tracks):
        if base.view and trained.view:
            base = replace(base, tracks=_resized(base.tracks, base.view, trained.view))
        del parts["tracks"]
    if not (base and base.excused):
        return with_parts(base, **parts)
    kept = _harmless_in(base, trained)
    bundle, changes = with_parts(replace(base, excused=None), **parts)
    harmless, routines = len(base.excused.harmless), len(base.excused.routines)
    if harmless:
        taught = f"{counted(harmless, 'sighting')} taught as harmless"
        changes.append(f"Kept: {taught}." if kept else f"Removed, as the view is another: {taught}.")
    if routines:
        changes.append(f"Removed: {counted(routines, 'sighting')} of the earlier footage's routines.")
    return replace(bundle, excused=kept), changes


def _harmless_in(base: Bundle, trained: Bundle) -> Excused | None:
    """Return what `base` was taught, if that is anything and `trained` is of its view."""
    old, new, excused = base.view, trained.view, base.excused
    if not (old and new and excused and len(excused.harmless) and same_view(base, trained)):
        return None
    harmless = excused.harmless.copy()
    # Sightings are measured in widths, and a stream of another shape is the same view stretched.
    harmless[:, [Y, HEIGHT, DOWN]] *= (new.height * old.width) / (old.height * new.width)
    return Excused(harmless)


def same_camera(stored: Bundle | None, trained: Bundle) -> Bundle | None:
    """Return the stored bundle if it is of the same view, and has tracks or examples that `trained` lacks."""
    if not (stored and same_view(stored, trained)):
        return None
    return stored if (stored.tracks and not trained.tracks) or _harmless_in(stored, trained) else None


def stored_mask(bundle: Bundle | None) -> Bytes | None:
    """Return the bundle's ignored area as a picture that `--mask` could have given, if it has one."""
    if not (bundle and bundle.view) or bundle.view.watched is None or bundle.view.watched.all():
        return None
    view, picture = bundle.view, np.kron(bundle.view.watched > 0, np.full((CELL, CELL), 255, np.uint8))
    mask: Bytes = np.pad(picture, ((0, view.height % CELL), (0, view.width % CELL)), "edge")
    return mask


def _resized(model: TrackModel, old: View, new: View) -> TrackModel:
    """Return a camera's track model for another working size."""
    if not (model.window_s and model.scaling):
        return model
    zoom = np.repeat([new.width / old.width, new.height / old.height, 1], [POINTS, POINTS, 1])
    centre, mixing = model.scaling.centre * zoom, model.scaling.mixing / zoom[:, None]
    return replace(model, scaling=replace(model.scaling, centre=centre, mixing=mixing))
