"""Optimizers, and schedules for their learning rate."""

from pyneural.optim import schedules as schedules
from pyneural.optim.first_order import *
from pyneural.optim.lbfgs import *
from pyneural.optim.newton import *
from pyneural.optim.optimizer import *
from pyneural.optim.plateau import *
