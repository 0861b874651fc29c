"""Training, evaluating and running a model on whole sets of data."""

from pyneural.training.fitting import fit
from pyneural.training.history import History
from pyneural.training.inference import evaluate, predict
from pyneural.training.summarizing import summary

__all__ = ["History", "evaluate", "fit", "predict", "summary"]
