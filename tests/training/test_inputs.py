"""Every kind of x gives what a clean array gives, and is never copied whole."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from toy_training import InPython, assert_same, mlp, regression

import pyneural as pn
from pyneural import nn

X = np.random.default_rng(0).integers(0, 2, (4500, 5)).astype(np.float32)  # more rows than one chunk has
Y = X[:, :1] - X[:, 1:2]

KINDS = {
    **{
        dtype: lambda x, dtype=dtype: x.astype(dtype)
        for dtype in [">f4", "f2", "f8", "g", "u1", "i1", "i4", "i8", "u8", "?"]
    },
    "fortran": np.asfortranarray,
    "strided": lambda x: x.repeat(2, 1)[:, ::2],
    "spaced rows": lambda x: x.repeat(2, 0)[::2],
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "reversed rows": lambda x: x[::-1].copy()[::-1],
    "read-only": lambda x: np.broadcast_to(x, x.shape),
    "unaligned": lambda x: np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
    "lists": np.ndarray.tolist,
    "tensor": pn.tensor,
    "torch": torch.tensor,
    "frame": lambda x: pd.DataFrame(x, index=np.arange(len(x))[::-1]),
    "frame by rows": lambda x: pd.DataFrame(x, copy=False),
    "mixed frame": lambda x: pd.DataFrame(x).astype(dict(enumerate([bool, "i4", "Int64", "Float32", "f8"]))),
    **{form: getattr(scipy.sparse, form) for form in ["csr_matrix", "csc_array", "coo_array"]},
}


def trained(x, y, wrap=lambda model: model, features=5, **options):
    model = mlp(features=features)
    history = pn.fit(wrap(model), x, y, loss=nn.MSELoss(), batch_size=500, seed=0, **options)
    return model, history


@pytest.mark.parametrize("wrap", [lambda model: model, InPython], ids=["native", "python"])
@pytest.mark.parametrize("kind", KINDS)
def test_it_is_the_same_as_a_clean_array(kind, wrap):
    x = KINDS[kind](X)
    (clean, history), (model, other) = trained(X, Y, validation=0.05), trained(x, Y, wrap, validation=0.05)
    assert_same(model, clean)
    assert other == {name: pytest.approx(values) for name, values in history.items()}
    for rows in (len(X), 3):
        output = pn.predict(wrap(model), KINDS[kind](X[:rows]))
        assert output.dtype == np.float32 and np.array_equal(output, pn.predict(clean, X)[:rows])


@pytest.mark.parametrize(
    "convert",
    [np.ravel, np.ndarray.tolist, pd.DataFrame, lambda y: pd.Series(y[:, 0]), np.int8, scipy.sparse.csr_array],
)
def test_kinds_of_target(convert):
    assert_same(trained(X, convert(Y))[0], trained(X, Y)[0])


@pytest.mark.parametrize(("rows", "features"), [(9000, 19), (4500, 70)])
@pytest.mark.parametrize(
    "dtypes", ["f4", "f8", "u1", "i4", "f8 f4 ? i1 i2 i4 i8 u1 u2 u4 u8", "? i2", "f4 Int64", "f2"]
)
def test_a_large_table_that_is_stored_by_columns(rows, features, dtypes):
    clean, dtypes = np.random.default_rng(0).integers(0, 2, (rows, features)).astype(np.float32), dtypes.split()
    frame = pd.DataFrame(clean).astype({column: dtypes[column % len(dtypes)] for column in range(features)})
    wanted = trained(clean, clean[:, 0], features=features)[0]
    for x in (frame, frame.copy(), np.asfortranarray(clean, dtypes[0])):
        assert_same(trained(x, clean[:, 0], features=features)[0], wanted)
        assert np.array_equal(pn.predict(wanted, x), pn.predict(wanted, clean))


@pytest.mark.parametrize("dtype", ["float", "double"])
@pytest.mark.parametrize(("hidden", "bias"), [(1, True), (8, False), (37, True)])
def test_a_wide_sparse_matrix_trains_as_its_dense_form(dtype, hidden, bias):
    x = scipy.sparse.random(1500, 600, density=0.01, format="csr", random_state=0)
    x.indices[1] = x.indices[0]  # an entry given twice adds up
    results = []
    for data in (x, x.toarray()):
        pn.manual_seed(0)
        model = nn.Sequential(nn.Sequential(nn.Linear(None, hidden, bias=bias), nn.Tanh()), nn.Linear(hidden, 1))
        optimizer = pn.optim.SGD(getattr(model, dtype)().parameters(), lr=0.1)
        pn.fit(model, data, Y[:1500], loss=nn.MSELoss(), optimizer=optimizer, batch_size=400, validation=0.1)
        pn.fit(
            model, data, Y[:1500], loss=lambda output, y: (output - y).abs().mean(), optimizer=optimizer, batch_size=400
        )
        results.append(model.state_dict() | {"output": pn.predict(model, data)})
    assert_same(*results, 1e-5 if dtype == "float" else 1e-12)
    assert np.array_equal(pn.predict(model, x[7:8]), pn.predict(model, x)[7:8])


def test_a_wide_sparse_matrix_is_checked():
    x = scipy.sparse.random(40, 600, density=0.1, format="csr", random_state=0)
    with pytest.raises(ValueError, match="600 features"):
        pn.predict(mlp(), x)
    x.data[x.indptr[17]] = np.nan
    with pytest.raises(FloatingPointError, match="row 17 of x"):
        trained(x, Y[:40], features=600)
    x.indices[3] = 600
    with pytest.raises(ValueError, match="from 0 to 599"):
        pn.predict(mlp(features=600), x)


def test_several_inputs_and_outputs():
    class Both(nn.Module):
        def __init__(self):
            super().__init__()
            self.body, self.kinds = mlp(), set()

        def forward(self, values, ids, flags):
            self.kinds.add((type(values), str(values.dtype), type(ids), ids.dtype.name, flags.dtype.name))
            return self.body(values), self.body(values) * 2

    def loss(output, target):
        assert type(output) is type(target) is tuple
        return nn.MSELoss()(output[0], target[0]) + nn.MSELoss()(output[1], target[1])

    model, x = Both(), (pd.DataFrame(X.astype(float)), np.arange(len(X), dtype=np.int32), X > 0)
    history = pn.fit(model, x, (Y, 2 * Y), loss=loss, epochs=2, validation=0.5)
    first, second = pn.predict(model, x)
    assert (
        history["val_loss"][1] < history["val_loss"][0] and np.array_equal(2 * first, second) and len(first) == len(X)
    )
    assert model.kinds == {(pn.Tensor, "float32", np.ndarray, "int32", "bool")}


def test_an_iterable_of_batches():
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.tensor(X), torch.tensor(Y)), 500)
    clean, history = trained(X, Y, epochs=2, shuffle=False, validation=(X, Y), metrics=["r2"])
    model, other = trained(loader, None, epochs=2, validation=loader, metrics=["r2"])
    assert_same(model, clean)
    assert other == {name: pytest.approx(values, rel=1e-5) for name, values in history.items()}


def test_a_lazy_model_loses_no_batch_of_a_generator():
    (x, y), model = regression(), nn.Linear(None, 1)
    optimizer = pn.optim.SGD(model.parameters(), lr=0)
    history = pn.fit(
        model, ((x[i : i + 10], y[i : i + 10]) for i in range(0, 40, 10)), loss=nn.MSELoss(), optimizer=optimizer
    )
    assert history["loss"][0] == pytest.approx(pn.evaluate(model, x, y, loss=nn.MSELoss())["loss"])


@pytest.mark.parametrize(
    ("x", "error", "message"),
    [
        (X.astype(str), TypeError, "dtype is <U"),
        (X.astype(object), TypeError, "dtype is object"),
        (X.astype(complex), TypeError, "complex128"),
        (scipy.sparse.csr_array(X.astype(complex)), TypeError, "complex128"),
        (pd.DataFrame(X).assign(city="Oslo"), TypeError, "column 'city'"),
        (np.ma.masked_equal(X, 0), ValueError, "masked"),
        ([[1.0], [1.0, 2.0]], ValueError, "differ in length"),
        (np.float32(1), ValueError, "single number"),
        ((X, X[:3]), ValueError, r"x\[1\] has 3"),
        (X[:, :4], ValueError, "5 features"),
    ],
)
def test_bad_input(x, error, message):
    for call in (
        lambda: trained(x, Y),
        lambda: pn.predict(mlp(), x),
        lambda: pn.evaluate(mlp(), x, Y, metrics=["mae"]),
    ):
        with pytest.raises(error, match=message):
            call()


def test_a_missing_value_in_a_frame_is_named():
    frame = pd.DataFrame(X).astype({2: "Int64"})
    frame.iloc[17, 2] = pd.NA
    with pytest.raises(FloatingPointError, match="row 17 of x"):
        trained(frame, Y)


@pytest.mark.parametrize("kind", ["f2", "f8", "i1", "fortran", "frame", "mixed frame", "csr_matrix"])
def test_it_is_never_copied_whole(kind):
    clean = np.ones((100_000, 40), np.float32)
    x, y = KINDS[kind](clean), clean[:, 0]
    tracemalloc.start()
    try:
        pn.predict(trained(x, y, features=40)[0], x)
        assert tracemalloc.get_traced_memory()[1] < clean.nbytes / 2
    finally:
        tracemalloc.stop()
