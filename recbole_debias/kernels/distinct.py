"""The distinct values of a batch of ids."""

import numpy as np
import torch
from numba.cpython.unsafe.numbers import trailing_zeros
from torch import Tensor

from recbole_debias.kernels.runtime import array, serial, takes_fast_path


def distinct(ids: Tensor, limit: int) -> tuple[Tensor, Tensor]:
    """`torch.unique` with its inverse. On the CPU it needs no sort.

    Args:
        ids: Numbers from 0 to `limit - 1`, in any shape.
        limit: The number of possible ids.

    Returns:
        The distinct ids in ascending order, `[distinct]`, and the place of each id among them, in the shape of `ids`.
    """
    if not takes_fast_path(ids):
        return torch.unique(ids, return_inverse=True)
    values, inverse = _distinct(array(ids).ravel(), limit)
    return torch.from_numpy(values), torch.from_numpy(inverse.reshape(ids.shape))


@serial
def _distinct(ids: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """Mark each id with one bit, then read the set bits in order."""
    one = np.uint64(1)
    words = np.zeros(limit // 64 + 1, np.uint64)
    for value in ids:
        if not 0 <= value < limit:
            raise IndexError("id out of range")
        words[value // 64] |= one << np.uint64(value % 64)

    values = np.empty(len(ids), np.int64)
    place_of = np.empty(limit, np.int32)
    count = 0
    for word, bits in enumerate(words):
        while bits:
            value = 64 * word + np.int64(trailing_zeros(bits))  # type: ignore[call-arg]
            values[count] = value
            place_of[value] = count
            count += 1
            bits &= bits - one  # Clears the lowest set bit.

    inverse = np.empty(len(ids), np.int64)
    for n in range(len(ids)):
        inverse[n] = place_of[ids[n]]
    return values[:count], inverse
