import errno
import io
import json
import os
import zipfile

import numpy as np
import pytest

from oddwatch.edge.errors import InputError
from oddwatch.edge.training.combinations_estimator import SparseCombinations
from oddwatch.export import limits, load, npz, save
from oddwatch.export.bundles import VERSION

ROWS = np.random.default_rng(0).normal(size=(400, 6)).astype(np.float32)


@pytest.fixture(scope="module")
def model():
    return SparseCombinations(n_atoms=2, max_combinations=3).fit(ROWS).model_


@pytest.fixture
def path(model, tmp_path):
    save(model, tmp_path / "own.npz")
    return tmp_path / "own.npz"


def test_a_model_of_own_features_scores_the_same_after_loading(model, path):
    np.testing.assert_array_equal(load(path).motion.combinations.score(ROWS), model.score(ROWS))


def test_plain_numpy_opens_a_bundle(model, path):
    with np.load(path, allow_pickle=False) as arrays:
        np.testing.assert_array_equal(arrays["motion/H"], model.H)
        assert json.loads(arrays["manifest"].tobytes())["hash"] == load(path).hash


def test_the_bytes_depend_on_the_content_alone(path, tmp_path):
    save(load(path), str(tmp_path / "again.npz"))
    assert (tmp_path / "again.npz").read_bytes() == path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        assert {entry.date_time[0] for entry in archive.infolist()} == {1980}


def test_a_full_disk_leaves_the_old_bundle_and_no_litter(model, path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="No space left"):
        save(model, path)
    assert path.read_bytes() == b"old"
    assert list(path.parent.iterdir()) == [path]


def test_saving_keeps_a_link_and_its_targets_permissions(model, path):
    link = path.with_name("current.npz")
    link.symlink_to(path)
    path.chmod(0o640)
    save(model, link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda header, arrays: header.update(version=VERSION + 1), "upgrade oddwatch"),
        (lambda header, arrays: header.update(format="other"), "not an oddwatch bundle"),
        (lambda header, arrays: arrays["motion/H"].fill(0), "does not match its hash"),
    ],
)
def test_an_altered_bundle_is_refused(path, change, cause):
    content = npz.read(io.BytesIO(path.read_bytes()))
    change(*content)
    with path.open("wb") as file:
        npz.write(file, *content)
    with pytest.raises(InputError, match=cause):
        load(path)


@pytest.mark.parametrize("arrays", [{"weights": np.ones(3)}, {"manifest": np.array([{}], object)}])
def test_somebody_elses_npz_is_refused(path, arrays):
    np.savez(path, **arrays)
    with pytest.raises(InputError, match="not an oddwatch bundle"):
        load(path)


def test_an_oversized_bundle_is_refused(path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 100)
    with pytest.raises(InputError, match="unpacks to more than"):
        load(path)
