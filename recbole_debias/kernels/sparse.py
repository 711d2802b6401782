"""A constant sparse matrix that multiplies dense ones, with gradients."""

import copy
import warnings
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor


class SparseMatrix:
    def __init__(self, matrix: csr_array, device: torch.device) -> None:
        self._matrix, self._device = matrix, device
        self._origin: SparseMatrix | None = None
        self.starts = torch.from_numpy(matrix.indptr.astype(np.int32, copy=False)).to(device)
        self.columns = torch.from_numpy(matrix.indices.astype(np.int32, copy=False)).to(device)
        self.values = torch.from_numpy(matrix.data.astype(np.float32, copy=False)).to(device)

    @cached_property
    def _transposed_layout(self) -> tuple["SparseMatrix", Tensor]:
        """The transpose, and for each of its entries the place of the same entry here."""
        matrix = self._matrix
        places = csr_array(
            (np.arange(matrix.nnz, dtype=np.int32), matrix.indices, matrix.indptr), matrix.shape
        ).T.tocsr()
        return SparseMatrix(places, self._device), torch.from_numpy(places.data).to(self._device)

    @cached_property
    def transposed(self) -> "SparseMatrix":
        layout, places = (self._origin or self)._transposed_layout
        return layout.with_values(self.values.index_select(0, places))

    def with_values(self, values: Tensor) -> "SparseMatrix":
        """The same entries with other values, without building anything again."""
        other = copy.copy(self)
        vars(other).pop("transposed", None)
        other.values, other._origin = values, self._origin or self
        return other

    def __matmul__(self, dense: Tensor) -> Tensor:
        return _Linear.apply(dense, self, SparseMatrix.multiply)

    def power_sum(self, dense: Tensor, depth: int) -> Tensor:
        """`(I + A + ... + A^depth) dense`, keeping no layer for the backward pass."""

        def horner(matrix: SparseMatrix, start: Tensor) -> Tensor:
            total = start
            for _ in range(depth):
                total = matrix.multiply(total).add_(start)
            return total

        return _Linear.apply(dense, self, horner)

    def multiply(self, dense: Tensor) -> Tensor:
        """The product without a gradient."""
        if dense.is_cpu:
            # A weighted bag of embeddings is this very product, and its kernel is three times faster than torch.sparse.
            return torch.nn.functional.embedding_bag(
                self.columns, dense, self.starts, mode="sum", per_sample_weights=self.values, include_last_offset=True
            )
        with warnings.catch_warnings(action="ignore"):  # torch calls CSR tensors a beta feature.
            return torch.sparse_csr_tensor(self.starts, self.columns, self.values, self._matrix.shape) @ dense


class _Linear(torch.autograd.Function):
    """A polynomial of the matrix times `dense`. The gradient is the same polynomial of the transpose."""

    @staticmethod
    def forward(
        ctx: Any, dense: Tensor, matrix: SparseMatrix, apply: Callable[[SparseMatrix, Tensor], Tensor]
    ) -> Tensor:
        ctx.matrix, ctx.polynomial = matrix, apply
        return apply(matrix, dense.detach())

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        return ctx.polynomial(ctx.matrix.transposed, upstream.contiguous()), None, None
