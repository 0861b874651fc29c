"""The layers and losses as functions."""

from pyneural.functional.activations import *
from pyneural.functional.attention import *
from pyneural.functional.batch_norm import *
from pyneural.functional.conv import *
from pyneural.functional.dropout import *
from pyneural.functional.embedding import *
from pyneural.functional.layer_norm import *
from pyneural.functional.linear import *
from pyneural.functional.losses import *
from pyneural.functional.padding import *
from pyneural.functional.pooling import *
