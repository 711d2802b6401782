"""Whether pairs of a row and a column are entries of a sparse matrix, on any device."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor


class Pairs:
    """The entries of a matrix with sorted indices, as ascending keys that can be searched."""

    def __init__(self, matrix: csr_array, device: torch.device) -> None:
        n_rows, self._n_columns = matrix.shape
        rows = np.repeat(np.arange(n_rows), np.diff(matrix.indptr))
        self._keys = torch.from_numpy(rows * self._n_columns + matrix.indices).to(device)

    def contain(self, rows: Tensor, columns: Tensor) -> Tensor:
        """A mask in the shape that `rows` and `columns` broadcast to."""
        keys = rows * self._n_columns + columns
        nearest = torch.searchsorted(self._keys, keys).clamp_(max=len(self._keys) - 1)
        return self._keys[nearest] == keys
