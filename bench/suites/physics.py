"""The physics example, run as the same script on both libraries. A step is an iteration of L-BFGS."""

import copy
import importlib
from dataclasses import replace
from typing import Any

from bench.case import Work
from bench.versus_torch import custom

ITERATIONS = 200


def physics(m: Any) -> Work:
    script = importlib.import_module("examples.physics")
    vars(script).update(pn=m, nn=m.nn, optim=m.optim)
    m.manual_seed(0)
    model = script.network()
    return lambda: script.train(copy.deepcopy(model), ITERATIONS)


CASES = [replace(custom("physics", physics), steps=ITERATIONS)]
