"""Matrix products at sizes on both sides of every tile and block edge, in every layout."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import DTYPES

import pyneural as pn

EDGES = [1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 13, 15, 16, 17, 24, 25, 31, 32, 33, 48, 49, 63, 64, 65, 96, 97, 100, 129]
LAYOUTS = ["rows", "columns", "every other", "reversed"]


def operand(rng, rows, columns, dtype, layout):
    """Small whole numbers, whose products are exact, inside a frame of NaN that shows any read outside."""
    step = {"every other": 2, "reversed": -1}.get(layout, 1)
    shape = (columns, rows) if layout == "columns" else (rows, columns)
    frame = np.full((abs(step) * shape[0] + 2, abs(step) * shape[1] + 5), np.nan, dtype)
    inner = frame[1:-1, 2:-3][::step, ::step]
    inner[...] = rng.integers(-3, 4, shape)
    return inner.T if layout == "columns" else inner


def assert_exact(rows, columns, depth, dtype, layouts):
    rng = np.random.default_rng(0)
    a, b = operand(rng, rows, depth, dtype, layouts[0]), operand(rng, depth, columns, dtype, layouts[1])
    pn.full((rows, columns), np.nan, dtype=dtype)  # goes back to the pool, to become the output
    np.testing.assert_array_equal(
        pn.from_numpy(a) @ pn.from_numpy(b), np.ascontiguousarray(a) @ np.ascontiguousarray(b)
    )


@settings(max_examples=600)
@given(*[st.sampled_from(EDGES)] * 3, st.sampled_from(DTYPES), st.tuples(*[st.sampled_from(LAYOUTS)] * 2))
def test_small_products_are_exact(rows, columns, depth, dtype, layouts):
    assert_exact(rows, columns, depth, dtype, layouts)


LARGE = [
    (301, 517, 530),
    (7, 1030, 1100),
    (1100, 10, 600),
    (100, 100, 2100),
    (1, 700, 900),
    (900, 1, 700),
    (3, 5, 9000),
    (2000, 300, 3),
]


@pytest.mark.parametrize("shape", LARGE)
@pytest.mark.parametrize("dtype", DTYPES)
def test_large_products_are_exact(shape, dtype):
    for threads, layouts in zip([1, 2, 3, 16], itertools.product(LAYOUTS[:2], repeat=2), strict=True):
        pn.set_num_threads(threads)
        assert_exact(*shape, dtype, layouts)


@pytest.mark.parametrize("shape", LARGE)
@pytest.mark.parametrize("turns", list(itertools.product([False, True], repeat=2)))
def test_bits_do_not_depend_on_threads(shape, turns):
    rows, columns, depth = shape
    a = pn.randn(depth, rows).T if turns[0] else pn.randn(rows, depth)
    b = pn.randn(columns, depth).T if turns[1] else pn.randn(depth, columns)
    results = set()
    for threads in (1, 2, 3, 16):
        pn.set_num_threads(threads)
        results.add((a @ b).numpy().tobytes())
    assert len(results) == 1


def thinned(rng, rows, columns, density, dtype, is_turned):
    """Values with zeros among them, and a copy with the least normal number for those, which nothing can skip."""
    values = rng.standard_normal((rows, columns)).astype(dtype, order="F" if is_turned else "C")
    kept = rng.random(values.shape) < density
    filled = values.copy(order="K")
    values[~kept], filled[~kept] = 0, np.finfo(dtype).tiny
    return pn.from_numpy(values), pn.from_numpy(filled)


@settings(max_examples=150)
@given(
    st.tuples(*[st.sampled_from([12, 17, 47, 48, 49, 64, 65, 100, 104, 105, 129, 257, 530])] * 3),
    st.permutations([1, 0.2]),
    st.sampled_from(DTYPES),
    st.tuples(st.booleans(), st.booleans()),
)
def test_skipping_zeros_changes_no_sum(shape, densities, dtype, turns):
    rng, (rows, columns, depth) = np.random.default_rng(0), shape
    a, full_a = thinned(rng, rows, depth, densities[0], dtype, turns[0])
    b, full_b = thinned(rng, depth, columns, densities[1], dtype, turns[1])
    np.testing.assert_allclose(a @ b, full_a @ full_b, rtol=0, atol=1e-30)


@pytest.mark.parametrize("broken", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("place", [(0, 0), (70, 103), (149, 204)])
def test_a_zero_hides_no_broken_value(broken, place):
    zeros, weights = np.zeros((60, 150), np.float32), np.ones((150, 205), np.float32)
    weights[place] = broken
    expected = np.zeros((60, 205))
    expected[:, place[1]] = np.nan
    np.testing.assert_array_equal(pn.tensor(zeros) @ pn.tensor(weights), expected)
    np.testing.assert_array_equal(pn.tensor(weights).T @ pn.tensor(zeros).T, expected.T)


def test_a_long_dot_product_keeps_its_digits():
    x = pn.full((2_000_000,), 0.1)
    assert (x @ x).item() == pytest.approx(20_000, rel=3e-5)
