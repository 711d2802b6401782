"""First item vectors that already say which items are liked together."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse import diags_array
from torch import Tensor

from recbole_debias.data.training_rows import TrainingRows

_SHRINKAGE = 5  # Added to each item's count, or the leading directions would be those of a few rare items.
_SPARE_DIRECTIONS, _ROUNDS = 16, 4  # Of the randomised SVD.


def spectral_vectors(rows: TrainingRows, near: Tensor) -> Tensor:
    """A unit vector for each item from the SVD of the normalised likes, and 0 for an item without any.

    Any rotation of them would serve. The one taken is the closest to `near [items, size]`, so that they agree with what
    a model has carried over from an earlier one.
    """
    by_user, by_item = np.maximum(rows.activity, 1) ** -0.5, (rows.popularity + _SHRINKAGE) ** -0.5
    likes = (diags_array(by_user) @ rows.train @ diags_array(by_item)).tocoo()
    matrix = torch.sparse_coo_tensor(
        torch.from_numpy(np.stack(likes.coords)), likes.data, likes.shape, dtype=near.dtype, check_invariants=True
    )
    size = near.shape[1]
    _, _, directions = torch.svd_lowrank(matrix, min(size + _SPARE_DIRECTIONS, *likes.shape), _ROUNDS)
    has_likes = torch.from_numpy(rows.popularity > 0)[:, None]
    vectors = (F.normalize(directions[:, 1 : size + 1]) * has_likes).to(near.device)  # The first is only popularity.
    left, _, right = torch.linalg.svd(vectors.T @ near, full_matrices=False)
    return vectors @ left @ right
