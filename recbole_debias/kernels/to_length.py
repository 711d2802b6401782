"""Vectors brought to one length, in one pass each way."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from recbole_debias.kernels.runtime import array, parallel, prange, takes_fast_path
from recbole_debias.kernels.strips import WIDTH, add_scaled, dot, read, write, zeros

_TINY = 1e-12  # Added to a squared length, so that a vector of zeros stays one.


def to_length(vectors: Tensor, length: float) -> Tensor:
    """Each row of `vectors [rows, size]` scaled to that Euclidean length, with a gradient."""
    if takes_fast_path(vectors):
        return _ToLength.apply(vectors, length)
    return to_length_torch(vectors, length)


def to_length_torch(vectors: Tensor, length: float) -> Tensor:
    """`to_length` in plain torch."""
    return vectors * (length * torch.rsqrt(torch.linalg.vecdot(vectors, vectors) + _TINY)[:, None])


class _ToLength(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, vectors: Tensor, length: float) -> Tensor:
        ctx.vectors, ctx.length = array(vectors), length
        ctx.inverse_norms = np.empty(len(vectors), np.float32)
        scaled = torch.empty(vectors.shape)
        _forward(ctx.vectors, length, ctx.inverse_norms, scaled.numpy())
        return scaled

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        gradient = torch.empty(upstream.shape)
        _backward(ctx.vectors, ctx.length, ctx.inverse_norms, array(upstream), gradient.numpy())
        return gradient, None


@parallel
def _forward(vectors: np.ndarray, length: float, inverse_norms: np.ndarray, scaled: np.ndarray) -> None:
    for row in prange(len(vectors)):
        square = np.float32(_TINY)
        for column in range(0, vectors.shape[1], WIDTH):
            square += dot(read(vectors, row, column), read(vectors, row, column))
        inverse_norms[row] = np.float32(1) / np.sqrt(square)
        scale = length * inverse_norms[row]
        for column in range(0, vectors.shape[1], WIDTH):
            write(scaled, row, column, add_scaled(zeros(), scale, read(vectors, row, column)))


@parallel
def _backward(
    vectors: np.ndarray, length: float, inverse_norms: np.ndarray, upstream: np.ndarray, gradient: np.ndarray
) -> None:
    """The gradient is the upstream one without its part along the vector, scaled as the vector was."""
    for row in prange(len(vectors)):
        along = np.float32(0)
        for column in range(0, vectors.shape[1], WIDTH):
            along += dot(read(vectors, row, column), read(upstream, row, column))
        along *= inverse_norms[row] * inverse_norms[row]
        scale = length * inverse_norms[row]
        for column in range(0, vectors.shape[1], WIDTH):
            across = add_scaled(read(upstream, row, column), -along, read(vectors, row, column))
            write(gradient, row, column, add_scaled(zeros(), scale, across))
