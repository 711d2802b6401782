"""Compiler options and the thread count that all primitives share."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import binding
from numba.core.cpu_options import ParallelOptions

# No fastmath: with it, freshly compiled code and the same code from the cache round differently.
_OPTIONS: dict[str, Any] = {"cache": True, "error_model": "numpy"}
# Looking for other things to run in parallel takes long to compile, and finds nothing worth it.
_ONLY_PRANGE: Any = ParallelOptions(
    dict.fromkeys(["comprehension", "reduction", "inplace_binop", "setitem", "numpy", "fusion"], False)
)

serial: Callable[[Callable[..., Any]], Any] = numba.njit(**_OPTIONS)
parallel: Callable[[Callable[..., Any]], Any] = numba.njit(parallel=_ONLY_PRANGE, **_OPTIONS)
prange: Any = numba.prange

_DEFAULT_THREADS = torch.get_num_threads()


def set_threads(count: int | None) -> None:
    """Give torch and numba the same number of threads; ``None`` means one a core."""
    count = min(count or _DEFAULT_THREADS, numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    numba.set_num_threads(count)  # First: starting numba's pool resets the OpenMP count that torch reads.
    torch.set_num_threads(count)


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
