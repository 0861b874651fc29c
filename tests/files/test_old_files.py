"""Files that earlier releases wrote. Never write these again: a new format version adds a folder of its own."""

from pathlib import Path

import numpy as np
import pytest

import pyneural as pn
from pyneural import nn
from pyneural.io import container

X = np.linspace(-2, 2, 240, dtype=np.float32).reshape(20, 12) ** 2 % 1
Y = np.arange(20) % 3


def model():
    features = [nn.Unflatten(1, (1, 3, 4)), nn.Conv2d(1, 4, 2), nn.BatchNorm2d(4), nn.Tanh(), nn.Flatten(2)]
    encoder = nn.TransformerEncoderLayer(6, 2, 4, dropout=0.0, activation="gelu", batch_first=True)
    return nn.Sequential(*features, nn.Residual(encoder), nn.Flatten(), nn.Linear(24, 3))


def train(model, epochs, **options):
    optimizer = pn.optim.Adam(model.parameters(), lr=0.01, eps=1e-3)
    return pn.fit(model, X, Y, loss=nn.CrossEntropyLoss(), optimizer=optimizer, epochs=epochs, batch_size=8, **options)


@pytest.fixture(params=range(1, container.FORMAT_VERSION + 1))
def folder(request):
    return Path(__file__).with_name("old_files") / f"version_{request.param}"


def test_a_saved_model_predicts_what_it_did(folder):
    expected = pn.load_state(folder / "expected.safetensors")["prediction"]
    np.testing.assert_allclose(pn.predict(pn.load(folder / "model.safetensors"), X), expected, atol=1e-4)


def test_a_checkpoint_goes_on_as_its_run_did(folder, tmp_path):
    (tmp_path / "checkpoint").write_bytes((folder / "checkpoint.safetensors").read_bytes())
    history = train(model(), 4, checkpoint=tmp_path / "checkpoint", resume=True)
    np.testing.assert_allclose(history["loss"], pn.load_state(folder / "expected.safetensors")["losses"], rtol=1e-3)
