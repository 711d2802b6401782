"""How far apart each node's two vectors are. It comes with the scores, so that both send back one gradient."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from recbole_debias.kernels.gather_dot import GatherDot, gather_dot_torch
from recbole_debias.kernels.runtime import array, parallel, prange, takes_fast_path
from recbole_debias.kernels.strips import WIDTH, add_scaled, dot, read, signs, write, zeros


def scores_and_gaps(vectors: Tensor, users: Tensor, items: Tensor, margins: bool, power: int) -> tuple[Tensor, Tensor]:
    """The scores of `gather_dot`, and the gap within each pair of vectors.

    Args:
        vectors: `[nodes, causes, size]`. Read as one list, vectors 0 and 1 are a pair, then 2 and 3, and so on.
        users: Row numbers of `vectors`, `[batch]`.
        items: Row numbers of `vectors`, `[candidates, batch]`.
        margins: As in `gather_dot`.
        power: 1 or 2.

    Returns:
        The scores, and the mean of `|x - y| ** power` for each pair `(x, y)`, `[nodes * causes / 2]`.
    """
    if takes_fast_path(vectors):
        return _ScoresAndGaps.apply(vectors, users, items, margins, power)
    return scores_and_gaps_torch(vectors, users, items, margins, power)


def scores_and_gaps_torch(
    vectors: Tensor, users: Tensor, items: Tensor, margins: bool, power: int
) -> tuple[Tensor, Tensor]:
    """`scores_and_gaps` in plain torch."""
    first, second = vectors.view(-1, 2, vectors.shape[2]).unbind(1)
    gaps = (first - second).abs().pow(power).mean(1)
    return gather_dot_torch(vectors, users, items, margins), gaps


class _ScoresAndGaps(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, vectors: Tensor, users: Tensor, items: Tensor, margins: bool, power: int
    ) -> tuple[Tensor, Tensor]:
        scores = GatherDot.forward(ctx, vectors, users, items, margins)
        ctx.power = power
        gaps = np.empty(len(ctx.vectors) // 2, np.float32)
        _forward(ctx.vectors, power, gaps)
        return scores, torch.from_numpy(gaps)

    @staticmethod
    def backward(ctx: Any, scores_upstream: Tensor, gaps_upstream: Tensor) -> tuple[Tensor | None, ...]:
        gradient = torch.empty(ctx.shape)
        _backward(ctx.vectors, ctx.power, array(gaps_upstream), gradient.numpy().reshape(ctx.vectors.shape))
        GatherDot.add_gradient(ctx, scores_upstream, gradient)
        return gradient, None, None, None, None


@parallel
def _forward(vectors: np.ndarray, power: int, gaps: np.ndarray) -> None:
    """Fill `gaps [pairs]` from `vectors [2 * pairs, size]`."""
    size = vectors.shape[1]
    for pair in prange(len(gaps)):
        row = 2 * np.int64(pair)
        total = np.float32(0)
        for column in range(0, size, WIDTH):
            gap = add_scaled(read(vectors, row, column), -1, read(vectors, row + 1, column))
            total += dot(gap, gap if power == 2 else signs(gap))
        gaps[pair] = total / np.float32(size)


@parallel
def _backward(vectors: np.ndarray, power: int, upstream: np.ndarray, gradient: np.ndarray) -> None:
    """Fill `gradient [2 * pairs, size]` from that of the gaps, `upstream [pairs]`."""
    size = vectors.shape[1]
    for pair in prange(len(upstream)):
        row = 2 * np.int64(pair)
        weight = upstream[pair] * power / size
        for column in range(0, size, WIDTH):
            gap = add_scaled(read(vectors, row, column), -1, read(vectors, row + 1, column))
            slope = gap if power == 2 else signs(gap)
            write(gradient, row, column, add_scaled(zeros(), weight, slope))
            write(gradient, row + 1, column, add_scaled(zeros(), -weight, slope))
