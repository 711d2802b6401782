"""The kernels under threads, after a fork, and where nothing may be written."""

import importlib
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pytest
from helpers import QUICK, ROOT, walks

import recbole_debias
from recbole_debias.kernels.runtime import parallel, prange, set_threads

PYTHONS_PRINT = print
TWO_THREADS = {"NUMBA_NUM_THREADS": "2", "OMP_NUM_THREADS": "2"}


@pytest.fixture(scope="module")
def runs(clicks, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for model, data in {"DTDN": clicks, "DCRec": walks(), "BPR": clicks}.items():
        recbole_debias.run(model, data, epochs=1, output=folder / model, **QUICK)
    return sorted(folder.iterdir())


@pytest.mark.skipif(not hasattr(os, "fork"), reason="Windows has no fork.")
@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_lists_are_the_same_from_several_threads_and_after_a_fork(runs, layer):
    server = subprocess.run(
        [sys.executable, Path(__file__).with_name("serve_at_once.py"), *runs],
        env=os.environ | {"NUMBA_THREADING_LAYER": layer, "PYTHONPATH": str(ROOT)} | TWO_THREADS,
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert server.returncode == 0, server.stderr


@parallel
def threads_of_a_kernel():
    count = 0
    for _ in prange(1):
        count += 1
    return count * numba.get_num_threads()


@pytest.mark.filterwarnings("ignore:.*Cannot cache")
def test_a_new_thread_keeps_to_the_thread_count_and_gets_its_own_back(monkeypatch):
    # Ray may have replaced `print` in an earlier test, and numba's `get_num_threads` compiles only with Python's own.
    monkeypatch.setattr("builtins.print", PYTHONS_PRINT)

    def counts_within_and_after_a_kernel():
        numba.set_num_threads(1)
        return threads_of_a_kernel(), numba.get_num_threads()

    set_threads(2)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(counts_within_and_after_a_kernel).result() == (min(2, numba.config.NUMBA_NUM_THREADS), 1)


def test_an_edit_of_the_strips_reaches_kernels_that_are_cached(tmp_path):
    package = tmp_path / "recbole_debias"
    shutil.copytree(ROOT / "recbole_debias", package, ignore=shutil.ignore_patterns("__pycache__"))

    def taken():
        code = "import torch; from recbole_debias.kernels.take_rows import take_rows; "
        code += "print(take_rows(torch.ones(1, 1), torch.tensor([0])).item())"
        return float(
            subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"NUMBA_CACHE_DIR": "cache"})
        )

    assert taken() == 1
    assert list(tmp_path.rglob("take_rows.*.nbi"))
    with (package / "kernels" / "strips.py").open("a") as strips:
        strips.write("read = numba.njit(inline='always')(lambda table, row, column: zeros())\n")
    assert taken() == 0


KERNELS = """
from recbole_debias.kernels.runtime import parallel, prange, serial

@serial
def doubled(value):
    return 2 * value

@parallel
def double_all(values):
    for n in prange(len(values)):
        values[n] = doubled(values[n])
"""


@pytest.mark.parametrize("is_writable", [True, False])
def test_kernels_are_cached_where_they_can_be_and_run_where_they_cannot(tmp_path, monkeypatch, is_writable):
    """A file in a folder's place stops even the superuser, which permissions would not."""
    (tmp_path / "home").touch()
    if not is_writable:
        (tmp_path / "__pycache__").touch()
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / f"installed_{is_writable}.py").write_text(KERNELS)

    values = np.arange(3)
    importlib.import_module(f"installed_{is_writable}").double_all(values)
    assert values.tolist() == [0, 2, 4]
    assert len(list(tmp_path.rglob("*.nbi"))) == (2 if is_writable else 0)
