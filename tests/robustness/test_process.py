"""Living in a process: forks, threads, other libraries, limits, and long runs."""

import os
import textwrap

import pytest
from processes import run

from bench.suites.scaling import GROWTHS
from pyneural import _core

needs_threads = pytest.mark.skipif(not _core.has_openmp or len(os.sched_getaffinity(0)) < 2, reason="needs two cores")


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


def test_every_layer_and_estimator_works_after_a_fork():
    assert run("""
        import multiprocessing, warnings
        from pyneural.sklearn import MLPRegressor
        from sample_layers import ROWS, SAMPLES
        warnings.simplefilter("ignore")
        def results(_):
            train()
            pn.manual_seed(0)
            estimator = MLPRegressor(max_iter=3, random_state=0).fit(ROWS, ROWS[:, 0])
            return repr([estimator.coefs_, *(build()(*inputs) for build, inputs in SAMPLES.values())])
        own = results(0)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(results, range(2)) == [own, own])
    """) == ["True"]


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


def test_threads_differentiate_one_graph():
    assert run("""
        from concurrent.futures import ThreadPoolExecutor
        model, x = nn.Sequential(nn.Linear(200, 200), nn.Tanh(), nn.Linear(200, 200)), pn.randn(200, 200)
        def gradient(total, is_kept):
            try:
                return pn.grad(total, model[0].weight, retain_graph=is_kept)[0].numpy().tobytes()
            except RuntimeError as error:
                assert "retain_graph" in str(error)
        pool, total = ThreadPoolExecutor(4), model(x).sum()
        found = set(pool.map(gradient, [total] * 100, [True] * 100))
        print(len(found))
        for _ in range(50):
            found.update(pool.map(gradient, [model(x).sum()] * 4, [False] * 4))
        print(len(found - {None}))
    """) == ["1", "1"]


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


def test_memory_levels_off_when_every_batch_has_another_length():
    early, late = run("""
        convolution = nn.Sequential(nn.Conv1d(8, 8, 3, padding=1), nn.BatchNorm1d(8), nn.AvgPool1d(3, 1, 1))
        lstm, encoder = nn.LSTM(8, 8, batch_first=True), nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)
        x = np.ones((4, 8, 100), np.float32)
        for step, (rows, length) in enumerate(np.random.default_rng(0).integers([1, 2], [5, 101], (5000, 2)), 1):
            encoder(lstm(convolution(x[:rows, :, :length]).transpose(1, 2))[0]).sum().backward()
            if step in (1000, 5000):
                print(megabytes())
    """)
    assert float(late) < float(early) + 2


@pytest.mark.slow
@pytest.mark.parametrize("name", GROWTHS)
def test_memory_grows_in_step_with_rows_width_and_length(name):
    script = f"""
        from dataclasses import replace
        from bench.peers.with_pyneural import trainer
        from bench.suites.scaling import GROWTHS
        before = megabytes()
        for times in (1, 10):
            trainer(replace(GROWTHS[{name!r}](times), steps=2), own_loop=False)()
            print(megabytes("VmHWM") - before)
    """
    small, large = map(float, run(script))
    assert small < large < 13 * small


def test_what_exceeds_memory_is_refused_before_it_takes_any():
    script = """
        import resource
        F, x = pn.functional, pn.ones(1, 4096, 2)
        resource.setrlimit(resource.RLIMIT_DATA, (2**32, 2**32))
        rows = np.broadcast_to(np.ones(2), (2**40, 2))
        for call in [
            lambda: x.repeat(2**30, 1, 1),
            lambda: pn.ones(2**20, 1) @ pn.ones(1, 2**20),
            lambda: x[0, np.zeros((2**18, 1), int), np.zeros(2**18, int)],
            lambda: F.pad(x, (0, 2**30), mode="replicate"),
            lambda: F.interpolate(x, 2**25),
            lambda: F.interpolate(x[:, :1], 2**29),
            lambda: F.adaptive_avg_pool1d(x, 2**25),
            lambda: F.conv1d(x, x[..., :1], padding=2**30),
            lambda: F.conv_transpose2d(x[None], x[None], stride=2**20),
            lambda: nn.Embedding(2**20, 2**20),
            lambda: nn.LSTM(2, 2**20, batch_first=True),
            lambda: pn.predict(nn.Linear(2, 2), rows),
            lambda: pn.fit(nn.Linear(2, 2), rows, rows, loss=nn.MSELoss()),
        ]:
            try:
                call()
                sys.exit(f"line {call.__code__.co_firstlineno} passed")
            except (MemoryError, ValueError):
                assert megabytes("VmHWM") < 300, call.__code__.co_firstlineno
        train()
        print("usable")
    """
    assert run(script) == ["usable"]


def test_ctrl_c_ends_every_kind_of_long_call():
    script = """
        import signal, warnings
        from pyneural.sklearn import MLPRegressor
        warnings.simplefilter("error")
        rows = np.broadcast_to(np.ones(1000, np.float32), (10**8, 1000))
        x, loss = np.random.default_rng(0).normal(size=(500, 1000)), nn.MSELoss()
        model = nn.Sequential(nn.Linear(1000, 500), nn.BatchNorm1d(500), nn.Tanh(), nn.Linear(500, 1))
        smooth = nn.Sequential(nn.Linear(1000, 50), nn.Tanh(), nn.Linear(50, 1))
        forever = {"loss": loss, "epochs": 10**9}
        signal.signal(signal.SIGVTALRM, signal.default_int_handler)
        for call in [
            lambda: pn.evaluate(model, rows, rows[:, 0], loss=loss),
            lambda: pn.fit(model, x, x[:, 0], loss=loss, validation=(rows, rows[:, 0])),
            lambda: pn.fit(model, x, x[:, 0], loss=lambda output, y: loss(output, y), epochs=10**9),
            lambda: pn.fit(model, x, x[:, 0], optimizer=pn.optim.LBFGS(model.parameters()), **forever),
            lambda: pn.fit(smooth, x, x[:, 0], optimizer=pn.optim.Newton(smooth.parameters()), **forever),
            lambda: MLPRegressor(max_iter=10**9, n_iter_no_change=10**9).fit(x, x[:, 0]),
        ]:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.2)
            try:
                call()
            except (KeyboardInterrupt, UserWarning):  # an estimator warns and returns, as scikit-learn's do
                print(model.training and model(x).requires_grad and np.isfinite(pn.predict(model, x)).all())
    """
    assert run(script) == ["True"] * 6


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


@pytest.mark.slow
def test_a_run_that_is_killed_200_times_ends_with_the_same_bits(tmp_path):
    script = f"""
        import signal, time
        rng = np.random.default_rng(0)
        x = rng.normal(size=(40, 30))
        def fit(epochs, **options):
            pn.manual_seed(0)
            model = nn.Sequential(nn.Linear(30, 50), nn.BatchNorm1d(50), nn.Dropout(), nn.Linear(50, 1))
            history = pn.fit(model, x, x[:, 0], loss=nn.MSELoss(), epochs=epochs, validation=0.2, **options)
            return dict(history), model[0].weight.tolist()
        saved = dict(checkpoint={str(tmp_path / "run")!r}, resume=True)
        fit(1, **saved)
        for _ in range(200):
            reader, writer = os.pipe()
            if not (child := os.fork()):
                fit(10**9, callbacks=[lambda epoch, _: os.write(writer, b"%d " % epoch)], **saved)
            os.close(writer)
            with open(reader, "rb") as epochs:
                epochs.peek(1)  # the first save is about to start
                time.sleep(rng.uniform(0, 0.005))
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)
                last = int(epochs.read().split()[-1])
            assert len(fit(0, **saved)[0]["loss"]) in (last, last + 1)
        print(fit(last + 2, **saved) == fit(last + 2))
    """
    assert run(script, timeout=300) == ["True"]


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
