"""Ctrl-C and memory, each in a process of its own."""

import subprocess
import sys

import pytest

START = """
import resource, signal, sys, numpy as np, pyneural as pn
from pyneural import nn
"""


def run(script, *arguments):
    result = subprocess.run(
        [sys.executable, "-c", START + script, *map(str, arguments)], capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    "call", ["pn.fit(model, x, x[:, 0], loss=nn.MSELoss(), shuffle=False)", "pn.predict(model, x)"]
)
def test_ctrl_c_ends_a_call_that_would_take_hours(call):
    run(f"""
x = np.broadcast_to(np.ones(2000, np.float32), (10**8, 2000))
model = nn.Sequential(nn.Linear(2000, 1000), nn.Dropout(), nn.Linear(1000, 1))
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.3)
try:
    {call}
except KeyboardInterrupt:
    assert model.training and model(x[:2]).requires_grad and np.isfinite(pn.predict(model, x[:2])).all()
else:
    sys.exit("it was not interrupted")
""")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_million_rows_take_little_memory():
    run("""
def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) << 10

x, y = np.ones((10**6, 4), np.float32), np.ones(10**6, np.uint8)
model, before = nn.Sequential(nn.Linear(4, 256), nn.ReLU(), nn.Linear(256, 2)), peak()
pn.fit(model, x, y, loss=nn.CrossEntropyLoss(), batch_size=500, validation=(x, y), metrics=["accuracy"])
assert pn.predict(model, x).shape == (10**6, 2)
assert peak() - before < 10**6 * 256 * 4 / 4, peak() - before
""")


@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_DATA leaves mapped files out only on Linux")
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_memory_map_several_times_larger_than_the_memory_cap(dtype, tmp_path):
    run(
        """
shape = (2**29 // 1024 // np.dtype(sys.argv[2]).itemsize, 1024)
np.memmap(sys.argv[1], sys.argv[2], "w+", shape=shape).flush()
x, y, model = np.memmap(sys.argv[1], sys.argv[2], "r", shape=shape), np.ones(shape[0]), nn.Linear(1024, 1)
pn.set_num_threads(1)
used = int(open("/proc/self/status").read().split("VmData:")[1].split()[0]) << 10
resource.setrlimit(resource.RLIMIT_DATA, (used + 2**27, used + 2**27))
assert pn.fit(model, x, y, loss=nn.MSELoss(), batch_size=64, validation=0.1)["val_loss"][0] < 0.1
assert len(pn.predict(model, x)) == len(x)
""",
        tmp_path / "x",
        dtype,
    )
