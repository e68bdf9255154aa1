"""Each vector operation against NumPy."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from oddwatch.kernels import simd
from oddwatch.kernels.simd import load, store
from oddwatch.kernels.widening import byte_dot, byte_total, pair_sums

N = 16


def numbers(dtype):
    values = np.random.default_rng(0).uniform(-100, 100, (2, N))
    values[1, 3] = values[0, 3]
    return values.astype(dtype) if dtype == np.float32 else values.astype(np.int64).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.int16, np.uint8])
def test_arithmetic_comparisons_and_reductions(dtype):
    @numba.njit
    def run(values, out):
        a, b = load(values, 0, N), load(values, N, N)
        results = (a + b, 3 - a, a * b, simd.minimum(a, b), simd.maximum(a, 5), simd.where(a < b, a, 7))
        for i in range(6):
            store(out, i * N, results[i])
        return simd.total(a), simd.least(a), simd.bits(a <= b), simd.bits(a > b)

    a, b = values = numbers(dtype)
    out = np.empty((6, N), dtype)
    total, least, at_most, above = run(values, out)
    assert_array_equal(out, [a + b, 3 - a, a * b, np.minimum(a, b), np.maximum(a, 5), np.where(a < b, a, 7)])
    assert total == pytest.approx(a.sum(dtype=dtype), abs=1e-3)
    assert (least, at_most, above) == (a.min(), (a <= b) @ 2 ** np.arange(N), (a > b) @ 2 ** np.arange(N))


def test_float_operations():
    @numba.njit
    def run(values, out):
        a, b = load(values, 0, N), load(values, N, N)
        store(out, 0, simd.fma(2, a, b))
        store(out, 5 * N, simd.reinterpret(simd.reinterpret(a, np.int32) + (1 << 23), np.float32))
        store(out, N, a / b)
        store(out, 2 * N, simd.root(simd.part(load(values, 0, 32), 3, N) + 100))
        store(out, 3 * N, simd.splat(values[0, 1], N))
        store(out, 4 * N, simd.convert(simd.convert(a, np.int16), np.float32))
        above = simd.bits(a > b)
        return simd.first(a > b), simd.first(a > 1000), simd.count_bits(above), simd.lowest_bit(above)

    a, b = values = numbers(np.float32)
    out = np.empty((6, N), np.float32)
    assert run(values, out) == (np.argmax(a > b), N, np.sum(a > b), np.argmax(a > b))
    assert_allclose(
        out,
        [2 * a + b, a / b, np.sqrt(values.ravel()[3:19] + 100), np.full(N, a[1]), np.trunc(a), 2 * a],
        rtol=1e-6,
    )


@pytest.mark.parametrize("dtype", [np.int16, np.uint8])
def test_shifts_and_widening_keep_the_sign(dtype):
    @numba.njit
    def run(values, out):
        a = load(values, 0, N)
        store(out, 0, simd.convert(a >> 2, np.int32))
        store(out, N, simd.convert(a << 1, np.int32))
        store(out, 2 * N, simd.convert(simd.convert(a, np.int8), np.int32))

    a, out = numbers(dtype)[0], np.empty((3, N), np.int32)
    run(a, out)
    assert_array_equal(out, [a >> 2, a << 1, a.astype(np.int8)])


def test_patches_touch_only_their_elements():
    @numba.njit
    def run(picture, out):
        square = simd.patch(picture, 12, 10, 4)
        store(out, 1, square)
        simd.prefetch(picture, 1 << 40)

    picture, out = np.arange(60, dtype=np.uint8).reshape(6, 10), np.zeros(18, np.uint8)
    run(picture, out)
    square = picture[1:5, 2:6].ravel()
    assert_array_equal(out, [0, *square, 0])


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_neighbours_add_up_without_overflow(dtype):
    wide = np.dtype(f"u{2 * np.dtype(dtype).itemsize}")
    a, out = numbers(dtype)[0], np.zeros(N // 2, wide)
    numba.njit(lambda a, out: store(out, 0, pair_sums(load(a, 0, N))))(a, out)
    assert_array_equal(out, a.reshape(-1, 2).sum(axis=1))


def test_sums_of_bytes_do_not_overflow():
    @numba.njit
    def run(a):
        short, long = load(a, 1, 16), load(a, 0, 128)
        return byte_total(short), byte_total(long), byte_dot(short, short), byte_dot(long, load(a, 1, 128))

    a = 255 - np.arange(129) % 7
    assert run(a.astype(np.uint8)) == (a[1:17].sum(), a[:128].sum(), a[1:17] @ a[1:17], a[:128] @ a[1:])


def test_a_store_of_the_wrong_type_does_not_compile():
    with pytest.raises(numba.TypingError):
        numba.njit(lambda a, out: store(out, 0, load(a, 0, N)))(
            np.zeros(N, np.float32), np.zeros(N, np.uint8)
        )
