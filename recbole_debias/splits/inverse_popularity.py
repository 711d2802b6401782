"""`IS`, the intervened split of DTDN: a like is held out with a chance that falls with its item's count."""

import numpy as np

from recbole_debias.data.rows import Part
from recbole_debias.data.selecting import deal, is_highest, smallest
from recbole_debias.data.splitting import Likes, Split


class InversePopularitySplit(Split):
    """Takes the shares of training, validation and test."""

    honours = ("cap",)
    origin = "intervened, as in DTDN"

    def parts(self, likes: Likes, rng: np.random.Generator) -> np.ndarray:
        _, valid, test = self.arguments
        share = (valid + test) / sum(self.arguments)
        held_out = inverse_popularity_draw(likes.user, likes.item, share, self.settings.eval_args.cap, rng)
        return deal(len(likes), held_out, [Part.VALID, Part.TEST], [valid, test], rng)


def inverse_popularity_draw(
    user: np.ndarray, item: np.ndarray, share: float, cap: float, rng: np.random.Generator
) -> np.ndarray:
    """Draw each row with probability `min(cap, C / its item's count)`, leaving every user and item one row.

    That is `u < cap and u * count < C` for a uniform u, so taking the smallest products finds C.
    """
    chance = rng.random(len(item))
    keys = chance * np.bincount(item)[item]
    keys[(chance >= cap) | is_highest(item, chance)] = np.inf
    keys[is_highest(user, keys)] = np.inf
    return smallest(keys, round(share * len(item)))
