"""Layers and losses."""

from pyneural.nn import init as init
from pyneural.nn import utils as utils
from pyneural.nn.activations import *
from pyneural.nn.attention import *
from pyneural.nn.batch_norm import *
from pyneural.nn.containers import *
from pyneural.nn.conv import *
from pyneural.nn.custom_activation import *
from pyneural.nn.dropout import *
from pyneural.nn.embedding import *
from pyneural.nn.layer_norm import *
from pyneural.nn.linear import *
from pyneural.nn.losses import *
from pyneural.nn.module import *
from pyneural.nn.parameter import *
from pyneural.nn.pooling import *
from pyneural.nn.recurrent import *
from pyneural.nn.shapes import *
from pyneural.nn.transformer import *
