"""A constant sparse matrix that multiplies dense ones, with gradients."""

import copy
import warnings
from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse import csr_array
from torch import Tensor


class SparseMatrix:
    """A sparse matrix A on a device. The dense matrices that it multiplies get gradients; its own values do not.

    Args:
        matrix: `[rows, columns]`. On the CPU its arrays are shared where their types allow.
        device: Where the products are computed.

    Attributes:
        values: The value of each entry, in the order of `matrix.data`, `[entries]`.
    """

    def __init__(self, matrix: csr_array, device: torch.device) -> None:
        self._matrix, self._device = matrix, device
        self._original: SparseMatrix | None = None  # Copies with other values share its transposed layout.
        self._is_symmetric = False
        self.starts = torch.from_numpy(matrix.indptr.astype(np.int32, copy=False)).to(device)
        self.columns = torch.from_numpy(matrix.indices.astype(np.int32, copy=False)).to(device)
        self.values = torch.from_numpy(matrix.data.astype(np.float32, copy=False)).to(device)

    def with_values(self, values: Tensor, *, is_symmetric: bool = False) -> SparseMatrix:
        """The same entries with other values, without building anything again.

        Args:
            values: `[entries]`.
            is_symmetric: A promise that the new matrix equals its transpose, which gradients then do without.
        """
        other = copy.copy(self)
        vars(other).pop("_transposed_copy", None)
        other.values = values
        other._original = self._original or self
        other._is_symmetric = is_symmetric
        return other

    @property
    def transposed(self) -> SparseMatrix:
        """The transpose, `[columns, rows]`. It is built at most once."""
        return self if self._is_symmetric else self._transposed_copy

    @cached_property
    def _transposed_copy(self) -> SparseMatrix:
        layout, places = (self._original or self)._transposed_layout
        return layout.with_values(self.values.index_select(0, places))

    @cached_property
    def _transposed_layout(self) -> tuple[SparseMatrix, Tensor]:
        """A matrix with the entries of the transpose, and for each of them the place of the same entry here."""
        matrix = self._matrix
        numbered = csr_array((np.arange(matrix.nnz, dtype=np.int32), matrix.indices, matrix.indptr), matrix.shape)
        places = numbered.T.tocsr()
        return SparseMatrix(places, self._device), torch.from_numpy(places.data).to(self._device)

    def __matmul__(self, dense: Tensor) -> Tensor:
        """`A @ dense`, `[rows, size]`, for `dense [columns, size]`."""
        return self.power_sum(dense, depth=1, lower_weight=0.0)

    def power_sum(self, dense: Tensor, depth: int, lower_weight: float = 1.0) -> Tensor:
        """`(lower_weight (I + A + ... + A^(depth - 1)) + A^depth) @ dense`, keeping no layer for the backward pass.

        Args:
            dense: `[columns, size]`.
            depth: The highest power.
            lower_weight: The weight of each power below it.

        Returns:
            The product, `[rows, size]`.
        """
        return _PowerSum.apply(dense, self, depth, lower_weight)

    def multiply(self, dense: Tensor) -> Tensor:
        """`A @ dense` for a `dense [columns, size]` that needs no gradient."""
        if dense.is_cpu:
            # A weighted bag of embeddings is this very product, and its kernel is three times faster than torch.sparse.
            return F.embedding_bag(
                self.columns, dense, self.starts, mode="sum", per_sample_weights=self.values, include_last_offset=True
            )
        with warnings.catch_warnings(action="ignore"):  # torch calls CSR tensors a beta feature.
            return torch.sparse_csr_tensor(self.starts, self.columns, self.values, self._matrix.shape) @ dense


class _PowerSum(torch.autograd.Function):
    """The gradient of a polynomial of a matrix is the same polynomial of its transpose."""

    @staticmethod
    def forward(ctx: Any, dense: Tensor, matrix: SparseMatrix, depth: int, lower_weight: float) -> Tensor:
        ctx.matrix, ctx.depth, ctx.lower_weight = matrix, depth, lower_weight
        return _horner(matrix, dense.detach(), depth, lower_weight)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None, None]:
        return _horner(ctx.matrix.transposed, upstream.contiguous(), ctx.depth, ctx.lower_weight), None, None, None


def _horner(matrix: SparseMatrix, dense: Tensor, depth: int, lower_weight: float) -> Tensor:
    """`SparseMatrix.power_sum` by Horner's rule, without a gradient."""
    total = dense
    for _ in range(depth):
        total = matrix.multiply(total)
        if lower_weight:
            total.add_(dense, alpha=lower_weight)
    return total
