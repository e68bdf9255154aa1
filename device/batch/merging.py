"""`--base`: newly trained parts in an earlier bundle, and what that changed."""

from dataclasses import fields, is_dataclass, replace
from typing import Any

from oddwatch.edge.bundle import Bundle
from oddwatch.edge.training.budget import within_budget

_FROM_FOOTAGE = ("view", "motion", "change", "outlook", "tracks", "false_alarms_per_day")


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


def with_footage(base: Bundle | None, trained: Bundle, *, masked: bool) -> tuple[Bundle, list[str]]:
    """Put what `train` made in `base`, whose track model stays if the footage gave none and it still fits."""
    parts, notes = {name: getattr(trained, name) for name in _FROM_FOOTAGE}, []
    if base and base.tracks and not trained.tracks:
        old, new = base.view, trained.view
        if old and new and (old.width, old.height) == (new.width, new.height):
            del parts["tracks"]
        else:
            notes.append("The track model does not fit this view; add it again with `tracks train --base`.")
    if base and base.view and base.view.watched is not None and not masked:
        notes.append("The earlier view had an ignored area. If that was a mask, give --mask again.")
    bundle, changes = with_parts(base, **parts)
    return bundle, changes + notes
