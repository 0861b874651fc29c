import functools
import gzip
import hashlib
import http.server
import struct
import threading
import tracemalloc

import numpy as np
import pooch
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from real_data import FASHION_MNIST, needs_fashion_mnist

from pyneural import datasets

CODES = {"uint8": 8, "int8": 9, "int16": 11, "int32": 12, "float32": 13, "float64": 14}


def header(shape, code=8):
    return struct.pack(f">HBB{len(shape)}I", 0, code, len(shape), *shape)


def idx(array):
    return header(array.shape, CODES[array.dtype.name]) + array.astype(array.dtype.newbyteorder(">")).tobytes()


def write_dataset(folder, seed=0, spell=lambda name: f"{name}.gz", pack=gzip.compress):
    rng = np.random.default_rng(seed)
    arrays = [rng.integers(0, 256, shape, np.uint8) for shape in [(5, 28, 28), 5, (3, 28, 28), 3]]
    folder.mkdir(parents=True, exist_ok=True)
    for name, array in zip(datasets._FILES, arrays, strict=True):
        (folder / spell(name)).write_bytes(pack(idx(array)))
    return arrays


def assert_holds(loaded, arrays):
    for (x, y), images, labels in zip(loaded, arrays[::2], arrays[1::2], strict=True):
        np.testing.assert_array_equal(x, images[:, None].astype(np.float32) / 255, strict=True)
        np.testing.assert_array_equal(y, labels.astype(np.int64), strict=True)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("shape", [(), (0, 3), (7,), (2, 3, 4)])
@pytest.mark.parametrize("dtype", CODES)
def test_reads_each_dtype_whatever_the_file_is_called(tmp_path, dtype, shape, pack):
    array = np.asarray(np.random.default_rng(0).uniform(0, 120, shape)).astype(dtype)
    (tmp_path / "data.gz").write_bytes(pack(idx(array)))
    read = datasets.read_idx(tmp_path / "data.gz")
    np.testing.assert_array_equal(read, array, strict=True)
    assert read.flags.writeable


DAMAGED = {
    "empty": (b"", "not an IDX file"),
    "a web page": (b"<html>404</html>", "not an IDX file"),
    "unknown dtype": (header([1], code=10) + b"x", "not an IDX file"),
    "short header": (header([2, 2])[:-1], "inside its header"),
    "many dimensions": (header([1] * 33) + b"x", "limit is 32"),
    "one byte short": (header([2, 2]) + b"abc", r"shape \(2, 2\).*fewer"),
    "one byte long": (header([2, 2]) + b"abcde", "more"),
    "huge claim": (header([2**32 - 1] * 3) + b"abc", "fewer"),
    "empty but too large to describe": (header([0] + [2**32 - 1] * 4), "cannot read"),
}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_file_is_named_with_the_cause(tmp_path, name, pack):
    content, cause = DAMAGED[name]
    (tmp_path / "damaged").write_bytes(pack(content))
    with pytest.raises(ValueError, match=cause) as caught:
        datasets.read_idx(tmp_path / "damaged")
    assert str(tmp_path / "damaged") in str(caught.value)


@pytest.mark.parametrize(
    ("shape", "content", "cause"),
    [
        ([10], lambda: bytes(32 << 20), "more"),
        ([1 << 30], lambda: np.random.default_rng(0).bytes(3 << 19), "fewer"),
        ([3, 1 << 30], lambda: np.random.default_rng(0).bytes(4 << 20), "unzip it first"),
    ],
)
def test_a_false_claim_in_a_gzipped_file_takes_little_memory(tmp_path, shape, content, cause):
    (tmp_path / "file").write_bytes(gzip.compress(header(shape) + content(), 1))
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=cause):
            datasets.read_idx(tmp_path / "file")
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    edits=st.dictionaries(st.integers(0, 39), st.integers(0, 255), max_size=3),
    length=st.none() | st.integers(0, 60),
    zipped=st.sampled_from(["never", "before", "after"]),
)
def test_a_fuzzed_file_gives_what_it_holds_or_a_value_error(tmp_path_factory, edits, length, zipped):
    original = idx(np.arange(24, dtype=np.uint8).reshape(2, 3, 4))
    content = bytearray(gzip.compress(original, mtime=0) if zipped == "before" else original)
    for position, byte in edits.items():
        content[position] = byte
    path = tmp_path_factory.getbasetemp() / "fuzzed.idx"
    path.write_bytes(gzip.compress(content[:length]) if zipped == "after" else content[:length])
    try:
        array = datasets.read_idx(path)
    except ValueError as error:
        assert str(path) in str(error)
    else:
        assert idx(array) == (original if zipped == "before" else content[:length])


@pytest.mark.parametrize(
    ("spell", "pack"),
    [(str, bytes), (lambda name: f"{name}.gz", gzip.compress), (lambda name: name.replace("-idx", ".idx"), bytes)],
)
def test_reads_a_folder(tmp_path, spell, pack):
    arrays = write_dataset(tmp_path, spell=spell, pack=pack)
    assert_holds(datasets.mnist(str(tmp_path)), arrays)


def test_a_folder_with_a_missing_or_wrong_file(tmp_path):
    arrays = write_dataset(tmp_path)
    (tmp_path / "t10k-labels-idx1-ubyte.gz").unlink()
    with pytest.raises(FileNotFoundError, match="t10k-labels"):
        datasets.mnist(tmp_path)
    (tmp_path / "t10k-labels-idx1-ubyte").write_bytes(idx(arrays[1]))
    with pytest.raises(ValueError, match=r"shape \(5,\).*each of the 3 images"):
        datasets.mnist(tmp_path)
    (tmp_path / "train-images-idx3-ubyte").write_bytes(idx(arrays[1]))
    with pytest.raises(ValueError, match="not uint8 images"):
        datasets.mnist(tmp_path)


@needs_fashion_mnist
def test_reads_all_of_fashion_mnist():
    (x, y), (x_test, y_test) = datasets.fashion_mnist(FASHION_MNIST)
    assert (x.shape, x_test.shape) == ((60_000, 1, 28, 28), (10_000, 1, 28, 28))
    assert (x.min(), x.max(), x.mean()) == (0, 1, pytest.approx(0.2860, abs=1e-3))
    assert list(np.bincount(y)) == [6000] * 10
    assert list(y_test[:5]) == [9, 2, 1, 1, 6]


class Mirrors:
    """A local server in place of the real ones, with a folder for each mirror."""

    def __init__(self, folder, address, requests, monkeypatch):
        self.folder, self.address, self.requests, self.monkeypatch = folder, address, requests, monkeypatch

    def serve(self, source, *mirrors, seed=0):
        """Points the source at these mirrors, and puts its files on the last."""
        folder = self.folder / mirrors[-1]
        arrays = write_dataset(folder, seed)
        sums = [hashlib.md5((folder / f"{name}.gz").read_bytes()).hexdigest() for name in datasets._FILES]
        local = getattr(datasets, source)._replace(mirrors=[f"{self.address}/{name}/" for name in mirrors], md5=sums)
        self.monkeypatch.setattr(datasets, source, local)
        return arrays


@pytest.fixture
def mirrors(tmp_path, monkeypatch):
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache" / name)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield Mirrors(tmp_path, f"http://127.0.0.1:{server.server_port}", requests, monkeypatch)
        server.shutdown()


def test_each_dataset_is_downloaded_once_into_its_own_cache(mirrors):
    digits, clothes = mirrors.serve("_MNIST", "digits"), mirrors.serve("_FASHION_MNIST", "clothes", seed=1)
    for _ in range(2):
        assert_holds(datasets.mnist(), digits)
        assert_holds(datasets.fashion_mnist(), clothes)
    assert len(mirrors.requests) == 8


def test_a_missing_or_altered_mirror_is_passed_over(mirrors):
    write_dataset(mirrors.folder / "altered", seed=1)
    arrays = mirrors.serve("_MNIST", "missing", "altered", "good")
    assert_holds(datasets.mnist(), arrays)


def test_a_damaged_cache_is_downloaded_again(mirrors):
    arrays = mirrors.serve("_MNIST", "good")
    datasets.mnist()
    next(mirrors.folder.glob("cache/**/train-images*")).write_bytes(b"cut short")
    assert_holds(datasets.mnist(), arrays)


def test_a_failed_download_names_the_mirrors_and_the_way_out(mirrors):
    mirrors.serve("_MNIST", "missing", "altered")
    write_dataset(mirrors.folder / "altered", seed=1)
    with pytest.raises(OSError, match=r"(?s)`root`.*missing.*404.*altered.*MD5"):
        datasets.mnist()
    assert not list(mirrors.folder.glob("cache/**/*.gz"))
