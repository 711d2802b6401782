"""One Adam step on some rows of a table."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from recbole_debias.kernels.runtime import array, parallel, prange, soon
from recbole_debias.kernels.strips import WIDTH, prefetch

EPSILON = 1e-8


class AdamStep(NamedTuple):
    number: int
    rate: float
    beta1: float
    beta2: float
    decay: float


def adam_rows(weights: Tensor, means: Tensor, squares: Tensor, rows: Tensor, gradient: Tensor, step: AdamStep) -> None:
    """Update the distinct ``rows`` of ``weights [n, d]``, and their two moments, in place."""
    if weights.is_cpu:
        _adam(*map(array, (weights, means, squares, rows, gradient)), *step)
    else:
        adam_rows_torch(weights, means, squares, rows, gradient, step)


def adam_rows_torch(
    weights: Tensor, means: Tensor, squares: Tensor, rows: Tensor, gradient: Tensor, step: AdamStep
) -> None:
    old = weights[rows]
    gradient = gradient.add(old, alpha=step.decay)
    means[rows] = mean = gradient.lerp(means[rows], step.beta1)
    squares[rows] = square = gradient.square().lerp(squares[rows], step.beta2)
    spread = (square / (1 - step.beta2**step.number)).sqrt() + EPSILON
    weights[rows] = old.addcdiv(mean, spread, value=-step.rate / (1 - step.beta1**step.number))


@parallel
def _adam(
    weights: np.ndarray,
    means: np.ndarray,
    squares: np.ndarray,
    rows: np.ndarray,
    gradients: np.ndarray,
    number: int,
    rate: float,
    beta1: float,
    beta2: float,
    decay: float,
) -> None:
    single = np.float32
    stride, unbias = single(rate / (1 - beta1**number)), single(1 / (1 - beta2**number))
    new1, new2, shrink = single(1 - beta1), single(1 - beta2), single(decay)
    for n in prange(len(rows)):
        row, coming = np.uint64(rows[n]), rows[soon(n, len(rows), 6)]
        if len(rows) < len(weights):
            for column in range(0, weights.shape[1], WIDTH):
                prefetch(means, coming, column)
                prefetch(squares, coming, column)
                prefetch(weights, coming, column)
        for d in range(weights.shape[1]):
            gradient = gradients[n, d] + shrink * weights[row, d]
            mean = means[row, d] + new1 * (gradient - means[row, d])
            square = squares[row, d] + new2 * (gradient * gradient - squares[row, d])
            weights[row, d] -= stride * mean / (np.sqrt(square * unbias) + single(EPSILON))
            means[row, d], squares[row, d] = mean, square
