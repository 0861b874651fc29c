# The stubs of the compiled module, one file for each of csrc/python. At run time all names are in pyneural._core.
from pyneural._core.attention import *
from pyneural._core.capi import *
from pyneural._core.images import *
from pyneural._core.layers import *
from pyneural._core.ops import *
from pyneural._core.recorder import *
from pyneural._core.recurrent import *
from pyneural._core.settings import *
from pyneural._core.solvers import *
from pyneural._core.tensor import *
from pyneural._core.training import *
