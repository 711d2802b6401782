"""The distinct values of a batch of ids."""

import numpy as np
import torch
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
    place = np.zeros(limit, np.int32)
    for value in ids:
        if not 0 <= value < limit:
            raise IndexError("id out of range")
        place[value] = 1
    values = np.empty(len(ids) + 1, np.int64)
    count = 0
    for value in range(limit):
        present = place[value]
        place[value] = count
        values[count] = value
        count += present
    inverse = np.empty(len(ids), np.int64)
    for n in range(len(ids)):
        inverse[n] = place[ids[n]]
    return values[:count], inverse
