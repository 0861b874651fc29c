"""Small, fast neural networks for the CPU, with an API that reads like PyTorch."""

try:
    from pyneural._core import version as __version__
except ImportError as error:
    if error.name != "pyneural._core":
        raise
    raise ImportError(
        f"{__path__[0]} is pyneural's source, without its compiled core. Run `pip install .` in the folder above it "
        "and start Python somewhere else, or run `pip install -e .` to work on the source."
    ) from None

from pyneural import datasets as datasets
from pyneural import distributed as distributed
from pyneural import functional as functional
from pyneural import nn as nn
from pyneural import optim as optim
from pyneural.autograd import *
from pyneural.io import *
from pyneural.onnx import *
from pyneural.settings import *
from pyneural.tensors import *
from pyneural.training import *
