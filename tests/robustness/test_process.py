"""Living in a process: forks, threads, other libraries, limits, and long runs."""

import os
import subprocess
import sys
import textwrap

import pytest

from pyneural import _core

needs_threads = pytest.mark.skipif(not _core.has_openmp or len(os.sched_getaffinity(0)) < 2, reason="needs two cores")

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

def megabytes():
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20
"""


def run(script, before="", timeout=100, **variables):
    code = textwrap.dedent(before) + PRELUDE + textwrap.dedent(script)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OMP_")} | variables
    result = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, timeout=timeout
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def test_forking_while_another_thread_trains():
    assert run("""
        train()
        done = threading.Event()
        def keep_training():
            while not done.is_set():
                train()
        threads = [threading.Thread(target=keep_training) for _ in range(2)]
        for thread in threads:
            thread.start()
        codes = set()
        for _ in range(20):
            if not (child := os.fork()):
                train()
                os._exit(0)
            codes.add(os.waitpid(child, 0)[1])
        done.set()
        print(*codes)
    """) == ["0"]


def test_forked_children_draw_their_own_numbers_unless_seeded():
    script = """
        def draws():
            for _ in range(2):
                if not (child := os.fork()):
                    print(pn.rand(1, dtype="float64").item(), flush=True)
                    os._exit(0)
                os.waitpid(child, 0)
        draws()
        pn.manual_seed(1)
        draws()
    """
    first, second, third, fourth = run(script)
    assert first != second
    assert third == fourth


def test_leaving_while_a_daemon_thread_trains():
    assert run("""
        def forever():
            while True:
                train()
        for _ in range(3):
            threading.Thread(target=forever, daemon=True).start()
        train()
        print("left")
    """) == ["left"]


def test_threads_train_their_own_models_to_the_same_bits():
    assert run("""
        import copy
        from concurrent.futures import ThreadPoolExecutor
        model = nn.Sequential(nn.Linear(200, 200), nn.ReLU(), nn.Linear(200, 3))
        x = np.random.default_rng(0).normal(size=(512, 200))
        def trained(own):
            pn.fit(own, x, x[:, :3], loss=nn.MSELoss(), batch_size=128, epochs=3, shuffle=False)
            return own[0].weight.numpy().tobytes()
        print(len(set(ThreadPoolExecutor(6).map(trained, [copy.deepcopy(model) for _ in range(12)]))))
    """) == ["1"]


def test_threads_add_to_one_gradient():
    assert run("""
        from concurrent.futures import ThreadPoolExecutor
        weight = pn.zeros(20_000, requires_grad=True)
        list(ThreadPoolExecutor(4).map(lambda _: (weight * 1).sum().backward(), range(2000)))
        print(weight.grad.min().item(), weight.grad.max().item())
    """) == ["2000.0", "2000.0"]


@needs_threads
@pytest.mark.parametrize("is_first", [True, False])
def test_beside_pytorch_and_threadpoolctl(is_first):
    imports = "import torch, sklearn.neural_network, threadpoolctl\n"
    script = imports + textwrap.dedent("""
        theirs = torch.get_num_threads()
        for count in (1, 5, 2):
            pn.set_num_threads(count)
            train()
            torch.ones(300, 300) @ torch.ones(300, 300)
            assert torch.get_num_threads() == theirs
        with threadpoolctl.threadpool_limits(1):
            print(pn.get_num_threads())
        print(pn.get_num_threads())
    """)
    assert run(script, before="" if is_first else imports) == ["1", "2"]


@needs_threads
def test_the_default_thread_count_follows_limits():
    script = "train(); print(pn.get_num_threads())"
    assert run(script, before="import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])") == ["1"]
    assert run(script, OMP_NUM_THREADS="1") == ["1"]
    assert run("pn.set_num_threads(4); " + script, OMP_THREAD_LIMIT="1") == ["4"]  # and no worker ever comes


def test_memory_levels_off_when_every_batch_has_another_size():
    early, late = map(
        float,
        run("""
        model = nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.LayerNorm(32), nn.Linear(32, 1))
        optimizer, x = pn.optim.Adam(model.parameters()), np.ones((10_000, 16), np.float32)
        for step, rows in enumerate(np.random.default_rng(0).permutation(10_000) // 10 + 1, 1):
            optimizer.zero_grad()
            model(x[:rows]).square().mean().backward()
            optimizer.step()
            if step in (2000, 10_000):
                print(megabytes())
    """),
    )
    assert late < early + 2


@pytest.mark.slow
def test_memory_stays_flat_over_a_million_steps():
    early, late = map(
        float,
        run(
            """
        model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Dropout(0.1), nn.Linear(8, 1))
        optimizer, x, loss = pn.optim.Adam(model.parameters()), np.ones((50_000, 4), np.float32), nn.MSELoss()
        for lap in range(10):
            pn.fit(model, x, x[:, 0], loss=loss, optimizer=optimizer, batch_size=1)
            for _ in range(50_000):
                optimizer.zero_grad()
                loss(model(x[:2]), x[:2, 0]).backward()
                optimizer.step()
            if lap in (1, 9):
                print(megabytes())
    """,
            timeout=600,
        ),
    )
    assert late < early + 1


@pytest.mark.huge
def test_more_than_two_billion_elements():
    assert run(
        """
        rows = 2**21 + 1
        x = pn.zeros(rows, 1024)
        x[-1, -1] = 3
        x += 1
        print(x.argmax() == x.numel() - 1, x.max().item(), x.sum(1)[-1].item(), x[np.array([rows - 1])][0, -1].item())
        layer = nn.Linear(1024, 2, bias=False)
        nn.init.ones_(layer.weight)
        y = layer(x)
        y[-1].sum().backward()
        print(y[-1, 0].item(), layer.weight.grad[0, -1].item(), x.relu().T[-1, -1].item())
    """,
        timeout=1000,
    ) == ["True", "4.0", "1027.0", "4.0", "1027.0", "4.0", "4.0"]
