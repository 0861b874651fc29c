import json
import os
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from forged_files import forge, json_values, mutated, take_apart
from hypothesis import given, settings
from hypothesis import strategies as st

import pyneural as pn
from pyneural.io import container

STATE = {
    "model": {"0.weight": np.arange(6, dtype=np.float32).reshape(2, 3), "count": np.array(7)},
    "optimizer": {"state": {0: {"step": 3}, 1: {}}, "groups": [{"betas": (0.9, 0.999), "on": True, "name": None}]},
    "numbers": [2**100, -0.0, 0.1 + 0.2, float("inf"), float("nan")],
    "text": ['"quoted"\n\\', "żółć 🙂", "\ud800", ""],
    "like our tags": {"array": "model.count", "dict": [], "tuple": [1]},
    "model.count": np.array([True, False]),
    "__metadata__": np.zeros((0, 2), np.uint8),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.safetensors"


def test_state_comes_back_with_its_types_and_order(path):
    pn.save_state(STATE, path)
    assert repr(pn.load_state(str(path))) == repr(STATE)


def test_tensors_come_back_as_arrays_and_numpy_numbers_as_pythons(path):
    weight = pn.tensor([[1.0, 2.0], [3.0, 4.0]], requires_grad=True)
    pn.save_state({"ours": weight.T, "theirs": torch.ones(2), np.int64(3): np.float32(0.5)}, path)
    expected = {"ours": np.float32([[1, 3], [2, 4]]), "theirs": np.ones(2, np.float32), 3: 0.5}
    assert repr(pn.load_state(path)) == repr(expected)


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", ">u2", "i2", "u4", ">i4", "u8", "i8", "f2", ">f4", "f4", "f8"])
def test_arrays_of_any_layout(path, dtype):
    base = (np.arange(24).reshape(2, 3, 4) % 5).astype(dtype)
    views = [base, base.T, base[:, ::-1, ::2], np.broadcast_to(base[0, 0], (3, 4)), base[:0], base[1, 0, 0, ...]]
    pn.save_state({"views": views}, path)
    for loaded, view in zip(pn.load_state(path)["views"], views, strict=True):
        np.testing.assert_array_equal(loaded, view.astype(view.dtype.newbyteorder("=")), strict=True)
        assert loaded.flags.writeable


def test_pytorch_reads_a_flat_mapping_under_its_keys(path):
    pn.save_state(STATE["model"], path)
    assert safetensors.torch.load_file(path)["0.weight"].tolist() == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_pytorchs_half_precision_is_read_exactly(path, dtype):
    values = torch.tensor([[1.5, -0.1, 6e4], [1e-7, float("inf"), float("nan")]]).to(dtype)
    safetensors.torch.save_file({"w": values, "scalar": values[0, 0].clone(), "n": torch.tensor(3)}, path)
    loaded = pn.load_state(path)
    np.testing.assert_array_equal(loaded["w"], values.float().numpy())
    assert (loaded["scalar"], loaded["n"], loaded["n"].dtype) == (1.5, 3, np.int64)


def nested(depth):
    return {"x": nested(depth - 1)} if depth else 0


def cycle():
    items = []
    items.append(items)
    return {"items": items}


@pytest.mark.parametrize(
    ("state", "error", "cause"),
    [
        (lambda: [1], TypeError, "must be a mapping"),
        (lambda: {"a": [{"lr": print}]}, TypeError, r"a\.0\.lr is a builtin"),
        (lambda: {"a": {(1, 2): 0}}, TypeError, r"a has \(1, 2\)"),
        (lambda: {"classes": np.array(["cat"])}, TypeError, "classes has the dtype <U3"),
        (lambda: {"z": np.complex64(1)}, TypeError, "z is a complex"),
        (lambda: nested(container.MAX_DEPTH + 1), ValueError, "nested more than 64"),
        (lambda: {"m": np.ma.masked_equal([1, 2], 2)}, TypeError, "m has masked values"),
        (cycle, ValueError, "nested more than 64"),
        (lambda: {"text": "x" * container.MAX_HEADER_BYTES}, ValueError, "the limit is"),
    ],
)
def test_what_cannot_be_saved_leaves_the_earlier_file(path, state, error, cause):
    pn.save_state(nested(container.MAX_DEPTH), path)
    with pytest.raises(error, match=f"save_state: {path}: .*{cause}"):
        pn.save_state(state(), path)
    assert pn.load_state(path) == nested(container.MAX_DEPTH)
    assert os.listdir(path.parent) == [path.name]


def test_saving_keeps_links_and_permissions(path):
    plain, link = path.with_name("plain"), path.with_name("link")
    plain.touch()
    pn.save_state({"n": 1}, path)
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o640)
    link.symlink_to(path)
    pn.save_state({"n": 2}, link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777, pn.load_state(path)) == (True, 0o640, {"n": 2})


def test_a_path_that_is_no_file(tmp_path):
    for wrong in (tmp_path, tmp_path / "missing" / "file"):
        with pytest.raises(OSError, match=str(wrong)):
            pn.save_state({}, wrong)
        with pytest.raises(OSError, match=str(wrong)):
            pn.load_state(wrong)


def test_a_file_cut_at_any_length_is_refused(path):
    pn.save_state({"w": np.ones(4)}, path)
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=f"load_state: {path}: it is cut short"):
            pn.load_state(path)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: torch.save({"w": torch.ones(2)}, path), "safetensors.torch.save_file"),
        (lambda path: path.write_text("<html>Not found</html>"), "not a safetensors file"),
        (lambda path: path.write_bytes((1 << 40).to_bytes(8, "little") + b"{}"), "the limit is"),
        (lambda path: safetensors.numpy.save_file({}, path, {"pyneural.version": "2"}), "version 2.*upgrade"),
        (lambda path: safetensors.numpy.save_file({}, path, {"pyneural.state": "[" * 10**6}), "nested more than"),
        (lambda path: forge(path, {}, "state", {"dict": [["w", {"array": "w"}]]}), "damaged at.*'w'"),
        (lambda path: safetensors.torch.save_file({"w": torch.ones(2).to(torch.float8_e5m2)}, path), "F8_E5M2"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(path, write, cause):
    write(path)
    with pytest.raises(ValueError, match=f"load_state: {path}: .*{cause}"):
        pn.load_state(path)


def assert_loads_or_names_the_file(path):
    try:
        assert isinstance(pn.load_state(path), dict)
    except ValueError as error:
        assert str(path) in str(error)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    path = tmp_path_factory.mktemp("fuzz") / "original"
    pn.save_state(STATE, path)
    return path


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.data())
def test_fuzzed_descriptions(original, data):
    arrays, description = take_apart(original, "state")
    forge(original.with_name("fuzzed"), arrays, "state", data.draw(mutated(description, json_values)))
    assert_loads_or_names_the_file(original.with_name("fuzzed"))


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.data())
def test_fuzzed_headers(original, data):
    content = original.read_bytes()
    end = 8 + int.from_bytes(content[:8], "little")
    header = dict(sorted(json.loads(content[8:end]).items()))
    values = st.sampled_from(["BF16", "F4", "C64", [0, 2**62, 2**62], [1] * 70]) | json_values
    text = json.dumps(data.draw(mutated(header, values))).encode()
    original.with_name("fuzzed").write_bytes(len(text).to_bytes(8, "little") + text + content[end:])
    assert_loads_or_names_the_file(original.with_name("fuzzed"))


def test_a_full_disk_leaves_the_earlier_file(path):
    pn.save_state({"n": 1}, path)
    script = f"""
import resource, numpy, pyneural
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
pyneural.save_state({{"w": numpy.ones(10_000)}}, {str(path)!r})
"""
    assert (
        f"OSError: cannot write {path}"
        in subprocess.run([sys.executable, "-c", script], capture_output=True).stderr.decode()
    )
    assert (pn.load_state(path), os.listdir(path.parent)) == ({"n": 1}, [path.name])


def test_a_file_may_be_loaded_while_it_is_saved_again(path):
    def save(step):
        pn.save_state({"step": step, "name": "x" * step, "w": np.full(1000 + step, step)}, path)

    save(0)
    with ThreadPoolExecutor(2) as savers:
        saves = [savers.submit(save, step) for step in range(50)]
        for each in saves:
            state = pn.load_state(path)
            assert state["w"].tolist() == [state["step"]] * (1000 + state["step"])
            each.result()


SAVER = """
import itertools, os, sys, numpy, safetensors.numpy, pyneural
for _ in sys.stdin:
    if os.fork() == 0:
        for step in itertools.count(pyneural.load_state(sys.argv[1])["step"] + 1):
            pyneural.save_state({"step": step, "w": numpy.full(50_000, step)}, sys.argv[1])
            os.write(1, b"%d %d\\n" % (os.getpid(), step))
    os.wait()
    os.write(1, b"ended\\n")
"""


@pytest.mark.parametrize("kills", [10, pytest.param(200, marks=pytest.mark.slow)])
def test_a_process_killed_while_it_saves_loses_nothing(path, kills):
    pn.save_state({"step": 0}, path)
    rng, pipes = random.Random(0), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([sys.executable, "-c", SAVER, path], **pipes) as savers:
        for _ in range(kills):
            savers.stdin.write(b"\n")
            saver, saved = map(int, savers.stdout.readline().split())
            time.sleep(rng.uniform(0, 0.01))
            os.kill(saver, signal.SIGKILL)
            for line in iter(savers.stdout.readline, b"ended\n"):
                saved = int(line.split()[1])
            state = pn.load_state(path)
            assert state["step"] in (saved, saved + 1)
            np.testing.assert_array_equal(state["w"], np.full(50_000, state["step"]), strict=True)
