"""One Adam step on some rows of a table."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from recbole_debias.kernels.runtime import array, index_ahead, parallel, prange, takes_fast_path
from recbole_debias.kernels.strips import WIDTH, prefetch

EPSILON = 1e-8
_ROWS_AHEAD = 6  # Between the row that is prefetched and the row that is updated.


class AdamStep(NamedTuple):
    """The settings of one step, with the meanings that they have in `torch.optim.Adam`."""

    number: int  # The first step is 1.
    learning_rate: float
    beta1: float
    beta2: float
    weight_decay: float


def adam_rows(weights: Tensor, means: Tensor, squares: Tensor, rows: Tensor, gradient: Tensor, step: AdamStep) -> None:
    """Update some rows of a table, and of its two moments, in place.

    Args:
        weights: The table, contiguous, `[table rows, size]`.
        means: The moving average of its gradient, likewise.
        squares: The moving average of its squared gradient, likewise.
        rows: The distinct rows to update, `[rows]`.
        gradient: Their gradient, `[rows, size]`.
        step: The settings of this step.
    """
    if takes_fast_path(weights):
        _adam(array(weights), array(means), array(squares), array(rows), array(gradient), *step)
    else:
        adam_rows_torch(weights, means, squares, rows, gradient, step)


def adam_rows_torch(
    weights: Tensor, means: Tensor, squares: Tensor, rows: Tensor, gradient: Tensor, step: AdamStep
) -> None:
    """`adam_rows` in plain torch."""
    old_weights = weights[rows]
    gradient = gradient.add(old_weights, alpha=step.weight_decay)
    mean = gradient.lerp(means[rows], step.beta1)
    square = gradient.square().lerp(squares[rows], step.beta2)
    step_size = step.learning_rate / (1 - step.beta1**step.number)
    denominator = (square / (1 - step.beta2**step.number)).sqrt() + EPSILON
    weights[rows] = old_weights.addcdiv(mean, denominator, value=-step_size)
    means[rows] = mean
    squares[rows] = square


@parallel
def _adam(
    weights: np.ndarray,
    means: np.ndarray,
    squares: np.ndarray,
    rows: np.ndarray,
    gradients: np.ndarray,
    number: int,
    learning_rate: float,
    beta1: float,
    beta2: float,
    weight_decay: float,
) -> None:
    # One float64 among these would make the whole loop compute in float64.
    step_size = np.float32(learning_rate / (1 - beta1**number))
    bias_correction = np.float32(1 / (1 - beta2**number))
    mean_rate = np.float32(1 - beta1)
    square_rate = np.float32(1 - beta2)
    decay = np.float32(weight_decay)
    size = weights.shape[1]
    rows_are_scattered = len(rows) < len(weights)
    for n in prange(len(rows)):
        if rows_are_scattered:
            coming_row = rows[index_ahead(n, len(rows), _ROWS_AHEAD)]
            for column in range(0, size, WIDTH):
                prefetch(means, coming_row, column)
                prefetch(squares, coming_row, column)
                prefetch(weights, coming_row, column)
        row = np.uint64(rows[n])  # Unsigned: no check for a negative index.
        for column in range(size):
            gradient = gradients[n, column] + decay * weights[row, column]
            mean = means[row, column] + mean_rate * (gradient - means[row, column])
            square = squares[row, column] + square_rate * (gradient * gradient - squares[row, column])
            weights[row, column] -= step_size * mean / (np.sqrt(square * bias_correction) + np.float32(EPSILON))
            means[row, column] = mean
            squares[row, column] = square
