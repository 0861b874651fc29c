import numpy as np
import pytest

from examples import char_transformer


@pytest.mark.slow
def test_beats_a_table_of_pairs_and_writes_real_words():
    loss, sample = char_transformer.main(epochs=2)
    alphabet, ids = np.unique(list(char_transformer.HELP), return_inverse=True)
    pairs = np.zeros((len(alphabet), len(alphabet)))
    np.add.at(pairs, (ids[:-1], ids[1:]), 1)
    loss_of_pairs = -np.log(pairs[ids[:-1], ids[1:]] / pairs.sum(1)[ids[:-1]]).mean()
    assert 0.7 < loss < loss_of_pairs - 0.5  # far lower would mean that it sees the answer
    known = set(char_transformer.HELP.split())
    assert np.mean([word in known for word in sample.split()]) > 0.55
