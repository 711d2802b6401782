"""A user's program keeps its settings. Only our own processes are tuned."""

import os
import platform
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from helpers import QUICK, ROOT

import recbole_debias
from recbole_debias.adapter import stand_ins
from recbole_debias.guest import keeping_host_state
from recbole_debias.kernels.memory import reusing_memory
from recbole_debias.process import own_environment

only_glibc = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Other allocators are left alone.")


def python(*words, **variables):
    """What Python prints, in an environment without the variables of our own processes."""
    environment = {name: value for name, value in os.environ.items() if name not in own_environment()}
    environment |= {"PYTHONPATH": str(ROOT), **variables}
    done = subprocess.run([sys.executable, *words], env=environment, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_program_keeps_its_environment_allocator_warning_filters_and_libraries(clicks_file):
    python(Path(__file__).with_name("host_program.py"), clicks_file, NUMBA_NUM_THREADS="2", OMP_NUM_THREADS="2")


COMMAND = """
import atexit, os, sys
from recbole_debias.cli import main
atexit.register(lambda: print(os.environ.get("GOMP_SPINCOUNT"), "torch" in sys.modules))
main({})
"""


@pytest.mark.parametrize(
    ("argument", "variables", "expected"),
    [("", {}, "10000"), ("", {"GOMP_SPINCOUNT": "7"}, "7"), ("['--version']", {}, "None")],
    ids=["the command", "the user's value", "called by a program"],
)
def test_only_the_command_sets_variables_and_before_torch_reads_them(argument, variables, expected):
    assert python("-c", COMMAND.format(argument), "--version", **variables).split()[-2:] == [expected, "False"]


def test_generators_and_threads_are_put_back_after_a_run(clicks):
    def draws_after(job):
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(5)
        job()
        return random.random(), np.random.rand(), torch.rand(()).item()

    def run():
        folder = recbole_debias.run("Vanilla", clicks, epochs=1, **QUICK)["output"]
        recbole_debias.evaluate(folder, threads=1)

    with keeping_host_state():
        torch.set_num_threads(3)
        torch.backends.cudnn.deterministic = False
        assert draws_after(run) == draws_after(lambda: None)
        assert torch.get_num_threads() == 3
        assert not torch.backends.cudnn.deterministic


def test_a_library_that_the_program_has_imported_gets_no_stand_in(tmp_path, monkeypatch):
    (tmp_path / "imports_random.py").write_text("import random")
    monkeypatch.syspath_prepend(tmp_path)
    assert stand_ins._import_with_stand_in("imports_random", "random", {}).random is random
    assert sys.modules["random"] is random


KEEPS_AND_GIVES_BACK = """
import contextlib, psutil, torch
from recbole_debias.kernels.memory import reusing_memory

def memory_after_a_large_tensor():
    torch.ones(2**26)  # 256 MB.
    return psutil.Process().memory_info()

before = memory_after_a_large_tensor()
with contextlib.suppress(KeyError), reusing_memory():
    with reusing_memory():
        pass
    within = memory_after_a_large_tensor()
    raise KeyError
after = memory_after_a_large_tensor()
print(within.rss - after.rss, after.vms - before.vms)
"""


@only_glibc
def test_freed_memory_is_kept_within_the_block_and_given_back_after_it():
    """In a new process, as where the heap ends depends on what earlier tests left in it."""
    given_back, still_mapped = map(int, python("-c", KEEPS_AND_GIVES_BACK).split())
    assert given_back > 2**27
    assert still_mapped < 2**29  # The gap was gigabytes. A small block may stay behind the tensor, and keep its place.


@only_glibc
def test_no_address_space_is_set_aside_where_a_limit_would_count_it():
    process = psutil.Process()
    limits = process.rlimit(psutil.RLIMIT_AS)
    before = process.memory_info().vms
    process.rlimit(psutil.RLIMIT_AS, (before + 2**32, limits[1]))
    try:
        with reusing_memory():
            assert process.memory_info().vms < before + 2**24
    finally:
        process.rlimit(psutil.RLIMIT_AS, limits)
