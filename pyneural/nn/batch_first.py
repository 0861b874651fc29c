"""The layout of sequences, which has no default: the wrong one would train without an error, and badly."""

import numpy as np


def checked_batch_first(owner: str, batch_first: object) -> bool:
    """The user's choice, which must be True or False."""
    if not isinstance(batch_first, bool | np.bool_):
        raise TypeError(
            f"{owner}: pass batch_first=True for inputs of shape (batch, length, features), "
            f"or batch_first=False for (length, batch, features); got {batch_first!r}"
        )
    return bool(batch_first)
