"""Memory and cores under a container's limits and `ulimit`."""

import os
import subprocess
import sys

import psutil
import pytest
from helpers import ROOT

from recbole_debias import InputError, machine
from recbole_debias.errors import require_memory

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="These limits are Linux's.")
MB = 10**6


def version_2(limit, usage, cache=0):
    stat = f"anon {usage - cache}\nactive_file {cache // 2}\ninactive_file {cache // 2}\n"
    return {"memory.max": limit, "memory.current": usage, "memory.stat": stat}


def version_1(limit, usage, cache=0):
    stat = f"inactive_file 0\ntotal_active_file {cache // 2}\ntotal_inactive_file {cache // 2}\n"
    return {"memory.limit_in_bytes": limit, "memory.usage_in_bytes": usage, "memory.stat": stat}


@pytest.mark.parametrize(
    ("own", "groups", "free"),
    [
        ("0::/", {"": version_2(100 * MB, 70 * MB, cache=20 * MB)}, 50 * MB),
        ("0::/pod/job", {"pod": version_2(90 * MB, 60 * MB), "pod/job": version_2("max", 10 * MB)}, 30 * MB),
        ("0::/pod/job", {"pod": version_2(90 * MB, 20 * MB), "pod/job": version_2(50 * MB, 10 * MB)}, 40 * MB),
        ("5:cpu,cpuacct:/\n4:memory:/docker/1f\n0::/", {"memory": version_1(80 * MB, 40 * MB, 20 * MB)}, 60 * MB),
        ("4:memory:/job", {"memory": version_1(2**63 - 4096, MB), "memory/job": version_1(9 * MB, 10 * MB)}, 0),
    ],
    ids=["container", "limit above", "own limit", "version 1 container", "version 1 over its limit"],
)
def test_free_memory_is_what_the_tightest_control_group_leaves(tmp_path, monkeypatch, own, groups, free):
    (tmp_path / "own").write_text(own + "\n")
    for group, files in groups.items():
        (tmp_path / group).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (tmp_path / group / name).write_text(f"{content}".strip() + "\n")
    monkeypatch.setattr(machine, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "_ALL_GROUPS", tmp_path)
    assert machine.free_memory() == free
    require_memory(free, "This", "")
    with pytest.raises(InputError, match="This needs"):
        require_memory(free + 1, "This", "")


@pytest.mark.parametrize(("name", "used"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_free_memory_is_what_ulimit_leaves(name, used):
    process, resource = psutil.Process(), getattr(psutil, name)
    before = process.rlimit(resource)
    process.rlimit(resource, (getattr(process.memory_info(), used) + 200 * MB, before[1]))
    try:
        free = machine.free_memory()
    finally:
        process.rlimit(resource, before)
    assert free == pytest.approx(200 * MB, rel=0.1)


def test_the_default_thread_count_keeps_to_the_usable_cores():
    """joblib treats its own variable as it does a container's quota, which a test cannot set."""
    code = "from recbole_debias.kernels.runtime import set_threads, threads; set_threads(None); print(threads())"
    counts = {"OMP_NUM_THREADS": "2", "NUMBA_NUM_THREADS": "2", "LOKY_MAX_CPU_COUNT": "1"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=os.environ | counts, cwd=ROOT, text=True)
    assert printed == "1\n"
