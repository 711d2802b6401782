"""How far apart each row's two vectors are, in one pass over them."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from recbole_debias.kernels.runtime import array, parallel, prange
from recbole_debias.kernels.strips import WIDTH, add_scaled, dot, read, signs, write, zeros


def cause_gap(vectors: Tensor, power: int) -> Tensor:
    """`mean |x - y|^power` for each row `(x, y)` of `[n, 2, d]`. The power is 1 or 2."""
    return _CauseGap.apply(vectors, power) if vectors.is_cpu else cause_gap_torch(vectors, power)


def cause_gap_torch(vectors: Tensor, power: int) -> Tensor:
    return torch.sub(*vectors.unbind(1)).abs().pow(power).mean(1)


class _CauseGap(torch.autograd.Function):
    """The kernels see the vectors as one list, where row n has x at 2n and y at 2n + 1."""

    @staticmethod
    def forward(ctx: Any, vectors: Tensor, power: int) -> Tensor:
        ctx.vectors, ctx.squared = array(vectors).reshape(-1, vectors.shape[2]), power == 2
        gaps = torch.empty(len(vectors))
        _forward(ctx.vectors, ctx.squared, gaps.numpy())
        return gaps

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        gradient = torch.empty(len(upstream), 2, ctx.vectors.shape[1])
        _backward(ctx.vectors, ctx.squared, array(upstream), gradient.numpy().reshape(ctx.vectors.shape))
        return gradient, None


@parallel
def _forward(vectors: np.ndarray, squared: bool, gaps: np.ndarray) -> None:
    for n in prange(len(gaps)):
        x, total = 2 * np.int64(n), np.float32(0)
        for d in range(0, vectors.shape[1], WIDTH):
            gap = add_scaled(read(vectors, x, d), -1, read(vectors, x + 1, d))
            total += dot(gap, gap if squared else signs(gap))
        gaps[n] = total / np.float32(vectors.shape[1])


@parallel
def _backward(vectors: np.ndarray, squared: bool, upstream: np.ndarray, gradient: np.ndarray) -> None:
    for n in prange(len(upstream)):
        x, weight = 2 * np.int64(n), upstream[n] * (1 + squared) / vectors.shape[1]
        for d in range(0, vectors.shape[1], WIDTH):
            gap = add_scaled(read(vectors, x, d), -1, read(vectors, x + 1, d))
            slope = gap if squared else signs(gap)
            write(gradient, x, d, add_scaled(zeros(), weight, slope))
            write(gradient, x + 1, d, add_scaled(zeros(), -weight, slope))
