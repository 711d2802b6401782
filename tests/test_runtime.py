"""The kernels under threads, after a fork, and where nothing may be written."""

import importlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pytest
import torch
from helpers import QUICK, ROOT, walks

import recbole_debias
from recbole_debias.kernels.runtime import set_threads
from recbole_debias.kernels.take_rows import take_rows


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
        env=os.environ | {"NUMBA_THREADING_LAYER": layer, "NUMBA_NUM_THREADS": "2", "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert server.returncode == 0, server.stderr


def test_a_new_thread_keeps_to_the_thread_count():
    def count_after_a_kernel():
        take_rows(torch.ones(2, 1), torch.tensor([0]))
        return numba.get_num_threads()

    set_threads(1)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(count_after_a_kernel).result() == 1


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
