"""The chance that a row was observed, for the methods that divide by it."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field
from torch import Tensor

from recbole_debias.data.batches import ROW
from recbole_debias.data.rows import Rows
from recbole_debias.errors import InputError
from recbole_debias.model.embedding import Batch, EmbeddingModel, EmbeddingSettings
from recbole_debias.settings.schema import Share, Weight


class PropensitySettings(EmbeddingSettings):
    pscore_method: Literal["item", "user", "nb"] = Field(description="θ by item count, by user count or by rating.")
    eta: Weight = Field(description="θ = (count / largest count)^eta.")
    min_propensity: Share = Field(description="The floor of θ.")


class PropensityModel(EmbeddingModel):
    """An embedding method that knows θ, the propensity, of each training row."""

    Settings: ClassVar[type[PropensitySettings]] = PropensitySettings
    settings: PropensitySettings
    needs_table = True

    def setup(self) -> None:
        method, rows = self.settings.pscore_method, self.rows
        if method == "nb":
            chance = _naive_bayes(rows.table)
            rows_with_each = np.ones(len(chance))
        else:
            rows_with_each = rows.popularity if method == "item" else rows.activity
            chance = np.maximum(rows_with_each, 1)
        theta = np.maximum((chance / chance.max()) ** self.settings.eta, self.settings.min_propensity)
        self.constant("theta", theta)
        self.mean_inverse_propensity = float(np.average(1 / theta, weights=rows_with_each))  # Over training rows.

    def inverse_propensity(self, batch: Batch) -> Tensor:
        """1 / θ of each positive, shape `[B]`."""
        field = {"item": self.ITEM_ID, "user": self.USER_ID, "nb": ROW}[self.settings.pscore_method]
        return 1 / self.theta[batch.interaction[field]]


def _naive_bayes(table: Rows) -> np.ndarray:
    """For each training like, P(its rating | observed) / P(its rating) (Schnabel et al., ICML 2016)."""
    ratings, is_random = table.rating, table.intervened
    if ratings is None or is_random is None or is_random.all() or not is_random.any():
        raise InputError("pscore_method nb needs ratings, and a random-exposure sample: intervened training rows.")
    _, level = np.unique(ratings, return_inverse=True)
    observed, at_random = (np.bincount(level, is_random == mark) + 1 for mark in (False, True))
    return (observed / at_random)[level[table.liked]]
