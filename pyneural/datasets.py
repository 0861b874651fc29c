"""MNIST, Fashion-MNIST, and the IDX files that they come in."""

import gzip
import math
import os
import struct
import sys
import zlib
from io import BufferedIOBase
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

__all__ = ["fashion_mnist", "mnist", "read_idx"]

Split = tuple[NDArray[np.float32], NDArray[np.int64]]


class _Source(NamedTuple):
    name: str
    mirrors: tuple[str, ...]
    md5: tuple[str, ...]  # of each of _FILES, gzipped


_FILES = ("train-images-idx3-ubyte", "train-labels-idx1-ubyte", "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte")
_MNIST = _Source(
    "mnist",
    ("https://ossci-datasets.s3.amazonaws.com/mnist/", "https://storage.googleapis.com/cvdf-datasets/mnist/"),
    (
        "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "d53e105ee54ea40749a09fcbcd1e9432",
        "9fb629c4189551a2d022fa330f9573f3",
        "ec29112dd5afa0611ce80d1b7f02629c",
    ),
)
_FASHION_MNIST = _Source(
    "fashion_mnist",
    ("https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",),
    (
        "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "25c81989df183df01b3e8a0aad5dffbe",
        "bef4ecab320f06d8554ea6380940ec79",
        "bb300cfdad3c16e7a12a480ee83cd310",
    ),
)

_IDX_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_MAX_DIMENSIONS = 32
_MAX_UNZIPPED_BYTES = 1 << 31
_BEST_GZIP_RATIO = 1032
_CHUNK_BYTES = 1 << 20


def mnist(root: str | os.PathLike[str] | None = None) -> tuple[Split, Split]:
    """Handwritten digits, as `(x_train, y_train), (x_test, y_test)`.

    Images are float32 `(n, 1, 28, 28)` in 0..1, and labels int64. The files are downloaded once into the user's
    cache, unless `root` names a folder that holds the four IDX files, gzipped or not.
    """
    return _load(_MNIST, root)


def fashion_mnist(root: str | os.PathLike[str] | None = None) -> tuple[Split, Split]:
    """Pictures of ten kinds of clothing, in the same form as `mnist`."""
    return _load(_FASHION_MNIST, root)


def read_idx(path: str | os.PathLike[str]) -> NDArray[Any]:
    """The array in an IDX file, gzipped or not. A damaged file is a `ValueError`."""
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        try:
            if file.peek(2).startswith(b"\x1f\x8b"):
                with gzip.GzipFile(fileobj=file) as unzipped:
                    return _read_array(unzipped, size * _BEST_GZIP_RATIO, _MAX_UNZIPPED_BYTES)
            return _read_array(file, size, size)
        except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"read_idx: cannot read {os.fspath(path)}: {error}") from None


def _read_array(file: BufferedIOBase, most_held: int, most_allowed: int) -> NDArray[Any]:
    magic = file.read(4)
    if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _IDX_DTYPES:
        raise ValueError(f"it starts with {magic!r}, so it is not an IDX file")
    dtype, ndim = np.dtype(_IDX_DTYPES[magic[2]]), magic[3]
    if ndim > _MAX_DIMENSIONS:
        raise ValueError(f"it has {ndim} dimensions, and the limit is {_MAX_DIMENSIONS}")
    sizes = file.read(4 * ndim)
    if len(sizes) < 4 * ndim:
        raise ValueError("it ends inside its header")
    shape = struct.unpack(f">{ndim}I", sizes)
    claimed = math.prod(shape) * dtype.itemsize
    claim = f"its header claims the shape {shape}, which takes {claimed} bytes"
    if claimed > most_held:
        raise ValueError(f"{claim}, but it holds fewer")
    if claimed > most_allowed:
        raise ValueError(f"{claim}, and the limit for a gzipped file is {most_allowed}: unzip it first")

    data = bytearray()  # grows with what the file holds, not with what it claims
    while len(data) <= claimed and (chunk := file.read(_CHUNK_BYTES)):
        data += chunk
    if len(data) != claimed:
        raise ValueError(f"{claim}, but it holds {'more' if len(data) > claimed else 'fewer'}")
    return np.frombuffer(data, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)


def _load(source: _Source, root: str | os.PathLike[str] | None) -> tuple[Split, Split]:
    paths = [_download(source, name) if root is None else _find(Path(root).expanduser(), name) for name in _FILES]
    return _read_split(*paths[:2]), _read_split(*paths[2:])


def _read_split(images_path: Path, labels_path: Path) -> Split:
    images, labels = read_idx(images_path), read_idx(labels_path)
    if images.ndim != 3 or images.dtype != np.uint8:
        raise ValueError(f"{images_path} holds {images.dtype} of shape {images.shape}, not uint8 images")
    if labels.shape != images.shape[:1] or labels.dtype.kind == "f":
        raise ValueError(
            f"{labels_path} holds {labels.dtype} of shape {labels.shape}, "
            f"not an integer label for each of the {len(images)} images in {images_path}"
        )
    return np.divide(images[:, None], 255, dtype=np.float32), labels.astype(np.int64)


def _find(root: Path, name: str) -> Path:
    for spelling in (name, name.replace("-idx", ".idx")):  # the second is the name inside the original archives
        for path in (root / spelling, root / f"{spelling}.gz"):
            if path.is_file():
                return path
    raise FileNotFoundError(f"{root} holds neither {name} nor {name}.gz; leave out `root` to download the data")


def _download(source: _Source, name: str) -> Path:
    import pooch

    file, md5 = f"{name}.gz", source.md5[_FILES.index(name)]
    cache = pooch.os_cache("pyneural") / source.name
    failures = []
    for mirror in source.mirrors:
        try:
            return Path(pooch.retrieve(mirror + file, f"md5:{md5}", file, cache, progressbar=sys.stderr.isatty()))
        except (OSError, ValueError) as error:  # pooch reports a wrong checksum as a ValueError
            failures.append(f"\n  {mirror}{file}: {error}")
    raise OSError(
        f"{source.name}: cannot download {file}. If you have the four IDX files, pass their folder as `root`."
        + "".join(failures)
    )
