"""One Adam step on some rows of a table, with a moving average of the weights."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from recbole_debias.kernels.runtime import array, parallel, prange, prefetch, soon

EPSILON = 1e-8


class AdamState(NamedTuple):
    mean: Tensor
    square: Tensor
    average: Tensor
    averaged_at: Tensor  # The step at which each row's average was last brought up to date.


class AdamStep(NamedTuple):
    number: int
    rate: float
    beta1: float
    beta2: float
    decay: float
    keep: float  # The share of the moving average that survives a step.


def adam_rows(weights: Tensor, state: AdamState, rows: Tensor, gradient: Tensor, step: AdamStep) -> None:
    """Update the distinct ``rows`` of ``weights [n, d]`` in place.

    A row stands still between its updates, so catching its average up late gives the exact dense average.
    """
    if weights.is_cpu:
        _adam(array(weights), *map(array, state), array(rows), array(gradient), *step)
    else:
        adam_rows_torch(weights, state, rows, gradient, step)


def adam_rows_torch(weights: Tensor, state: AdamState, rows: Tensor, gradient: Tensor, step: AdamStep) -> None:
    old = weights[rows]
    gradient = gradient.add(old, alpha=step.decay)
    state.mean[rows] = mean = gradient.lerp(state.mean[rows], step.beta1)
    state.square[rows] = square = gradient.square().lerp(state.square[rows], step.beta2)
    spread = (square / (1 - step.beta2**step.number)).sqrt() + EPSILON
    weights[rows] = new = old.addcdiv(mean, spread, value=-step.rate / (1 - step.beta1**step.number))
    kept = torch.pow(step.keep, step.number - 1 - state.averaged_at[rows])
    state.average[rows] = new.lerp(old.lerp(state.average[rows], kept[:, None]), step.keep)
    state.averaged_at[rows] = step.number


@parallel
def _adam(
    weights: np.ndarray,
    means: np.ndarray,
    squares: np.ndarray,
    averages: np.ndarray,
    averaged_at: np.ndarray,
    rows: np.ndarray,
    gradients: np.ndarray,
    number: int,
    rate: float,
    beta1: float,
    beta2: float,
    decay: float,
    keep: float,
) -> None:
    single = np.float32
    stride, unbias = single(rate / (1 - beta1**number)), single(1 / (1 - beta2**number))
    new1, new2, shrink, keep_now = single(1 - beta1), single(1 - beta2), single(decay), single(keep)
    for n in prange(len(rows)):
        row, coming = rows[n], soon(rows, n)
        if len(rows) < len(weights):
            prefetch(means, coming)
            prefetch(squares, coming)
            prefetch(averages, coming)
            prefetch(weights, coming)
        kept = single(keep ** (number - 1 - averaged_at[row]))
        averaged_at[row] = number
        for d in range(weights.shape[1]):
            old = weights[row, d]
            gradient = gradients[n, d] + shrink * old
            mean = means[row, d] + new1 * (gradient - means[row, d])
            square = squares[row, d] + new2 * (gradient * gradient - squares[row, d])
            new = old - stride * mean / (np.sqrt(square * unbias) + single(EPSILON))
            means[row, d], squares[row, d], weights[row, d] = mean, square, new
            averages[row, d] = new + keep_now * (old + kept * (averages[row, d] - old) - new)
