"""The numerators and the denominators of a softmax. In bfloat16 they take a fraction of the time of torch's own."""

import numpy as np
import torch
from torch import Tensor

from recbole_debias.kernels.runtime import array, inlined, parallel, prange, serial, takes_fast_path

_LOG2_E = np.float32(np.log2(np.e))
_LEAST_POWER = np.float32(-60)  # Of 2. Much smaller numbers would give denormal products, which are slow.
# 2^x on [0, 1] is 1 + x (a + x (b + x c)) to within 0.01%. bfloat16 itself rounds by 0.4%.
_A, _B, _C = np.float32(0.695117), np.float32(0.227645), np.float32(0.077067)
_FIXED_POINT = np.float32(2**30)


def exponentials(scores: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """`exp(scores + offsets - top)`, where `top` is the highest such sum of a row. There is no gradient.

    Args:
        scores: `[rows, columns]`, contiguous. They are overwritten.
        offsets: `[columns]`, in float32.

    Returns:
        The exponentials in the type of `scores`; and, in float32, each row's sum of them and its `top`, `[rows]`.
    """
    if scores.dtype != torch.bfloat16 or not takes_fast_path(scores):
        return exponentials_torch(scores, offsets)
    sums, tops = torch.empty(2, len(scores))
    _exponentials(array(scores.view(torch.int16)), array(offsets), array(sums), array(tops))
    return scores, sums, tops


def exponentials_torch(scores: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """`exponentials` in plain torch."""
    shifted = scores.float().add_(offsets)
    tops = shifted.amax(1)
    values = shifted.sub_(tops[:, None]).exp_()
    return values.to(scores.dtype), values.sum(1), tops


@parallel
def _exponentials(scores: np.ndarray, offsets: np.ndarray, sums: np.ndarray, tops: np.ndarray) -> None:
    for row in prange(len(scores)):
        top = _highest(scores[row], offsets)
        tops[row], sums[row] = top, _exponentiate(scores[row], offsets, top)


# The compiler vectorises a maximum or a sum only over integers, so both loops below keep theirs as one.
@serial
def _highest(scores: np.ndarray, offsets: np.ndarray) -> np.float32:
    top = np.int32(-(2**31))
    for n in range(len(scores)):
        top = max(top, _in_order(np.float32(_widened(scores[n]) + offsets[n]).view(np.int32)))
    return np.int32(_in_order(top)).view(np.float32)


@serial
def _exponentiate(scores: np.ndarray, offsets: np.ndarray, top: np.float32) -> np.floating:
    """Replace each score by its exponential, and return their sum."""
    total = np.int64(0)
    for n in range(len(scores)):
        power = max((_widened(scores[n]) + offsets[n] - top) * _LOG2_E, _LEAST_POWER)
        whole = np.floor(power)
        rest = power - whole
        of_whole = np.int32((np.int32(whole) + 127) << 23).view(np.float32)  # 2^whole, from its exponent's bits.
        value = np.float32(of_whole * (np.float32(1) + rest * (_A + rest * (_B + rest * _C))))
        total += np.int32(value * _FIXED_POINT)
        scores[n] = (value.view(np.int32) + 0x8000) >> 16  # Rounded to bfloat16.
    return total / _FIXED_POINT


@inlined
def _widened(bits: np.int16) -> np.float32:
    """The number that has these bits as a bfloat16."""
    return np.int32(np.int32(bits) << 16).view(np.float32)


@inlined
def _in_order(bits: np.int32) -> np.int32:
    """A float's bits as an integer that sorts as the float does, or the other way round."""
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))
