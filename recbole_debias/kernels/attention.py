"""Attention within each of many short sequences that are packed end to end, shortest first."""

import torch
import torch.nn.functional as F
from torch import Tensor

from recbole_debias.kernels.dropout import dropout


def attend(q: Tensor, k: Tensor, v: Tensor, lengths: Tensor, width: int, rate: float) -> Tensor:
    """`k` and `v` are `[tokens, heads, d]`. `q`, like the result, has a row for each token or for each sequence."""
    if not q.is_cpu:
        return attend_torch(q, k, v, lengths, width, rate)
    # Sequences of one length are one batch of matrices, so nothing is padded.
    distinct, counts = lengths.unique_consecutive(return_counts=True)
    sizes = (counts * distinct).tolist()
    asked = sizes if len(q) == len(k) else counts.tolist()
    with torch.autocast("cpu", enabled=False):  # Products of ever new shapes are slow to set up in bfloat16.
        q, k, v = (x.float().transpose(0, 1) for x in (q * q.shape[2] ** -0.5, k, v))
        groups = zip(counts.tolist(), q.split(asked, 1), k.split(sizes, 1), v.split(sizes, 1), strict=True)
        return torch.cat([_attend_group(count, rate, *pieces) for count, *pieces in groups], 1).transpose(0, 1)


def _attend_group(count: int, rate: float, *pieces: Tensor) -> Tensor:
    heads, _, size = pieces[0].shape
    q, k, v = (piece.reshape(heads * count, -1, size) for piece in pieces)
    return torch.bmm(dropout(torch.bmm(q, k.mT).softmax(2), rate, True), v).view(heads, -1, size)


def attend_torch(q: Tensor, k: Tensor, v: Tensor, lengths: Tensor, width: int, rate: float) -> Tensor:
    """One batch, padded to `width`: on a GPU, many small products cost more than the padding."""
    is_real = torch.arange(width, device=lengths.device) < lengths[:, None]
    places = is_real.flatten().nonzero_static(size=len(k))[:, 0]  # With the size given, the GPU is not waited for.

    def padded(x: Tensor) -> Tensor:
        return x.new_zeros(is_real.numel(), *x.shape[1:]).index_copy(0, places, x).unflatten(0, is_real.shape)

    inputs = (padded(q) if len(q) == len(k) else q[:, None], padded(k), padded(v))
    q4, k4, v4 = (x.transpose(1, 2) for x in inputs)
    mixed = F.scaled_dot_product_attention(q4, k4, v4, is_real[:, None, None], rate).transpose(1, 2).flatten(0, 1)
    return mixed.index_select(0, places) if len(q) == len(k) else mixed
