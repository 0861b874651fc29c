"""Linear and logistic regression are networks without a hidden layer, and find scikit-learn's coefficients."""

import numpy as np
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.preprocessing import scale

import pyneural as pn
from pyneural import nn, optim


def linear() -> tuple[nn.Linear, LinearRegression]:
    """The squared error is a quadratic bowl, so one step of Newton's method ends at its bottom."""
    x, y = load_diabetes(return_X_y=True)
    model = nn.Linear(x.shape[1], 1).double()
    pn.fit(model, x, y, loss=nn.MSELoss(), optimizer=optim.Newton(model.parameters()), batch_size=None)
    return model, LinearRegression().fit(x, y)


def logistic() -> tuple[nn.Linear, LogisticRegression]:
    """With scikit-learn's default penalty: half the squared weights, added to the sum of the rows' losses."""
    x, y = load_breast_cancer(return_X_y=True)
    x, model = scale(x), nn.Linear(x.shape[1], 1).double()

    def loss(scores: pn.Tensor, labels: np.ndarray) -> pn.Tensor:
        return nn.BCEWithLogitsLoss(reduction="sum")(scores, labels) + (model.weight**2).sum() / 2

    pn.fit(model, x, y, loss=loss, optimizer=optim.LBFGS(model.parameters(), max_iter=200), batch_size=None)
    return model, LogisticRegression(tol=1e-10, max_iter=1000).fit(x, y)


def main() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    pn.manual_seed(0)
    results = {}
    for name, (model, reference) in {"Linear": linear(), "Logistic": logistic()}.items():
        ours, theirs = np.append(model.bias, model.weight), np.append(reference.intercept_, reference.coef_)
        print(f"{name} regression: the intercept and the first coefficients")
        print(f"  pyneural      {ours[:5].round(3)}\n  scikit-learn  {theirs[:5].round(3)}")
        results[name] = ours, theirs
    return results


if __name__ == "__main__":
    main()
