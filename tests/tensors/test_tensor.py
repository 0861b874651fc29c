"""Making tensors, and how they meet Python, NumPy and PyTorch."""

import copy
import pickle

import numpy as np
import pytest
import torch

import pyneural as pn
from pyneural import nn

CLEAN = np.array([[1, 0, 1], [0, 1, 1]], np.float32)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def misaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


FORMS = [
    np.asfortranarray,
    lambda x: np.repeat(x, 2, 1)[:, ::2],
    lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    read_only,
    misaligned,
    np.ndarray.tolist,
    np.ma.array,
    torch.tensor,
    *(
        lambda x, dtype=dtype: x.astype(dtype)
        for dtype in [">f4", ">i2", "f2", "f8", "g", "u1", "i1", "u4", "i8", "u8", "?"]
    ),
]


@pytest.mark.parametrize("form", FORMS)
def test_any_array_gives_what_a_clean_one_does(form):
    layer, t = nn.Linear(3, 2), pn.randn(2, 3)
    for call in (
        pn.tensor,
        layer,
        nn.Sequential(nn.Flatten(), nn.Tanh(), layer),
        lambda x: t * x,
        lambda x: pn.cat([x, t]),
        lambda x: t.T @ x,
        lambda x: pn.functional.mse_loss(t, x),
    ):
        result = call(form(CLEAN))
        assert result.dtype == np.float32
        np.testing.assert_allclose(result, call(CLEAN), rtol=1e-6)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.array(["a"]), "<U1"),
        (np.array([None]), "object"),
        (np.array([1j]), "complex128"),
        ("text", "str"),
        (np.array([1], "m8[s]"), "timedelta"),
    ],
)
def test_what_is_not_numbers_is_named(data, message):
    with pytest.raises(TypeError, match=message):
        nn.Linear(1, 1)(data)


def test_masked_values_and_listed_graphs_are_not_dropped_quietly():
    with pytest.raises(ValueError, match="masked"):
        pn.tensor(np.ma.array([1, 2], mask=[0, 1]))
    with pytest.raises(TypeError, match="stack"):
        pn.sum([pn.ones(1, requires_grad=True) * 2])


def test_dtypes():
    assert pn.tensor(np.ones(2)).dtype == np.float32
    assert pn.tensor([0.1], "float64").item() == 0.1
    assert (pn.ones(1, dtype=pn.float64) * [0.1]).item() == 0.1
    assert (np.ones(2) + pn.ones(2)).dtype == np.float32
    assert (pn.ones(2) + pn.ones(2).double()).dtype == np.float64
    with pytest.raises(TypeError, match="NumPy"):
        pn.tensor([1], dtype=np.int64)


def test_makers():
    assert (
        pn.zeros(2, 3).shape == pn.ones((2, 3)).shape == pn.rand([2, 3]).shape == pn.randn_like(CLEAN).shape == (2, 3)
    )
    assert pn.full_like(pn.ones(2).double(), 0.1).tolist() == [0.1, 0.1]
    assert pn.linspace(0, 1, 3).tolist() == (pn.arange(3) / 2).tolist() == [0, 0.5, 1]
    assert pn.eye(1, 2).tolist() == [[1, 0]]


def test_tensor_copies_and_from_numpy_shares():
    values = CLEAN.copy()
    copied, shared, flat = pn.tensor(values), pn.from_numpy(values), pn.flatten(values)
    values[0, 0] = 5
    shared[0, 1] = 7
    assert (copied[0, 0].item(), flat[0].item(), shared[0, 0].item(), values[0, 1]) == (1, 1, 5, 7)
    with pytest.raises(TypeError, match="int64"):
        pn.from_numpy(np.arange(2))
    with pytest.raises(ValueError, match="read-only"):
        pn.from_numpy(read_only(CLEAN)).zero_()


def test_dlpack_shares_memory_both_ways():
    ours, theirs = pn.zeros(2, 3).T, torch.zeros(2, 3).T
    torch.from_dlpack(ours)[2, 0] = 1
    assert ours[2, 0].item() == 1
    assert np.shares_memory(np.from_dlpack(ours), ours.numpy())
    shared = pn.from_dlpack(theirs)
    theirs[0, 1] = 2
    assert shared.tolist() == [[0, 2], [0, 0], [0, 0]]


def test_overlapping_writes_read_the_old_values():
    x = pn.arange(5)
    x[1:] = x[:-1]
    assert x.tolist() == [0, 0, 1, 2, 3]
    x += x.numpy()[::-1]
    assert x.tolist() == [3, 2, 2, 2, 3]


def test_a_write_through_a_view_is_seen_or_refused():
    x = pn.zeros(2, 3)
    x.view(-1)[4] = 1
    assert x[1, 1].item() == 1
    with pytest.raises(ValueError, match="view"):
        x.T.view(-1)[0] = 1


def test_python_protocols():
    x = pn.tensor([[1.5, 2]])
    assert (len(x), x.size(-1), x.numel(), int(x[0, 0]), f"{x[0, 0]:.2f}") == (1, 2, 2, 1, "1.50")
    assert repr(x) == "tensor([[1.5, 2. ]])"
    assert (x > 1.5).tolist() == (np.array(2) == x).tolist() == [[False, True]]
    assert x in {x}
    with pytest.raises(ValueError, match=r"\(1, 2\)"):
        bool(x)


@pytest.mark.parametrize("clone", [copy.deepcopy, *(lambda x, p=p: pickle.loads(pickle.dumps(x, p)) for p in (0, 5))])
def test_copies_keep_type_and_layout(clone):
    weight = nn.Linear(3, 2).weight
    other = clone(weight)
    assert (type(other), other.stride(), other.requires_grad, other.tolist()) == (
        nn.Parameter,
        weight.stride(),
        True,
        weight.tolist(),
    )
    assert not np.shares_memory(other, weight)


@pytest.mark.parametrize("key", [3, -4, [3], (0, 0, 0), np.ones(2, bool), 1.5, (..., ...), pn.zeros(1), 2**70])
def test_bad_indices(key):
    with pytest.raises(IndexError):
        pn.zeros(3, 2)[key]


@pytest.mark.parametrize("shape", [(2**40, 2**40), (2**61,), (2**44,), (-1,), (0, 2**62, 2**62), (1,) * 9])
def test_impossible_shapes_are_refused_at_once(shape):
    with pytest.raises((ValueError, MemoryError)):
        pn.zeros(shape)


def test_a_long_mean_stays_exact():
    x = pn.full(50_000_000, 0.1)
    for mean in (x.mean(), x.view(-1, 2).mean(0)[0]):
        assert mean.item() == pytest.approx(0.1, abs=1e-7)


def test_random_values_repeat_on_any_threads_and_have_their_distribution():
    state, draws = pn.get_rng_state(), []
    for threads in (1, 3):
        pn.set_num_threads(threads)
        pn.set_rng_state(state)
        draws.append((pn.randn(300_001).numpy(), pn.rand(300_001).numpy()))
    np.testing.assert_array_equal(*draws)
    normal, uniform = draws[0]
    np.testing.assert_allclose([normal.mean(), normal.var(), (normal**4).mean() / 3], [0, 1, 1], atol=0.02)
    np.testing.assert_allclose(np.quantile(uniform, [0, 0.25, 0.5, 1]), [0, 0.25, 0.5, 1], atol=0.005)
    assert uniform.max() < 1


def test_numpy_keeps_its_denormals():
    pn.full((300, 300), 1e-20) @ pn.full((300, 300), 1e-20)
    assert np.float32(1e-40) * np.float32(1) > 0


def test_a_conversion_with_nothing_to_do_gives_the_tensor_itself():
    x = pn.ones(2, 3, requires_grad=True) * 2
    assert x.float() is x.to("float32") is x.contiguous() is x
    assert x.double() is not x
