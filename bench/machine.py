"""What the times were measured on."""

import ctypes
import importlib.metadata
import platform
import re
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyneural


def describe(only_avx2: bool) -> dict[str, Any]:
    threads, versions = pyneural.get_num_threads(), {}
    for package in ("pyneural", "numpy", "scikit-learn", "torch", "jax", "onnxruntime", "openvino"):
        with suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    cpu = cpu_name() + " (AVX2 only)" * only_avx2
    return {"cpu": cpu, "threads": threads, "peak": fma_peak(threads, only_avx2), "versions": versions}


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return found[1] if found else platform.machine()


def fma_peak(threads: int, only_avx2: bool) -> float:
    """float32 operations a second."""
    target = (
        ["-mavx2", "-mfma"] if only_avx2 else ["-march=native" if platform.machine() == "x86_64" else "-mcpu=native"]
    )
    with tempfile.TemporaryDirectory() as folder:
        library, source = f"{folder}/peak.so", Path(__file__).with_name("peak.cpp")
        subprocess.run(
            ["c++", "-O3", "-ffp-contract=fast", "-shared", "-fPIC", *target, source, "-o", library], check=True
        )
        multiply_add = ctypes.CDLL(library).multiply_add
    multiply_add.restype = ctypes.c_double

    def work(_: int) -> float:
        return multiply_add(ctypes.c_long(8_000_000), ctypes.c_float(0.5), ctypes.byref(ctypes.c_float()))

    def rate(pool: ThreadPoolExecutor) -> float:
        start = time.perf_counter()
        return sum(pool.map(work, range(threads))) / (time.perf_counter() - start)

    with ThreadPoolExecutor(threads) as pool:
        return max(rate(pool) for _ in range(7))
