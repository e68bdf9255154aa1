import numpy as np
import pytest

from oddwatch.kernels.rows import STATE, hash_rows
from tests.reference import rows as reference


@pytest.mark.parametrize("delimiter", ",\t ")
@pytest.mark.parametrize("seed", range(4))
def test_rows_are_found_as_csv_finds_them_wherever_the_text_is_cut(delimiter, seed):
    rng = np.random.default_rng(seed)
    text = "".join(rng.choice([*'017aé#" \r\n', *delimiter * 3], 5000)) + '"\n"\n'
    number, name = rng.permutation(3)[:2].tolist()
    data, state, hashes = np.frombuffer(text.encode(), np.uint8), np.zeros(STATE, np.uint64), []
    for piece in np.split(data, np.sort(rng.integers(len(data), size=200))):
        out = np.empty(len(piece), np.uint64)
        hashes += out[: hash_rows(piece, ord(delimiter), number, name, state, out)].tolist()
    names = reference.names(text, delimiter, number, name)
    # The text may end inside quotes, and that last row never ends.
    assert 20 < len(names) - bool(state[2] == 1) == len(hashes)
    assert len(set(zip(hashes, names, strict=False))) == len(set(hashes)) == len(set(names[: len(hashes)]))
