"""The distinct values of a batch of ids."""

import numpy as np
import torch
from numba.cpython.unsafe.numbers import trailing_zeros
from torch import Tensor

from recbole_debias.kernels.runtime import array, serial


def distinct(ids: Tensor, limit: int) -> tuple[Tensor, Tensor]:
    """``torch.unique`` with its inverse, for ids below ``limit``, without sorting."""
    if not ids.is_cpu:
        return torch.unique(ids, return_inverse=True)
    values, inverse = _distinct(array(ids).ravel(), limit)
    return torch.from_numpy(values), torch.from_numpy(inverse.reshape(ids.shape))


@serial
def _distinct(ids: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray]:
    one, present = np.uint64(1), np.zeros(limit // 64 + 1, np.uint64)
    for value in ids:
        if not 0 <= value < limit:
            raise IndexError("id out of range")
        present[value >> 6] |= one << np.uint64(value & 63)
    values, place, count = np.empty(len(ids), np.int64), np.empty(limit, np.int32), 0
    for word, bits in enumerate(present):
        while bits:
            value = 64 * word + np.int64(trailing_zeros(bits))  # type: ignore[call-arg]
            values[count], place[value] = value, count
            bits &= bits - one
            count += 1
    inverse = np.empty(len(ids), np.int64)
    for n in range(len(ids)):
        inverse[n] = place[ids[n]]
    return values[:count], inverse
