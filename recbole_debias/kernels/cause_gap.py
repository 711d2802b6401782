"""How far apart each row's two vectors are, in one pass over them."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from recbole_debias.kernels.runtime import array, parallel, prange


def cause_gap(vectors: Tensor, power: int) -> Tensor:
    """`mean |x - y|^power` for each row `(x, y)` of `[n, 2, d]`. The power is 1 or 2."""
    return _CauseGap.apply(vectors, power) if vectors.is_cpu else cause_gap_torch(vectors, power)


def cause_gap_torch(vectors: Tensor, power: int) -> Tensor:
    return torch.sub(*vectors.unbind(1)).abs().pow(power).mean(1)


class _CauseGap(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, vectors: Tensor, power: int) -> Tensor:
        ctx.save_for_backward(vectors)
        ctx.squared, gaps = power == 2, vectors.new_empty(len(vectors))
        _forward(array(vectors), ctx.squared, gaps.numpy())
        return gaps

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        [vectors] = ctx.saved_tensors
        gradient = vectors.new_empty(vectors.shape)
        _backward(array(vectors), ctx.squared, array(upstream), gradient.numpy())
        return gradient, None


@parallel
def _forward(vectors: np.ndarray, squared: bool, gaps: np.ndarray) -> None:
    for n in prange(len(vectors)):
        total = np.float32(0)
        for d in range(vectors.shape[2]):
            gap = vectors[n, 0, d] - vectors[n, 1, d]
            total += gap * gap if squared else abs(gap)
        gaps[n] = total / np.float32(vectors.shape[2])


@parallel
def _backward(vectors: np.ndarray, squared: bool, upstream: np.ndarray, gradient: np.ndarray) -> None:
    for n in prange(len(vectors)):
        weight = upstream[n] / np.float32(vectors.shape[2])
        for d in range(vectors.shape[2]):
            gap = vectors[n, 0, d] - vectors[n, 1, d]
            slope = weight * (gap + gap if squared else np.float32(gap > 0) - np.float32(gap < 0))
            gradient[n, 0, d], gradient[n, 1, d] = slope, -slope
