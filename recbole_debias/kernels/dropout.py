"""Dropout with a cheaper mask."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

_LEVELS = 2**16  # The values of a 16-bit draw.


def dropout(values: Tensor, rate: float, training: bool) -> Tensor:
    """`torch.nn.functional.dropout`. On a CPU most of its time goes into the mask, so one draw serves four values here.

    Args:
        values: A tensor of any shape.
        rate: The chance that a value becomes 0. The others are divided by `1 - rate`.
        training: If false, nothing is dropped.

    Returns:
        A tensor in the shape of `values`.
    """
    if not (training and rate and values.is_cpu):
        return F.dropout(values, rate, training)
    count = values.numel()
    wide_draws = torch.empty(math.ceil(count / 4), dtype=torch.int64).random_(torch.iinfo(torch.int64).min, None)
    draws = wide_draws.view(torch.int16)[:count].view(values.shape)
    dropped_levels = min(round(rate * _LEVELS), _LEVELS - 1)
    is_kept = draws >= torch.iinfo(torch.int16).min + dropped_levels
    scales = is_kept.view(torch.uint8).to(values.dtype).div_(1 - rate)  # Bytes convert faster than booleans.
    return values * scales
