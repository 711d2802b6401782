"""Compiler options and the thread count that all primitives share."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import binding, ir
from numba.core import cgutils
from numba.extending import intrinsic

# Full fastmath would assume that no value is NaN or infinite; masks and the NaN check rely on both.
_OPTIONS: dict[str, Any] = {
    "cache": True,
    "fastmath": {"reassoc", "contract", "arcp", "nsz", "afn"},
    "error_model": "numpy",
}

serial: Callable[[Callable[..., Any]], Any] = numba.njit(**_OPTIONS)
parallel: Callable[[Callable[..., Any]], Any] = numba.njit(parallel=True, **_OPTIONS)
prange: Any = numba.prange

_DEFAULT_THREADS = torch.get_num_threads()
_HAS_BFLOAT16 = any(binding.get_host_cpu_features().get(name) for name in ("avx512bf16", "amx-bf16"))


def set_threads(count: int | None) -> None:
    """Give torch and numba the same number of threads; ``None`` means one a core."""
    count = min(count or _DEFAULT_THREADS, numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    numba.set_num_threads(count)  # First: starting numba's pool resets the OpenMP count that torch reads.
    torch.set_num_threads(count)


def bfloat16_products(wanted: bool) -> torch.autocast:
    """Several times faster on a CPU that has the instructions. On any other they are emulated, so this does nothing."""
    return torch.autocast("cpu", torch.bfloat16, enabled=wanted and _HAS_BFLOAT16)


def threads() -> int:
    return torch.get_num_threads()


def array(tensor: torch.Tensor) -> np.ndarray:
    """A contiguous NumPy view, so that each kernel is compiled for one layout only."""
    return tensor.contiguous().numpy(force=True)


@intrinsic
def _prefetch(typing_context: Any, address: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        for_reading, keep_close, is_data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(hint, [builder.inttoptr(args[0], cgutils.voidptr_t), for_reading, keep_close, is_data])

    return numba.void(numba.intp), build


@numba.njit(inline="always")
def prefetch(table: np.ndarray, row: int) -> None:
    """Start loading a row that will be needed soon. Scattered rows are otherwise waited for one by one."""
    start = np.intp(table.ctypes.data) + row * table.strides[0]
    for offset in range(0, table.strides[0], 64):
        _prefetch(start + offset)  # type: ignore[call-arg]


@serial
def soon(rows: np.ndarray, n: int) -> int:
    """The row to prefetch while row `n` is in work."""
    ahead = np.int64(n) + 6  # In a parallel loop `n` is unsigned, and its sum with a signed number would be a float.
    return rows[ahead if ahead < len(rows) else -1]
