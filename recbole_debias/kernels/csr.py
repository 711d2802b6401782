"""Sparse matrices as compiled kernels take them, and the dense product of two."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from recbole_debias.kernels.runtime import parallel, prange, serial, threads


class Csr(NamedTuple):
    """A sparse matrix as kernels take it: always of the same types, so that each is compiled once."""

    starts: np.ndarray  # int64, [rows + 1]: row n has the entries from starts[n] to starts[n + 1].
    columns: np.ndarray  # uint32, [entries]
    values: np.ndarray  # float32, [entries]

    @classmethod
    def of(cls, matrix: csr_array) -> Csr:
        """The arrays of a SciPy matrix, which are copied only where their type differs."""
        return cls(
            np.ascontiguousarray(matrix.indptr, np.int64),
            np.ascontiguousarray(matrix.indices, np.int32).view(np.uint32),  # Unsigned: no check for negative indices.
            np.ascontiguousarray(matrix.data, np.float32),
        )

    def to_scipy(self, n_rows: int, n_columns: int) -> csr_array:
        """A SciPy matrix, `[n_rows, n_columns]`, that shares the columns and the values."""
        # SciPy widens the columns to the type of the starts, which would double their memory.
        starts = self.starts.astype(np.int32) if len(self.values) < 2**31 else self.starts
        return csr_array((self.values, self.columns.view(np.int32), starts), shape=(n_rows, n_columns))


def dense_product(left: Csr, right: Csr, n_columns: int) -> np.ndarray:
    """`left [rows, inner] @ right [inner, n_columns]` as a new float32 array, `[rows, n_columns]`."""
    product = np.empty((len(left.starts) - 1, n_columns), np.float32)
    _dense_product(left, right, product, threads())
    return product


@parallel
def _dense_product(left: Csr, right: Csr, product: np.ndarray, jobs: int) -> None:
    for job in prange(jobs):
        for row in range(job, len(product), jobs):
            _product_row(left, right, row, product[row])


@serial
def _product_row(left: Csr, right: Csr, row: int, total: np.ndarray) -> None:
    """Fill `total [n_columns]` with one row of `left @ right`."""
    total[:] = 0
    for entry in range(left.starts[row], left.starts[row + 1]):
        inner, weight = left.columns[entry], left.values[entry]
        entries = slice(right.starts[inner], right.starts[inner + 1])
        columns, values = right.columns[entries], right.values[entries]
        for n in range(len(columns)):
            total[columns[n]] += weight * values[n]
