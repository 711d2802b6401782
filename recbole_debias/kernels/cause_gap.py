"""How far apart each node's two vectors are. It comes with the scores, so that both send back one gradient."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from recbole_debias.kernels.gather_dot import GatherDot, gather_dot_torch
from recbole_debias.kernels.runtime import array, parallel, prange
from recbole_debias.kernels.strips import WIDTH, add_scaled, dot, read, signs, write, zeros


def scores_and_gaps(vectors: Tensor, users: Tensor, items: Tensor, margins: bool, power: int) -> tuple[Tensor, Tensor]:
    """`gather_dot`, and `mean |x - y|^power` for each pair `(x, y)` of neighbouring vectors. The power is 1 or 2."""
    return (_ScoresAndGaps.apply if vectors.is_cpu else scores_and_gaps_torch)(vectors, users, items, margins, power)


def scores_and_gaps_torch(
    vectors: Tensor, users: Tensor, items: Tensor, margins: bool, power: int
) -> tuple[Tensor, Tensor]:
    x, y = vectors.view(-1, 2, vectors.shape[2]).unbind(1)
    return gather_dot_torch(vectors, users, items, margins), (x - y).abs().pow(power).mean(1)


class _ScoresAndGaps(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, vectors: Tensor, users: Tensor, items: Tensor, margins: bool, power: int
    ) -> tuple[Tensor, Tensor]:
        scores = GatherDot.forward(ctx, vectors, users, items, margins)
        ctx.squared, gaps = power == 2, np.empty(len(ctx.arrays[0]) // 2, np.float32)
        _forward(ctx.arrays[0], ctx.squared, gaps)
        return scores, torch.from_numpy(gaps)

    @staticmethod
    def backward(ctx: Any, to_scores: Tensor, to_gaps: Tensor) -> tuple[Tensor | None, ...]:
        gradient = torch.empty(ctx.shape)
        _backward(ctx.arrays[0], ctx.squared, array(to_gaps), gradient.numpy().reshape(-1, ctx.shape[2]))
        return GatherDot.add_gradient(ctx, to_scores, gradient), None, None, None, None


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
