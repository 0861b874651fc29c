"""pyneural with its default settings."""

import pyneural as pn
from bench.case import Work
from bench.networks import Network


def trainer(network: Network, own_loop: bool) -> Work:
    model, loss, (x, y) = network.build(pn.nn), network.loss(pn.nn), network.data()
    optimizer = pn.optim.Adam(model.parameters())

    def loop() -> None:
        for rows in network.batches():
            optimizer.zero_grad()
            loss(model(x[rows]), y[rows]).backward()
            optimizer.step()

    def fit() -> None:
        pn.fit(model, x, y, loss=loss, optimizer=optimizer, batch_size=network.batch, progress=False)

    return loop if own_loop else fit


def predictor(network: Network, rows: int) -> Work:
    model, x = network.build(pn.nn), network.inputs(rows)
    return lambda: pn.predict(model, x)
