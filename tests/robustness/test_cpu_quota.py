"""In a container on a host of 64 cores, the default thread count is the CPU quota.

The mock files follow Linux's cgroups(7), proc(5), cgroup-v2.rst and sched-bwc.rst.
"""

import subprocess
import sys
from pathlib import Path

import pytest
from processes import run

from pyneural import _core

pytestmark = pytest.mark.skipif(sys.platform != "linux" or not _core.has_openmp, reason="needs Linux and threads")


def v2(groups, quotas):
    mount = "30 23 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate"
    return groups, mount, {f"sys/fs/cgroup{group}/cpu.max": quota for group, quota in quotas.items()}


def v1(groups, quotas, top="/", folder="/sys/fs/cgroup/cpu,cpuacct"):
    mounts = (
        f"31 25 0:27 {top} /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
        f"32 25 0:28 {top} {folder} ro master:9 - cgroup cgroup rw,cpu,cpuacct\n"
        "33 25 0:29 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw"
    )
    files = {
        f"{folder[1:]}{group}/cpu.cfs_{name}_us": value
        for group, quota in quotas.items()
        for name, value in zip(["quota", "period"], quota.split(), strict=True)
    }
    return groups + "\n0::/", mounts, files


CASES = {
    "v2, in its own namespace": (v2("0::/", {"": "200000 100000"}), 2),
    "v2, no quota": (v2("0::/a", {"/a": "max 100000"}), 64),
    "v2, more than the host has": (v2("0::/", {"": "99000000 100000"}), 64),
    "v2, a fraction is rounded up": (v2("0::/", {"": "125000 50000"}), 3),
    "v2, less than one CPU": (v2("0::/", {"": "1000 100000"}), 1),
    "v2, an ancestor binds": (v2("0::/a/b/c", {"/a": "3000 1000", "/a/b": "max 1000", "/a/b/c": "8000 1000"}), 3),
    "v2, but no sibling or child": (v2("0::/a", {"/a": "5000 1000", "/a/b": "1000 1000", "/ab": "1000 1000"}), 5),
    "v2, colons in the name": (v2("0::/pod.slice:cri:1f", {"/pod.slice:cri:1f": "400000 100000"}), 4),
    "v1, no quota": (v1("4:cpu,cpuacct:/a", {"": "-1 100000", "/a": "-1 100000"}), 64),
    "v1, an ancestor binds": (v1("4:cpu,cpuacct:/a/b", {"/a": "150000 100000", "/a/b": "-1 100000"}), 2),
    "v1, mounted at its own group": (v1("4:cpu,cpuacct:/docker/1f", {"": "200000 100000"}, "/docker/1f"), 2),
    "v1, below the mounted group": (v1("4:cpu,cpuacct:/box/job", {"": "9000 1000", "/job": "3000 1000"}, "/box"), 3),
    "v1, mounted elsewhere": (v1("4:cpuacct,cpu:/a", {"/a": "600000 100000"}, folder="/cgroup/cpu"), 6),
    "v1, another controller's group": (v1("5:cpuset:/b\n4:cpu,cpuacct:/a", {"/a": "7000 1000", "/b": "1 1"}), 7),
    "files that make no sense": (v2("", {"": "200000"}), 64),
    "no control groups": (("", "", {}), 64),
}


@pytest.fixture(scope="module")
def other_root(tmp_path_factory):
    library, source = tmp_path_factory.mktemp("preload") / "other_root.so", Path(__file__).with_name("other_root.cpp")
    subprocess.run(["c++", "-shared", "-fPIC", source, "-o", library, "-ldl"], check=True)
    return str(library)


@pytest.mark.parametrize("case", CASES)
def test_the_default_thread_count_is_the_quota(case, other_root, tmp_path):
    (groups, mounts, files), expected = CASES[case]
    for name, text in {"proc/self/cgroup": groups, "proc/self/mountinfo": mounts, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    script = "print(pn.get_num_threads()); pn.set_num_threads(9); print(pn.get_num_threads())"
    host = {"OMP_NUM_THREADS": "64", "OPENBLAS_NUM_THREADS": "1"}
    assert run(script, LD_PRELOAD=other_root, OTHER_ROOT=str(tmp_path), **host) == [str(expected), "9"]
