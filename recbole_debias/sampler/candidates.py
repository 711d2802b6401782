"""The items that a sampled evaluation ranks beside the right ones."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.sparse import csr_array

from recbole_debias.kernels.draw import draw
from recbole_debias.sampler.negatives import table_of_all_items


def sampled_candidates(
    targets: csr_array, hidden: csr_array, weights: np.ndarray, count: int, seed: Sequence[int]
) -> csr_array:
    """Each row's targets, with `count` other items for each, drawn with replacement as in RecBole."""
    table = table_of_all_items(np.arange(1, len(weights), dtype=np.int32), np.r_[0.0, np.cumsum(weights[1:])])
    stream = int(np.random.default_rng(seed).integers(2**62))
    negatives = draw(table, targets, targets + hidden, count, stream, torch.device("cpu")).numpy().ravel()
    drawn = csr_array((np.ones(len(negatives), np.float32), negatives, targets.indptr * count), shape=targets.shape)
    drawn.sum_duplicates()
    return targets + drawn
