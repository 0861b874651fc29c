"""An LSTM forecasts a noisy chaotic series, and is compared on later time with repeating the last value."""

import numpy as np

import pyneural as pn
from pyneural import nn, optim

WINDOW, HORIZON = 40, 10


class Forecaster(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(1, 32, batch_first=True)
        self.head = nn.Linear(32, 1)

    def forward(self, past: pn.Tensor) -> pn.Tensor:
        _, (h, _) = self.lstm(past)
        return self.head(h[-1])


def mackey_glass(count: int, delay: int = 17) -> np.ndarray:
    """The Mackey-Glass equation in unit steps, as a noisy instrument would read it."""
    series = [1.2] * (delay + 1)
    for _ in range(count):
        old = series[-1 - delay]
        series.append(0.9 * series[-1] + 0.2 * old / (1 + old**10))
    return np.array(series[-count:]) + np.random.default_rng(0).normal(0, 0.02, count)


def windows(series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each stretch of the past, as (rows, steps, 1), and the value HORIZON steps after its end."""
    pieces = np.lib.stride_tricks.sliding_window_view(series, WINDOW + HORIZON)
    return pieces[:, :WINDOW, None], pieces[:, -1]


def main() -> tuple[float, float]:
    """Returns the mean absolute errors of the LSTM and of the last value, on held-out time."""
    past, future = np.split(mackey_glass(4000), [3000])
    # The split comes first, so that neither the scale nor any window sees the future.
    (x, y), (x_test, y_test) = (windows((part - past.mean()) / past.std()) for part in (past, future))

    pn.manual_seed(0)
    model = Forecaster()
    pn.fit(model, x, y, loss=nn.MSELoss(), optimizer=optim.Adam(model.parameters(), lr=0.01), epochs=10, clip_norm=1.0)
    error = pn.evaluate(model, x_test, y_test, metrics=["mae"])["mae"]
    baseline = float(np.abs(x_test[:, -1, 0] - y_test).mean())
    print(f"mean absolute error {HORIZON} steps ahead: LSTM {error:.3f}, last value {baseline:.3f}")
    return error, baseline


if __name__ == "__main__":
    main()
