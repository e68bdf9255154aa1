"""Frozen dataclasses to named arrays plus JSON, and back, driven by their fields and type hints.

A field may be a typed array, a bool, int, float, str or Literal, a tuple of fields, another dataclass
or a NamedTuple, and any of them may be optional. An array is named by its path, as in `motion/speed`.
The arrays of a field with `metadata={"inline": True}` take its parent's prefix.
"""

import dataclasses
import math
import numbers
from collections.abc import Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")
Arrays = dict[str, NDArray[Any]]

_ANY_ARRAY: Any = NDArray
_DTYPES = {
    _ANY_ARRAY[np.dtype(code).type]: np.dtype(code)
    for code in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")
}
_SCALARS: dict[type, Any] = {bool: (bool, np.bool_), int: numbers.Integral, float: numbers.Real, str: str}


class Flat(NamedTuple):
    """A record as any file format can hold it."""

    manifest: dict[str, Any]
    """JSON in the record's own shape, with each array's name in its place."""
    arrays: Arrays


def flatten(record: object) -> Flat:
    """Take a record apart. Raises ValueError for a value that `rebuild` would refuse."""
    arrays: Arrays = {}
    return Flat(_flatten(record, type(record), "", arrays), arrays)


def rebuild(kind: type[T], flat: Flat) -> T:
    """Check and assemble a record. Raises ValueError, naming the field, for anything out of place."""
    unused = dict(flat.arrays)
    record: T = _rebuild(flat.manifest, kind, "", unused)
    if unused:
        raise ValueError(f"{min(unused)!r} belongs to no part")
    return record


def _flatten(value: Any, hint: Any, path: str, arrays: Arrays) -> Any:
    hint, optional = _without_none(hint)
    if value is None and optional:
        return None
    if hint in _DTYPES:
        if path in arrays:
            raise ValueError(f"two arrays are named {path}")
        arrays[path] = _array(value, hint, path)
        return path
    if get_origin(hint) is tuple:
        return [_flatten(*item, arrays) for item in _items(value, hint, path)]
    if fields := _fields(hint):
        # Leaving out what is unset keeps a record's hash when its class gains an optional field.
        return {
            name: _flatten(getattr(value, name), field.hint, field.path(path), arrays)
            for name, field in fields.items()
            if not (getattr(value, name) is None and field.default is None)
        }
    return _scalar(value, hint, path)


def _rebuild(value: Any, hint: Any, path: str, arrays: Arrays) -> Any:
    hint, optional = _without_none(hint)
    if value is None and optional:
        return None
    if hint in _DTYPES:
        return _array(arrays.pop(path, None), hint, path)
    if get_origin(hint) is tuple:
        return tuple(_rebuild(*item, arrays) for item in _items(value, hint, path))
    if fields := _fields(hint):
        required = {name for name, field in fields.items() if field.default is dataclasses.MISSING}
        if not isinstance(value, dict):
            raise ValueError(f"{path or 'the manifest'} should be a record")
        if wrong := (required - value.keys()) | (value.keys() - fields.keys()):
            state = "missing" if min(wrong) in required else "unknown"
            raise ValueError(f"{_join(path, min(wrong))!r} is {state}")
        return hint(
            **{n: _rebuild(v, fields[n].hint, fields[n].path(path), arrays) for n, v in value.items()}
        )
    return _scalar(value, hint, path)


class _Field(NamedTuple):
    name: str
    hint: Any
    default: Any
    inline: bool = False

    def path(self, parent: str) -> str:
        return parent if self.inline else _join(parent, self.name)


@cache
def _fields(kind: Any) -> Mapping[str, _Field]:
    """What a dataclass or NamedTuple is built from; nothing for any other type."""
    if dataclasses.is_dataclass(kind):
        hints = get_type_hints(kind)
        return {
            f.name: _Field(
                f.name,
                hints[f.name],
                f.default_factory if f.default is dataclasses.MISSING else f.default,
                f.metadata.get("inline", False),
            )
            for f in dataclasses.fields(kind)
            if f.init
        }
    return {
        name: _Field(name, get_type_hints(kind)[name], kind._field_defaults.get(name, dataclasses.MISSING))
        for name in getattr(kind, "_fields", ())
    }


def _join(parent: str, name: object) -> str:
    return f"{parent}/{name}" if parent else str(name)


def _without_none(hint: Any) -> tuple[Any, bool]:
    if get_origin(hint) not in (Union, UnionType):
        return hint, False
    (inner,) = (option for option in get_args(hint) if option is not NoneType)
    return inner, True


def _items(value: Any, hint: Any, path: str) -> list[tuple[Any, Any, str]]:
    if not isinstance(value, list | tuple):
        raise ValueError(f"{path} should be a list")
    hints = get_args(hint)
    if hints[-1] is Ellipsis:
        hints = hints[:1] * len(value)
    if len(hints) != len(value):
        raise ValueError(f"{path} should have {len(hints)} items, not {len(value)}")
    return [(item, hints[i], _join(path, i)) for i, item in enumerate(value)]


def _array(value: Any, hint: Any, path: str) -> NDArray[Any]:
    if not isinstance(value, np.ndarray) or value.dtype != _DTYPES[hint]:
        found = getattr(value, "dtype", "missing" if value is None else type(value).__name__)
        raise ValueError(f"{path} should be an array of {_DTYPES[hint]}, but is {found}")
    if not np.isfinite(value).all():
        raise ValueError(f"{path} holds NaN or infinity")
    return np.asarray(value, order="C")


def _scalar(value: Any, hint: Any, path: str) -> Any:
    if get_origin(hint) is Literal:
        if value not in get_args(hint):
            raise ValueError(f"{path} should be one of {get_args(hint)}")
        return value
    if hint not in _SCALARS:
        raise TypeError(f"{path} has the type {hint}, which cannot be stored")
    if not isinstance(value, _SCALARS[hint]) or (isinstance(value, bool) and hint is not bool):
        raise ValueError(f"{path} should be {hint.__name__}, not {type(value).__name__}")
    if hint is float and not math.isfinite(value):
        raise ValueError(f"{path} is NaN or infinite")
    return hint(value)
