"""Dropout with a cheaper mask."""

import torch
import torch.nn.functional as F
from torch import Tensor


def dropout(values: Tensor, rate: float, training: bool) -> Tensor:
    """On a CPU, drawing the mask is most of torch's dropout; one 64-bit draw serves four values here."""
    if not (training and rate and values.is_cpu):
        return F.dropout(values, rate, training)
    draws = torch.empty(-(-values.numel() // 4), dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
    kept = draws[: values.numel()].view(values.shape) >= min(round(rate * 2**16), 2**16 - 1) - 2**15
    return values * kept.view(torch.uint8).to(values.dtype).div_(1 - rate)
