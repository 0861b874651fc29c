"""Trains a small transformer to predict the next character of a text, and lets it write.

Usage: python examples/char_transformer.py [text file]
"""

import sys
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

import pyneural as pn
from pyneural import nn, optim

CONTEXT = 64
HELP = " ".join(" ".join(dict.fromkeys(topics.values())).split())


class CharacterModel(nn.Module):
    def __init__(self, characters: int, width: int = 96) -> None:
        super().__init__()
        self.characters = nn.Embedding(characters, width)
        self.positions = nn.Embedding(CONTEXT, width)
        layer = nn.TransformerEncoderLayer(width, 4, 4 * width, 0.0, "gelu", batch_first=True, norm_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2, norm=nn.LayerNorm(width))
        self.head = nn.Linear(width, characters)
        for table in self.characters, self.positions:
            nn.init.normal_(table.weight, std=0.1)

    def forward(self, ids: np.ndarray) -> pn.Tensor:
        x = self.characters(ids) + self.positions(np.arange(ids.shape[1]))
        return self.head(self.encoder(x, is_causal=True)).transpose(1, 2)  # the loss wants classes in dimension 1


def windows(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pieces of the text, and the same pieces one character later."""
    pieces = np.lib.stride_tricks.sliding_window_view(ids, CONTEXT + 1)[::CONTEXT]
    return pieces[:, :-1], pieces[:, 1:]


def write(model: nn.Module, prompt: list[int], length: int, temperature: float = 0.6) -> list[int]:
    ids, rng = list(prompt), np.random.default_rng(0)
    for _ in range(length):
        logits = pn.predict(model, np.array([ids[-CONTEXT:]]))[0, :, -1]
        ids.append(int(np.argmax(logits / temperature + rng.gumbel(size=len(logits)))))  # a draw from the softmax
    return ids


def main(file: str | None = None, epochs: int = 6) -> tuple[float, str]:
    """Learns the file, or Python's own help topics. Returns the held-out loss and a sample."""
    text = Path(file).read_text("utf-8") if file else HELP
    alphabet, ids = np.unique(list(text), return_inverse=True)
    x, y = windows(ids)

    pn.manual_seed(0)
    model = CharacterModel(len(alphabet))
    steps = epochs * (len(x) // 16 + 1)
    optimizer = optim.AdamW(model.parameters(), lr=lambda step: 6e-3 * (1 - step / steps))
    history = pn.fit(
        model,
        x,
        y,
        loss=nn.CrossEntropyLoss(),
        optimizer=optimizer,
        epochs=epochs,
        batch_size=16,
        validation=0.05,
        clip_norm=1.0,
    )
    loss, sample = history["val_loss"][-1], "".join(alphabet[write(model, list(ids[:CONTEXT]), 400)][CONTEXT:])
    print(f"held-out loss: {loss:.2f} nats per character\n{sample}")
    return loss, sample


if __name__ == "__main__":
    main(*sys.argv[1:2])
