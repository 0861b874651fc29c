"""Runs a script in a Python process of its own."""

import os
import subprocess
import sys
import textwrap

PRELUDE = """
import os, sys, threading
import numpy as np
import pyneural as pn
from pyneural import nn

def train(rows=256):
    model = nn.Sequential(nn.Linear(200, 200), nn.ReLU(), nn.Linear(200, 3))
    x = np.random.default_rng(0).normal(size=(rows, 200))
    losses = pn.fit(model, x, x[:, :3].argmax(1), loss=nn.CrossEntropyLoss(), batch_size=128, epochs=3)["loss"]
    assert losses[-1] < losses[0]

def megabytes(kind="VmRSS"):
    return int(open("/proc/self/status").read().split(kind + ":")[1].split()[0]) / 1024
"""


def run(script, before="", timeout=100, **variables):
    """The words that it prints. It can import what the tests can, and has `variables` in its environment."""
    code = textwrap.dedent(before) + PRELUDE + textwrap.dedent(script)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OMP_")}
    environment |= {"PYTHONPATH": os.pathsep.join(sys.path), **variables}
    result = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, timeout=timeout
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.split()
