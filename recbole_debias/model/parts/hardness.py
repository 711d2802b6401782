"""How hard negatives should be, judged from the training likes alone.

Harder negatives help where taste is narrow: where many likes can be told from all but one in a few thousand of the
drawn items. Where they cannot, the hardest draws are items that the user would like as well, and they do harm.
"""

import numpy as np
import torch
from scipy.sparse import csr_array

from recbole_debias.kernels.sparse import SparseMatrix

_USERS, _USERS_A_BLOCK = 512, 32  # A block holds the nearness of each of its users to all others.
_CLEAREST = 0.1  # The likes that decide: this share of them, with the fewest rivals.
_RIVALS_A_NEGATIVE = 0.01  # How many of the draws behind one negative should be as good as such a like.
_LEAST, _MOST = 8, 32  # Less is not worth its time, and more did harm.
_LEAST_ITEMS_A_LIKE = 250  # With fewer items for each of a user's likes, taste is never narrow.


def usual_hardness(train: csr_array) -> int:
    """The number of draws that each negative should be the hardest of, for a users × items matrix of likes."""
    activity = np.diff(train.indptr)
    if train.shape[1] < _LEAST_ITEMS_A_LIKE * activity[activity > 0].mean() or activity.max() < 2:
        return 1
    rng = np.random.default_rng(0)
    users = rng.permutation(np.flatnonzero(activity > 1))[:_USERS]
    blocks = np.split(users, range(_USERS_A_BLOCK, len(users), _USERS_A_BLOCK))
    counts = np.bincount(train.indices, minlength=train.shape[1])
    likes = SparseMatrix(train, torch.device("cpu"))
    shares = [_shares_of_rivals(train, likes, counts, block, rng) for block in blocks]
    share = np.quantile(np.concatenate(shares), _CLEAREST)
    hardness = round(_RIVALS_A_NEGATIVE / max(float(share), _RIVALS_A_NEGATIVE / _MOST))
    return hardness if hardness >= _LEAST else 1


def _shares_of_rivals(
    train: csr_array, likes: SparseMatrix, counts: np.ndarray, users: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """For each user, the share of draws by popularity that their neighbours favour as much as one of their likes.

    That like is left out when the neighbours are found. `likes` is `train` again, for products on all threads.
    """
    liked, each = train[users].toarray() > 0, np.arange(len(users))
    left_out = train.indices[rng.integers(train.indptr[users], train.indptr[users + 1])]
    rarity = 1 / np.maximum(counts, 1).astype(np.float32)
    # A shared item counts for less if it is popular, and a neighbour for less if they like everything.
    histories = liked * rarity
    histories[each, left_out] = 0
    activity = torch.from_numpy(np.maximum(np.diff(train.indptr), 1))
    nearness = likes.multiply(torch.from_numpy(histories).T.contiguous()).div_(activity[:, None])
    nearness[users, each] = 0
    favour = likes.transposed.multiply(nearness).numpy().T * rarity
    is_rival = (favour >= favour[each, left_out][:, None]) & ~liked
    return is_rival @ counts / counts.sum()
