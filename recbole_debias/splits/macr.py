"""`MACR`, the split of Wei et al. (KDD 2021): every item has as many held-out likes as any other."""

import numpy as np

from recbole_debias.data.rows import Part
from recbole_debias.data.selecting import rank_within
from recbole_debias.data.splitting import Likes, Split


class MacrSplit(Split):
    """Takes the shares of training, validation and test. `eval_args.quota` sets the number for each item instead."""

    honours = ("cap", "quota")
    origin = "per-item quota, as in MACR"

    def parts(self, likes: Likes, rng: np.random.Generator) -> np.ndarray:
        """Hold out the same number of each item's likes, as far as it can spare them: its latest, if there is time."""
        item, time, shares = likes.item, likes.time, self.arguments
        cap, quota = self.settings.eval_args.cap, self.settings.eval_args.quota
        shuffled = rng.permutation(len(item))
        rank = np.empty(len(item), np.int64)
        rank[shuffled] = rank_within(item[shuffled], np.zeros(len(item)) if time is None else -time[shuffled])
        count = np.bincount(item)[item]
        is_spare = rank < np.minimum(np.floor(cap * count), count - 1)
        if quota is None:  # Then it is the one that comes nearest to the shares.
            totals = np.cumsum(np.bincount(rank[is_spare], minlength=1))
            quota = 1 + int(np.abs(totals - len(item) * sum(shares[1:]) / sum(shares)).argmin())
        held_out = shuffled[(is_spare & (rank < quota))[shuffled]]
        held_out = held_out[np.argsort(item[held_out], kind="stable")]
        # Walking through the items at a steady rate gives each one its share of validation rows, to within one.
        steps = np.floor(np.arange(len(held_out) + 1) * shares[1] / sum(shares[1:]) + 1e-6)
        part = np.full(len(item), Part.TRAIN, np.int8)
        part[held_out] = np.where(np.diff(steps) > 0, Part.VALID, Part.TEST)
        return part
