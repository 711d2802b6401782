"""Compiler options and the threads that all primitives share.

numba's and torch's thread pools need care in a server. numba's `workqueue` pool aborts the process if two threads enter
it at once. GNU OpenMP, which both libraries use on Linux, does not survive `fork()`: numba then ends the child, and
torch waits for ever. So kernels enter the pool one at a time, and a child of a process with a pool keeps to one thread.
"""

import functools
import logging
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from types import FunctionType
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import binding
from numba.core.cpu_options import ParallelOptions

from recbole_debias.machine import usable_cores

logger = logging.getLogger(__name__)

# Looking for other things to run in parallel takes long to compile, and finds nothing worth it.
_ONLY_PRANGE: Any = ParallelOptions(
    dict.fromkeys(["comprehension", "reduction", "inplace_binop", "setitem", "numpy", "fusion"], False)
)
prange: Any = numba.prange

DEFAULT_THREADS = min(torch.get_num_threads(), usable_cores())

_pool_lock = threading.Lock()
_pool_is_lost = False  # True in a child that was forked after its parent had started the pool.


def _compiled(function: Callable[..., Any], **options: Any) -> Any:
    # No fastmath: with it, freshly compiled code and the same code from the cache round differently.
    kernel = numba.njit(error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # numba found no folder that it may write to, so each process compiles for itself.
        kernel.enable_caching()
    return kernel


def serial(function: Callable[..., Any]) -> Any:
    """Compile a function on its first call. Python and other kernels may call it."""
    return _compiled(function)


def parallel(function: Callable[..., Any]) -> Any:
    """Compile a function on its first call, with its `prange` loops shared among threads. Only Python may call it."""
    on_the_pool = _compiled(function, parallel=_ONLY_PRANGE)

    @functools.cache
    def without_the_pool() -> Any:
        # numba's cache tells functions apart by name and not by options, so this form needs a name of its own.
        twin = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, function.__closure__)
        twin.__qualname__ = f"{function.__qualname__}_on_one_thread"
        return _compiled(twin, nogil=True)

    @functools.wraps(function)
    def kernel(*arguments: Any, **keywords: Any) -> Any:
        if _pool_is_lost:
            return without_the_pool()(*arguments, **keywords)
        with _pool_lock:
            # numba keeps a count for each calling thread, and a new thread's would be every core.
            numba.set_num_threads(_within_pool(threads()))
            return on_the_pool(*arguments, **keywords)

    return kernel


def _within_pool(count: int) -> int:
    return min(count, numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


def set_threads(count: int | None) -> None:
    """Give torch and the kernels the same number of threads; ``None`` means one for each usable core."""
    if _pool_is_lost:
        if count and count > 1:
            logger.warning("Using one thread, not %d: this process was forked from one whose threads had begun.", count)
        return
    count = _within_pool(count or DEFAULT_THREADS)
    numba.set_num_threads(count)  # First: starting numba's pool resets the OpenMP count that torch reads.
    torch.set_num_threads(count)


def _after_fork_in_child() -> None:
    global _pool_is_lost
    _pool_lock.release()
    try:
        numba.threading_layer()
    except ValueError:  # The parent never started a pool, so the child may start its own.
        return
    _pool_is_lost = True
    torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    # A fork waits for the running kernel: one that is still compiling holds locks that the child could never take.
    os.register_at_fork(
        before=_pool_lock.acquire, after_in_parent=_pool_lock.release, after_in_child=_after_fork_in_child
    )


def with_bfloat16_products(function: Callable[..., Any]) -> Any:
    """Several times faster on a CPU that has the instructions. On any other they are emulated, so this does nothing."""
    has_them = any(map(binding.get_host_cpu_features().get, ("avx512bf16", "amx-bf16")))
    return torch.autocast("cpu", torch.bfloat16, enabled=has_them)(function)


def threads() -> int:
    return torch.get_num_threads()


def array(tensor: torch.Tensor) -> np.ndarray:
    """A contiguous NumPy view, so that each kernel is compiled for one layout only."""
    return tensor.contiguous().numpy(force=True)


@numba.njit(inline="always")
def soon(n: int, count: int, ahead: int) -> Any:
    """Which of `count` turns to prefetch for during turn `n`."""
    return min(np.int64(n) + ahead, count - 1)  # A parallel loop's `n` is unsigned, and the sum would be a float.
