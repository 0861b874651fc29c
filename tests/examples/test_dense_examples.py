import numpy as np
import pytest
import torch
from matplotlib import pyplot

from examples import autoencoder, gradient_descent, overfitting, perceptron, physics, regression, tabular


@pytest.fixture
def picture(tmp_path):
    yield str(path := tmp_path / "picture.png")
    pyplot.close("all")
    assert pyplot.imread(path).std() > 0.05


def test_a_perceptron_learns_each_gate_but_xor():
    answers = perceptron.main()
    assert [name for name, (_, wanted) in perceptron.GATES.items() if answers[name] != wanted] == ["XOR"]
    assert answers["XOR with a hidden layer"] == [0, 1, 1, 0]


def test_regressions_find_scikit_learns_coefficients():
    results = regression.main()
    np.testing.assert_allclose(*results["Linear"], rtol=1e-8)
    np.testing.assert_allclose(*results["Logistic"], atol=1e-3)


def test_each_optimizer_reaches_each_minimum(picture):
    ends = gradient_descent.main(picture)
    assert len(ends) == 18
    assert ends == pytest.approx({(curve, name): 0 if curve == "w²" else 0.5 for curve, name in ends}, abs=1e-3)


def test_each_remedy_beats_overfitting(picture):
    results = overfitting.main(picture)
    overfitted = results.pop("No remedy")
    for scores in results.values():
        assert scores["loss"] < 0.7 * overfitted["loss"] and scores["accuracy"] > overfitted["accuracy"] + 0.02


def test_the_autoencoder_beats_pca(picture):
    errors = autoencoder.main(picture)
    assert errors["autoencoder"] < 0.6 * errors["PCA"]


def test_a_class_weight_finds_the_rare_class():
    results = tabular.main()
    assert results["Weighted"]["recall"] > 0.75 > 0.6 > results["Unweighted"]["recall"]
    assert min(scores["auc"] for scores in results.values()) > 0.9


@pytest.mark.parametrize("library", ["pyneural", "torch"])
def test_the_physics_network_solves_its_equation_on_both_libraries(library, picture, monkeypatch):
    if library == "torch":
        for name, module in {"pn": torch, "nn": torch.nn, "optim": torch.optim}.items():
            monkeypatch.setattr(physics, name, module)
    assert physics.main(picture) < 5e-3
