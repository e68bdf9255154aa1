import json
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np
import pytest

from oddwatch.edge.flatten import Flat, flatten, rebuild
from oddwatch.edge.frames import Bytes, Floats


class Sums(NamedTuple):
    total: Floats
    count: int = 0


@dataclass(frozen=True)
class Leaf:
    weights: Floats
    gain: float
    derived: int = field(init=False, default=7)


@dataclass(frozen=True)
class Branch:
    main: Leaf = field(metadata={"inline": True})
    others: tuple[Leaf, ...] = ()
    size: tuple[int, int] = (4, 3)
    mode: Literal["day", "night"] = "day"
    sums: Sums | None = None
    mask: Bytes | None = None


@dataclass(frozen=True)
class Tree:
    branch: Branch


ONES = np.ones((2, 3), np.float32)
TREE = Tree(Branch(Leaf(ONES, 1), (Leaf(2 * ONES.T, np.float32(0.5)),), sums=Sums(3 * ONES, np.int64(2))))


def test_a_record_comes_back_from_json_and_arrays_named_by_path():
    manifest, arrays = flatten(TREE)
    assert set(arrays) == {"branch/weights", "branch/others/0/weights", "branch/sums/total"}
    branch = rebuild(Tree, Flat(json.loads(json.dumps(manifest)), arrays)).branch
    assert (branch.size, branch.mode, branch.mask, branch.sums.count) == ((4, 3), "day", None, 2)
    assert branch.others[0].gain == 0.5
    assert type(branch.main.gain) is float
    assert branch.others[0].weights.flags.c_contiguous
    np.testing.assert_array_equal(branch.others[0].weights, 2 * ONES.T)


def test_an_unset_optional_field_leaves_no_trace():
    assert "mask" not in flatten(TREE).manifest["branch"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"size": [1, 2, 3]}, "branch/size should have 2 items"),
        ({"size": [1, 2.5]}, "branch/size/1 should be int"),
        ({"size": [1, True]}, "branch/size/1 should be int"),
        ({"size": None}, "branch/size should be a list"),
        ({"mode": "dusk"}, "branch/mode should be one of"),
        ({"colour": 1}, "'branch/colour' is unknown"),
        ({"main": {"weights": ""}}, "'branch/gain' is missing"),
        ({"main": {"weights": "", "gain": float("nan")}}, "branch/gain is NaN"),
        ({"main": 3}, "should be a record"),
        ({"mask": "branch/mask"}, "branch/mask should be an array of uint8, but is missing"),
        ({"others": []}, "belongs to no part"),
    ],
)
def test_a_wrong_manifest_is_refused_by_name(change, cause):
    flat = flatten(TREE)
    flat.manifest["branch"].update(change)
    with pytest.raises(ValueError, match=cause):
        rebuild(Tree, flat)


@pytest.mark.parametrize(("array", "cause"), [(ONES.astype(float), "float32"), (ONES * np.inf, "infinity")])
def test_a_wrong_array_is_refused_both_ways(array, cause):
    with pytest.raises(ValueError, match=cause):
        flatten(replace(TREE.branch, main=Leaf(array, 1)))
    flat = flatten(TREE)
    flat.arrays["branch/weights"] = array
    with pytest.raises(ValueError, match=cause):
        rebuild(Tree, flat)


def test_inline_arrays_cannot_overwrite_their_parents():
    @dataclass(frozen=True)
    class Clash:
        weights: Floats
        leaf: Leaf = field(metadata={"inline": True})

    with pytest.raises(ValueError, match="two arrays are named weights"):
        flatten(Clash(ONES, Leaf(ONES, 1)))
