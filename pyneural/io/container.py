"""Named arrays in a safetensors file, with a description in JSON among its metadata."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from io import BufferedReader
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyneural.io.atomic import FilePath, replacing

FORMAT_VERSION = 1
MAX_HEADER_BYTES = 16 << 20
MAX_DEPTH = 64
RESERVED_NAME = "__metadata__"

_VERSION_KEY = "pyneural.version"
_DTYPES = {
    "BOOL": "?",
    **{f"{kind.upper()}{8 * size}": f"<{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)},
    **{f"F{8 * size}": f"<f{size}" for size in (2, 4, 8)},
}

Arrays = dict[str, NDArray[Any]]


class Contents(NamedTuple):
    arrays: Arrays
    metadata: dict[str, str]

    def has(self, kind: str) -> bool:
        return f"pyneural.{kind}" in self.metadata

    def description(self, kind: str) -> Any:
        try:
            return json.loads(self.metadata[f"pyneural.{kind}"])
        except RecursionError:
            raise too_deep() from None
        except ValueError as error:
            raise ValueError(f"its description is damaged: {error}") from None


def too_deep() -> ValueError:
    return ValueError(f"it is nested more than {MAX_DEPTH} levels deep")


def check_can_hold(name: str, dtype: np.dtype[Any]) -> None:
    if not any(dtype.newbyteorder("<") == known for known in _DTYPES.values()):
        raise TypeError(f"{name} has the dtype {dtype}, which a file cannot hold")


@contextmanager
def naming(op: str, path: FilePath) -> Iterator[None]:
    """Puts the op and the file in front of each complaint."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"{op}: the path must be a string or a Path, got a {type(path).__name__}")
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{op}: {os.fspath(path)}: {error}") from None


def write(path: FilePath, arrays: Mapping[str, NDArray[Any]], kind: str, description: Any) -> None:
    import safetensors.numpy

    # safetensors copies an array's memory as it lies, whatever its strides.
    dense = {name: np.asarray(array, array.dtype.newbyteorder("<"), order="C") for name, array in arrays.items()}
    metadata = {
        "format": "pt",  # tells Hugging Face's loaders that the layouts are PyTorch's
        _VERSION_KEY: str(FORMAT_VERSION),
        f"pyneural.{kind}": json.dumps(description, separators=(",", ":")),
    }
    with replacing(path) as draft:
        try:
            safetensors.numpy.save_file(dense, draft, metadata)
        except safetensors.SafetensorError as error:
            raise OSError(f"cannot write {os.fspath(path)}: {error}") from None
        _check_header(draft)  # what could not be loaded must not replace what could


def read(path: FilePath) -> Contents:
    """bfloat16, which NumPy lacks, comes back as float32."""
    import safetensors

    _check_header(path)
    try:
        safetensors.safe_open(os.fspath(path), "numpy")  # checks the header, but is slow to give the arrays
    except safetensors.SafetensorError as error:
        raise ValueError(f"it is cut short or damaged ({error})") from None
    with open(path, "rb") as file:
        entries = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        metadata, start = entries.pop(RESERVED_NAME, None) or {}, file.tell()
        _check_version(metadata.get(_VERSION_KEY, "1"))
        return Contents({name: _read_array(file, start, name, entries[name]) for name in sorted(entries)}, metadata)


def _read_array(file: BufferedReader, start: int, name: str, entry: Mapping[str, Any]) -> NDArray[Any]:
    """Read and not mapped, since a map kills the process if someone shortens the file."""
    dtype = entry["dtype"]
    if dtype not in _DTYPES and dtype != "BF16":
        raise ValueError(f"{name!r} has the dtype {dtype}, which is not supported")
    array = np.empty(entry["shape"], _DTYPES.get(dtype, "<u2"))
    file.seek(start + entry["data_offsets"][0])
    if file.readinto(array.reshape(-1).data) != array.nbytes:
        raise ValueError("it was cut short while it was being read")
    if dtype == "BF16":  # the upper half of a float32
        return np.left_shift(array.reshape(-1), 16, dtype=np.uint32).view(np.float32).reshape(array.shape)
    return array


def _check_header(path: FilePath) -> None:
    with open(os.fspath(path), "rb") as file:
        start = file.read(9)
    if len(start) < 9:
        raise ValueError(f"it is cut short, at {len(start)} bytes")
    if start[8:] != b"{":
        is_pickle = start.startswith((b"PK\x03\x04", b"\x80"))
        advice = "; pickles and torch.save's files can run code, so write it with safetensors.torch.save_file"
        raise ValueError(f"it is not a safetensors file{advice if is_pickle else ''}")
    if (size := int.from_bytes(start[:8], "little")) > MAX_HEADER_BYTES:
        raise ValueError(f"all but its arrays takes {size} bytes, and the limit is {MAX_HEADER_BYTES}")


def _check_version(version: str) -> None:
    if version not in map(str, range(1, FORMAT_VERSION + 1)):
        raise ValueError(
            f"it has format version {version[:20]}, and this release reads up to {FORMAT_VERSION}: upgrade pyneural"
        )
