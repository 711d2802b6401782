"""What a model written for Recbole-Debias expects of its data set."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from recbole_debias.errors import InputError, nearest

if TYPE_CHECKING:
    from recbole_debias.data.rows import Rows

_RATING_LEVELS = 6  # Recbole-Debias's table has ratings of 0 to 5; a larger scale makes it longer.


class DebiasDataset:
    """Mixed into our `Dataset`."""

    config: Any
    rows: Rows

    @property
    def n_users(self) -> int:
        return self.rows.shape[0]

    @property
    def n_items(self) -> int:
        return self.rows.shape[1]

    def estimate_pscore(self) -> tuple[Tensor, str]:
        """`(count / largest count) ** eta` by item, user or rating, and the column of a batch that indexes it.

        Only training rows are counted, whichever part this is. A count is at least 1, so no weight is infinite.
        """
        method, eta = self.config["pscore_method"] or "item", self.config["eta"]
        if method == "item":
            counts, column = self.rows.popularity, self.config.typed.ITEM_ID_FIELD
        elif method == "user":
            counts, column = self.rows.activity, self.config.typed.USER_ID_FIELD
        elif method == "nb":
            counts, column = self._rating_counts(), self.config.typed.RATING_FIELD
        else:
            raise InputError(f"Bad value {method!r} for 'pscore_method': {nearest(method, ['item', 'user', 'nb'])}")
        counts = np.maximum(counts, 1)
        propensity = (counts / counts.max()) ** (1 if eta is None else eta)
        return torch.from_numpy(propensity).float().to(self.config.device), column

    def _rating_counts(self) -> np.ndarray:
        from recbole_debias.data.rows import Part  # That package imports this module.

        rows = self.rows
        ratings = None if rows.rating is None else rows.rating[rows.likes(Part.TRAIN)]
        if ratings is None or not (ratings >= 0).all():
            raise InputError("pscore_method nb needs a rating of 0 or more in every training row.")
        return np.bincount(ratings.astype(int), minlength=_RATING_LEVELS)
