"""Sequences of different lengths: a bidirectional GRU tells English words from words that are spelled backwards."""

import re
from pydoc_data.topics import topics

import numpy as np

import pyneural as pn
from pyneural import nn, optim


class WordClassifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.letters = nn.Embedding(26, 16)
        self.gru = nn.GRU(16, 48, batch_first=True, bidirectional=True)
        self.head = nn.Linear(2 * 48, 2)

    def forward(self, ids: np.ndarray, lengths: np.ndarray) -> pn.Tensor:
        _, h = self.gru(self.letters(ids), lengths=lengths)  # each direction's state at the word's own end
        return self.head(pn.cat([h[0], h[1]], 1))


def encode(words: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Padded ids, and lengths. The padding can be any letter, since the GRU never reads it."""
    width = max(map(len, words))
    ids = np.array([[ord(letter) - ord("a") for letter in word.ljust(width, "a")] for word in words])
    return ids, np.array([len(word) for word in words])


def labelled(words: list[str]) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
    return encode(words + [word[::-1] for word in words]), np.repeat([0, 1], len(words))


def main() -> tuple[WordClassifier, float]:
    """Learns the words of Python's own help topics. Returns the model and its accuracy on words it has not seen."""
    words = sorted(set(re.findall(r"\b[a-z]{3,}\b", " ".join(topics.values()))))
    # Neighbours in the alphabet share a stem, so whole runs of them are held out.
    test = [word for index, word in enumerate(words) if index // 20 % 5 == 0]
    train = sorted(set(words) - set(test))

    pn.manual_seed(0)
    model = WordClassifier()
    optimizer = optim.Adam(model.parameters(), lr=0.005)
    pn.fit(model, *labelled(train), loss=nn.CrossEntropyLoss(), optimizer=optimizer, epochs=6)
    accuracy = pn.evaluate(model, *labelled(test), metrics=["accuracy"])["accuracy"]
    print(f"accuracy on {2 * len(test)} held-out words: {accuracy:.1%}")
    return model, accuracy


if __name__ == "__main__":
    main()
