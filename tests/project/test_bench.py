"""The benchmarks' logic, and that the peers do the same work as we do. No test here depends on a time."""

import json

import numpy as np
import pytest

import pyneural as pn
from bench import regression, report
from bench.__main__ import main
from bench.case import OURS, SUITES, cases_of, installed_peers, select
from bench.networks import NETWORKS
from bench.peers.with_numpy import DenseNetwork
from bench.race import Race


def test_cases_are_picked_by_whole_parts_of_their_names():
    assert select(["train/mnist", "train/mnist/fit"]) == ["train/mnist/fit", "train/mnist/loop"]
    assert select(["gemm/square/100"]) == ["gemm/square/100"]
    assert select(["optimizers/Adam*/large"]) == ["optimizers/Adam/large", "optimizers/AdamW/large"]
    for pattern in ("nothing", "train/nothing"):
        with pytest.raises(LookupError, match="nothing"):
            select([pattern])


@pytest.mark.parametrize(("factor", "least", "most"), [(1.0, 0, 0), (1.15, 198, 200)])
def test_a_slowdown_is_told_from_noise(factor, least, most):
    rng = np.random.default_rng(0)

    def rounds(seconds):  # 2% of jitter, and one round in ten is disturbed
        return list(seconds * rng.normal(1, 0.01, 5) * np.where(rng.random(5) < 0.1, 1.4, 1))

    def time(names):
        return {name: {"earlier": rounds(1), OURS: rounds(factor)} for name in names}

    assert least <= len(regression.confirm(time(range(200)), time)) <= most


def test_one_lucky_earlier_round_is_no_regression():
    assert not regression.is_slower({"earlier": [0.8, 1.0, 1.01], OURS: [1.0, 1.01, 0.99]})


RUN = {
    "machine": {"cpu": "Some CPU", "threads": 2, "peak": 100e9},
    "seconds": {"gemm/square/16": {OURS: [3e-6, 2e-6], "numpy": [8e-6], "torch": [5e-6, 7e-6]}},
    "flops": {"gemm/square/16": 5e4},
}


def test_the_table_compares_best_rounds():
    header, _, row = (line.replace("|", "").split() for line in report.table(RUN, ["gemm/square/16"]).split("\n")[:3])
    assert header == ["microseconds", OURS, "numpy", "torch", "speedup", "of", "peak"]
    assert row == ["gemm/square/16", "2.00", "8.00", "5.00", "2.50x", "25%"]


def test_a_run_is_saved_shown_and_drawn(tmp_path, capsys):
    saved, chart = str(tmp_path / "run.json"), tmp_path / "run.svg"
    assert main(["gemm/square/16", "--quick", "--peers", "numpy", "--json", saved]) == 0
    printed = capsys.readouterr().out
    assert main(["--show", saved, "--chart", str(chart)]) == 0
    assert capsys.readouterr().out == printed
    assert "× numpy" in chart.read_text("utf-8")


@pytest.mark.parametrize(("seconds", "status"), [(2.02e-6, 0), (2.7e-6, 1), (None, 1)])
def test_the_exit_status_against_a_saved_run(tmp_path, monkeypatch, seconds, status):
    (tmp_path / "run.json").write_text(json.dumps(RUN))
    monkeypatch.setattr(Race, "_time", lambda self, system, names, *_: dict.fromkeys(names, seconds) if seconds else {})
    assert main(["gemm/square", "--against", str(tmp_path / "run.json")]) == status


def test_operations_are_counted_by_the_direct_method():
    assert NETWORKS["mnist"].flops(training=False) == 2 * (784 * 100 + 100 * 100 + 100 * 10)
    assert NETWORKS["mnist"].flops(training=True) == 4 * 784 * 100 + 6 * (100 * 100 + 100 * 10)


@pytest.mark.parametrize("name", ["tabular", "mnist"])
def test_numpy_trains_as_we_do(name):
    network = NETWORKS[name]
    x, y = network.inputs(8), np.ones((8, 1), np.float32) if network.is_regression else np.arange(8)
    pn.manual_seed(0)
    ours = network.build(pn.nn)
    theirs, optimizer = DenseNetwork(ours, network.is_regression), pn.optim.Adam(ours.parameters())
    for _ in range(3):
        optimizer.zero_grad()
        network.loss(pn.nn)(ours(x), y).backward()
        optimizer.step()
        theirs.backward(x, y)
        theirs.adam()
    np.testing.assert_allclose(theirs.forward(x)[-1], ours(x).detach().numpy(), atol=1e-4)


@pytest.mark.slow
@pytest.mark.skipif("jax" not in installed_peers(), reason="needs jax and optax")
@pytest.mark.parametrize("name", NETWORKS)
def test_jax_computes_what_we_do(name):
    from bench.peers import with_jax

    model, x = NETWORKS[name].build(pn.nn), NETWORKS[name].inputs(3)
    theirs = with_jax.forward(model, with_jax.weights_of(model), with_jax.channels_last(x))
    np.testing.assert_allclose(theirs, model(x).detach().numpy(), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("suite", SUITES)
def test_every_case_runs(suite):
    names = [name for name in cases_of(suite) if not name.endswith("/large")]
    results = Race(rounds=1, budget=0).run(names, [])
    assert [name for name in names if not results[name].get(OURS)] == []
