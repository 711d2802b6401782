"""The scores for a user of whom nothing is known: what is liked now, less the dial's price on exposure.

The dial's other terms are left out. They correct one model's view of popularity, and no model speaks here.
"""

import numpy as np

from recbole_debias.data.rows import Rows
from recbole_debias.data.training_rows import TrainingRows
from recbole_debias.ranking.dial import Dial

# The half-life is the time in which this share of the likes came in, so it suits any unit and pace of time.
_LATEST_SHARE = 0.05
_LEAST_LIKES = 500  # In that time. Fewer would rank the items by chance.


def fallback_scores(rows: Rows | TrainingRows, dial: Dial | None) -> np.ndarray:
    """Shape [items]: each item's count of likes, or -inf for one that may not be listed."""
    # A run with neither a dial nor a split by time ranks as its paper does, and as all runs of format 1 did.
    follows_time = rows.is_by_time or dial is not None
    counts = _recent_counts(rows) if follows_time else rows.popularity
    return counts * _price_factors(rows, dial) + rows.barred


def _recent_counts(rows: Rows | TrainingRows) -> np.ndarray:
    if rows.ages is None or not rows.ages.any() or len(rows.ages) <= _LEAST_LIKES:
        return rows.popularity
    half_life = np.quantile(rows.ages, max(_LATEST_SHARE, _LEAST_LIKES / len(rows.ages)))
    if not half_life:  # The times are coarse, such as years, and the last one alone holds that share.
        half_life = rows.ages[rows.ages > 0].min()
    return rows.recent_popularity(float(half_life))


def _price_factors(rows: Rows | TrainingRows, dial: Dial | None) -> np.ndarray:
    """A price that makes an item half as likely in a model's list halves its count."""
    prices = np.zeros(rows.shape[1], np.float32)
    if dial is not None and dial.setting.price:
        np.subtract(dial.setting.offsets(rows), dial.offsets.cpu().numpy(), out=prices, where=rows.barred == 0)
        prices /= dial.setting.unit
    return np.exp(-prices)
