"""What test_distributed.py runs under mpiexec: `on_ranks.py FOLDER [SCENARIO...]`. Each rank checks its own results."""

import contextlib
import io
import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from mpi4py import MPI
from toy_training import InPython, Spy, assert_same, classification, mlp, regression, weights

import pyneural as pn
from pyneural import distributed, nn, optim

COMM, FOLDER = MPI.COMM_WORLD, Path(sys.argv[1])
RANK, SIZE = COMM.rank, COMM.size
LAST = SIZE - 1
X, Y = regression(129)
OWN = X[RANK::SIZE], Y[RANK::SIZE]


def assert_ranks_agree(value):
    assert COMM.allgather(value) == [value] * SIZE


def compare_with_one_process(x, y, shards, make_model, make_optimizer, batch=32, tolerance=1e-5, **options):
    ours, alone, rows = make_model(RANK), make_model(0), shards[RANK]
    options |= {"epochs": 2, "shuffle": False}
    history = pn.fit(
        ours, x[rows], y[rows], optimizer=make_optimizer(ours.parameters()), batch_size=batch, comm=COMM,
        validation=(x[shards[-RANK]], y[shards[-RANK]]), **options,
    )  # fmt: skip
    steps = [np.concatenate([shard[i : i + batch] for shard in shards]) for i in range(0, max(map(len, shards)), batch)]
    batches = [(x[step], y[step]) for step in steps]
    wanted = pn.fit(alone, batches, optimizer=make_optimizer(alone.parameters()), validation=(x, y), **options)
    assert_same(ours, alone, tolerance)
    assert history == {name: pytest.approx(values, rel=1e-4) for name, values in wanted.items()}
    assert_ranks_agree((weights(ours).tobytes(), history))


def sgd(parameters):
    return optim.SGD(parameters, lr=lambda step: 0.02 / (1 + step), momentum=0.9)


def test_uneven_shards_match_one_process():
    for shards in (np.array_split(np.arange(129), SIZE), np.split(np.arange(129), [3, 40][:LAST])):
        options = {"metrics": ["r2"], "clip_norm": 2.0, "loss": nn.MSELoss()}
        compare_with_one_process(X, Y, shards, lambda seed: mlp(seed=seed), sgd, **options)
    compare_with_one_process(X, Y, shards, lambda seed: InPython(mlp(seed=seed)), sgd, loss=nn.L1Loss(reduction="sum"))


def test_class_weights_and_ignored_labels_match_one_process():
    (x, y), loss = classification(129), nn.CrossEntropyLoss(weight=np.array([0.1, 1, 5]))
    y[:32] = -100
    shards = np.array_split(np.arange(129), SIZE)
    compare_with_one_process(
        x, y, shards, lambda seed: mlp(3, seed=seed).double(), sgd, loss=loss, metrics=["auc", "f1"]
    )


def test_lbfgs_with_an_empty_shard_matches_one_process():
    shards = np.split(np.arange(129), [0, 40][:LAST])
    model, lbfgs = lambda seed: mlp(seed=seed).double(), lambda parameters: optim.LBFGS(parameters, max_iter=3)
    compare_with_one_process(X, Y, shards, model, lbfgs, batch=129, loss=nn.MSELoss())


def test_a_lazy_model_with_batch_norm_and_no_rows_on_rank_0():
    model = nn.Sequential(nn.Linear(None, 8), nn.BatchNorm1d(8), nn.Linear(8, 1))
    x, y = (part[: 20 * RANK] for part in OWN)
    pn.fit(model, x, y, loss=nn.MSELoss(), epochs=2, batch_size=8, validation=0.2, comm=COMM)
    assert_ranks_agree(weights(model).tobytes())
    assert model.state_dict()["1.running_mean"].all()


def test_a_layer_that_only_one_rank_uses():
    class Branching(nn.Module):
        def __init__(self):
            super().__init__()
            self.shared, self.rare, self.unused = mlp(), nn.Linear(5, 1), nn.Linear(5, 1)

        def forward(self, x):
            return self.shared(x) + (self.rare(x) if RANK == LAST else 0)

    model = Branching()
    rare, unused = weights(model.rare), weights(model.unused)
    pn.fit(model, *OWN, loss=nn.MSELoss(), optimizer=optim.AdamW(model.parameters()), comm=COMM)
    assert_ranks_agree(weights(model).tobytes())
    assert (weights(model.rare) != rare).all() and (weights(model.unused) == unused).all()


def test_ranks_draw_different_dropout_masks():
    for seed in (None, 0):
        model = nn.Sequential(nn.Dropout(), Spy(mlp()))
        pn.fit(model, X[:32], Y[:32], loss=nn.MSELoss(), shuffle=False, seed=seed, comm=COMM)
        assert len(set(COMM.allgather(model[1].batches()[0].tobytes()))) == SIZE


def test_stopping_is_collective_and_only_rank_0_prints():
    stop = [lambda epoch, history: epoch == 1] if RANK == LAST else []
    with contextlib.redirect_stderr(io.StringIO()) as printed:
        history = pn.fit(mlp(), *OWN, loss=nn.MSELoss(), epochs=5, callbacks=stop, progress=True, comm=COMM)
    assert len(history["loss"]) == 2 and bool(printed.getvalue()) == (RANK == 0)
    model = mlp()
    history = pn.fit(
        model, *OWN, loss=nn.MSELoss(), epochs=9, validation=(OWN[0], -OWN[1]), patience=1, seed=0, comm=COMM
    )
    assert len(history["loss"]) == history.best_epoch + 2 < 9
    assert_ranks_agree(weights(model).tobytes())


def resumable(path, epochs, **options):
    model = mlp(1, nn.BatchNorm1d(8), nn.Dropout(), seed=RANK)
    options |= {"validation": 0.2, "patience": 9, "checkpoint": path, "resume": path is not None}
    history = pn.fit(model, *OWN, loss=nn.MSELoss(), epochs=epochs, comm=COMM, **options)
    return weights(model).tobytes(), history


def test_a_resumed_run_gives_the_same_bits_and_only_rank_0_writes():
    path = FOLDER / f"run of rank {RANK}"
    resumable(path, 2)
    assert resumable(path, 4) == resumable(None, 4)
    assert path.exists() == (RANK == 0)
    with pytest.raises(FileExistsError, match="rank 0"):
        pn.fit(mlp(), *OWN, loss=nn.MSELoss(), checkpoint=path, comm=COMM)


def be_killed():
    def kill(epoch, history):
        if RANK == LAST and epoch == 2:
            os.kill(os.getpid(), signal.SIGKILL)

    resumable(FOLDER / "killed", 4, callbacks=[kill])


def resume_after_the_kill():
    epochs = []
    assert resumable(FOLDER / "killed", 4, callbacks=[lambda epoch, _: epochs.append(epoch)]) == resumable(None, 4)
    assert epochs == [2, 3]


def test_a_failure_on_one_rank_reaches_all():
    def fail(*_):
        raise LookupError("out of luck")

    def interrupt(*_):
        os.kill(os.getpid(), signal.SIGINT)

    def spoil(*_):
        arguments["model"][0].bias.data.zero_()

    broken = OWN[0].copy()
    broken[17] = np.nan
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for changes, error, cause in [
        ({"x": broken}, FloatingPointError, "row 17 of x"),
        ({"validation": (broken, OWN[1])}, FloatingPointError, "row 17 of validation x"),
        ({"loss": fail}, LookupError, "out of luck"),
        ({"callbacks": [fail]}, LookupError, "out of luck"),
        ({"callbacks": [interrupt]}, KeyboardInterrupt, ""),
        ({"y": OWN[1][1:]}, ValueError, "but y has"),
        ({"batch_size": 0}, ValueError, "batch_size"),
        ({"epochs": 3}, ValueError, "epochs=3"),
        ({"validation": None}, ValueError, "history="),
        ({"model": mlp(features=4)}, ValueError, r"\(8, 4\)"),
        ({"model": mlp(1, nn.ReLU())}, ValueError, "where rank 0 has"),
        ({"model": mlp().double()}, ValueError, "float64"),
        ({"callbacks": [spoil]}, RuntimeError, "differ from rank 0"),
    ]:
        arguments = {"model": mlp(), "x": OWN[0], "y": OWN[1], "loss": nn.MSELoss(), "epochs": 2, "validation": OWN}
        arguments |= changes if RANK == LAST else {}
        with pytest.raises(error, match=f"rank {LAST}.*{cause}"):
            pn.fit(**arguments, comm=COMM)
        assert np.isfinite(weights(arguments["model"])).all()
    with pytest.raises(ValueError, match="0 rows"):
        pn.fit(mlp(), X[:0], Y[:0], loss=nn.MSELoss(), comm=COMM)


def test_ranks_share_the_hosts_cores():
    before, counts = pn.get_num_threads(), []
    pn.fit(mlp(), *OWN, loss=nn.MSELoss(), callbacks=[lambda *_: counts.append(pn.get_num_threads())], comm=COMM)
    assert sum(COMM.allgather(counts[0])) <= max(SIZE, os.cpu_count()) and pn.get_num_threads() == before


def test_a_hand_written_loop_matches_one_process():
    model, alone = mlp(seed=RANK), mlp()
    distributed.broadcast(model, COMM)
    optimizer = sgd(model.parameters())
    for _ in range(3):
        optimizer.zero_grad()
        nn.MSELoss()(model(OWN[0]), OWN[1]).backward()
        distributed.average_gradients(model, COMM, rows=len(OWN[0]))
        optimizer.step()
    pn.fit(alone, X, Y, loss=nn.MSELoss(), optimizer=sgd(alone.parameters()), batch_size=None, epochs=3)
    assert_same(model, alone, 1e-5)
    with pytest.raises(ValueError, match=f"rank {LAST}"):
        distributed.average_gradients(mlp(2 if RANK == LAST else 1), COMM)


for name in sys.argv[2:] or [name for name in globals() if name.startswith("test_")]:
    globals()[name]()
    if RANK == 0:
        print("passed", name, flush=True)
