"""Finds rare fraud in a made-up table of payments: embeddings for the categories, and a weight for the rare class."""

import numpy as np
import pandas as pd

import pyneural as pn
from pyneural import nn, optim

CATEGORIES, NUMBERS = ["shop", "device"], ["log_amount", "account_age"]


def payments(rows: int) -> pd.DataFrame:
    """Some shops are risky, and large amounts are suspect only from a browser. About 1 payment in 30 is fraud."""
    rng = np.random.default_rng(0)
    shop, device = rng.integers(40, size=rows), rng.choice(["card", "phone", "browser"], rows)
    log_amount, age = rng.normal(3, 1, rows), rng.uniform(0, 3000, rows)
    risk = 2 * rng.normal(size=40)[shop] + 3 * (device == "browser") * (log_amount - 3) - age / 1000 - 4.5
    columns = {"shop": [f"shop {number}" for number in shop], "device": device, "log_amount": log_amount}
    return pd.DataFrame({**columns, "account_age": age, "fraud": rng.logistic(size=rows) < risk})


def encode(table: pd.DataFrame, training: pd.DataFrame) -> tuple[np.ndarray, pd.DataFrame]:
    """Ids and scales come from the training rows alone. Id 0 stands for any category that is not among them."""
    ids = [pd.Index(training[name].unique()).get_indexer(table[name]) + 1 for name in CATEGORIES]
    return np.stack(ids, axis=1), (table[NUMBERS] - training[NUMBERS].mean()) / training[NUMBERS].std()


class FraudModel(nn.Module):
    def __init__(self, category_counts: list[int]) -> None:
        super().__init__()
        self.embeddings = [nn.Embedding(count + 1, 4, padding_idx=0) for count in category_counts]
        self.head = nn.Sequential(nn.Linear(None, 32), nn.ReLU(), nn.Linear(32, 1))

    def forward(self, ids: np.ndarray, numbers: pn.Tensor) -> pn.Tensor:
        vectors = [embedding(column) for embedding, column in zip(self.embeddings, ids.T, strict=True)]
        return self.head(pn.cat([*vectors, numbers], dim=1))


def recall(fraud: np.ndarray, scores: np.ndarray) -> float:
    return float((scores[fraud] > 0).mean())


def main() -> dict[str, dict[str, float]]:
    table = payments(20_000)
    training, test = table[:15_000], table[15_000:]
    x, share = encode(training, training), training.fraud.mean()
    print(f"{share:.1%} of the payments are fraud, so a model that never says so has an accuracy of {1 - share:.1%}.")

    results = {}
    for name, weight in {"Unweighted": 1, "Weighted": (1 - share) / share}.items():
        pn.manual_seed(0)
        model = FraudModel(training[CATEGORIES].nunique().tolist())
        loss, optimizer = nn.BCEWithLogitsLoss(pos_weight=[weight]), optim.Adam(model.parameters(), 0.01)
        options = dict(epochs=30, batch_size=256, validation=0.2, patience=5)
        pn.fit(model, x, training.fraud, loss=loss, optimizer=optimizer, **options)
        results[name] = pn.evaluate(model, encode(test, training), test.fraud, metrics=["accuracy", "auc", recall])
        print(f"{name:>10}:", ", ".join(f"{metric} {value:.3f}" for metric, value in results[name].items()))
    return results


if __name__ == "__main__":
    main()
