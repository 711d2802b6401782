"""Compiler options and the threads that all primitives share.

numba's and torch's thread pools need care in a server. numba's `workqueue` pool aborts the process if two threads enter
it at once. GNU OpenMP, which both libraries use on Linux, does not survive `fork()`: numba then ends the child, and
torch waits for ever. So kernels enter the pool one at a time, and a child of a process with a pool keeps to one thread.
"""

import functools
import hashlib
import logging
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import binding
from numba.core.compiler_lock import global_compiler_lock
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


def takes_fast_path(tensor: torch.Tensor) -> bool:
    """Whether a primitive that leans on the insides of numba or torch may do so for this tensor.

    If an upgrade of either breaks them, `RECBOLE_DEBIAS_PLAIN_TORCH=1` selects the torch forms on the CPU too.
    """
    return tensor.is_cpu and os.environ.get("RECBOLE_DEBIAS_PLAIN_TORCH") != "1"


@functools.cache
def _digest_of_sources() -> str:
    """A short text that changes whenever any source file of this folder does."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:8]


def _compiled(function: Callable[..., Any], variant: str, **options: Any) -> Any:
    """`function` as a cached numba kernel. Each `variant` of its options has a cache of its own."""
    # numba's cache knows a function by its name and its own file. It sees neither the options nor the code that comes
    # from other files, such as `strips.py`, so both go into the name.
    named = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, function.__closure__)
    named.__qualname__ = f"{function.__qualname__}_{variant}_{_digest_of_sources()}"
    # No fastmath: with it, freshly compiled code and the same code from the cache round differently.
    kernel = numba.njit(error_model="numpy", **options)(named)
    with suppress(RuntimeError):  # numba found no folder that it may write to, so each process compiles for itself.
        kernel.enable_caching()
    return kernel


def serial(function: Callable[..., Any]) -> Any:
    """Compile a function on its first call. Python and other kernels may call it."""
    return _compiled(function, "serial")


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a small function into each kernel that calls it, so that the call costs nothing."""
    return numba.njit(inline="always")(function)


def parallel(function: Callable[..., Any]) -> Any:
    """Compile a function on its first call, with its `prange` loops shared among threads. Only Python may call it."""
    on_the_pool = _compiled(function, "parallel", parallel=_ONLY_PRANGE)

    @functools.cache
    def without_the_pool() -> Any:
        return _compiled(function, "one_thread", nogil=True)

    @functools.wraps(function)
    def kernel(*arguments: Any, **keywords: Any) -> Any:
        if _pool_is_lost or threads() == 1:  # Entering the pool would be a tenth of a small step.
            return without_the_pool()(*arguments, **keywords)
        with _pool_lock:
            _start_pool()
            # numba keeps a count for each calling thread. The program's own kernels get theirs back.
            programs_count, count = numba.get_num_threads(), _within_pool(threads())
            if count == programs_count:
                return on_the_pool(*arguments, **keywords)
            numba.set_num_threads(count)
            try:
                return on_the_pool(*arguments, **keywords)
            finally:
                numba.set_num_threads(programs_count)

    return kernel


@functools.cache
def _start_pool() -> None:
    """Start numba's threads. That resets the OpenMP count which torch reads, so the count is put back."""
    count = threads()
    numba.get_num_threads()
    torch.set_num_threads(count)


def _within_pool(count: int) -> int:
    return min(count, numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


def threads() -> int:
    """The number of threads that torch uses, and that the kernels therefore use."""
    return torch.get_num_threads()


def set_threads(count: int | None) -> None:
    """Give torch and the kernels the same number of threads; `None` means one for each usable core."""
    if _pool_is_lost:
        if count and count > 1:
            logger.warning("Using one thread, not %d: this process was forked from one whose threads had begun.", count)
        return
    _start_pool()  # A forked child learns from numba's pool that torch's threads may have begun too.
    torch.set_num_threads(_within_pool(count or DEFAULT_THREADS))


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
    # A fork waits for the running kernel, and then for the compiler: the child could never take their locks.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )
    os.register_at_fork(
        before=_pool_lock.acquire, after_in_parent=_pool_lock.release, after_in_child=_after_fork_in_child
    )


def with_bfloat16_products(function: Callable[..., Any]) -> Any:
    """Make `function` multiply matrices in bfloat16 on a CPU that has the instructions, which is several times faster.

    On any other CPU they would be emulated, so `function` keeps to float32 there.
    """
    features = binding.get_host_cpu_features()
    has_instructions = bool(features.get("avx512bf16") or features.get("amx-bf16"))
    return torch.autocast("cpu", torch.bfloat16, enabled=has_instructions)(function)


def array(tensor: torch.Tensor) -> np.ndarray:
    """A CPU tensor as a contiguous NumPy array, so that each kernel is compiled for one layout only.

    The array shares the tensor's memory if the tensor is contiguous.
    """
    return tensor.detach().contiguous().numpy()


@inlined
def index_ahead(index: int, count: int, distance: int) -> Any:
    """`index + distance`, but at most `count - 1`: the step of a loop to prefetch for during step `index`."""
    # A parallel loop's index is unsigned, and its sum with a signed number would be a float.
    return min(np.int64(index) + distance, count - 1)
