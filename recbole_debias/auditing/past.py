"""The interactions that some lists were made from. All counts come from these, and none is held out."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from recbole_debias.config import Config
from recbole_debias.data import cleaning
from recbole_debias.data.catalogue import described
from recbole_debias.data.prepare import read_events, to_rows
from recbole_debias.data.rows import Rows
from recbole_debias.data.splitting import Split

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Past:
    """Its catalogue is the items that someone likes, and its users are those who like something."""

    rows: Rows  # Every like is a training row.
    highest_rating: float  # It sets the scale of the ratings; NaN if there are none.

    @cached_property
    def user_ids(self) -> pd.Index:
        """The raw ids, without the padding. So is `item_ids`."""
        return pd.Index(self.rows.user_ids[1:])

    @cached_property
    def item_ids(self) -> pd.Index:
        return pd.Index(self.rows.item_ids[1:])

    def title(self, item: int) -> str:
        """Empty where the data has none."""
        return self.rows.titles[item] if self.rows.titles else ""

    def mean_over_likes(self, by_item: np.ndarray) -> np.ndarray:
        """For each user, the mean of these values over the items that they like."""
        return self.rows.train @ by_item.astype(float) / np.maximum(self.rows.activity, 1)

    def with_items(self, unknown_ids: pd.Index) -> Rows:
        """The rows, with some items that nobody likes numbered after the catalogue."""
        rows = self.rows
        if unknown_ids.empty:
            return rows
        titles = rows.titles and rows.titles + [""] * len(unknown_ids)
        return replace(rows, item_ids=[*rows.item_ids, *unknown_ids], titles=titles, item_columns=None)


def read_past(config: Config) -> Past:
    """Read and judge the data as a run does. Already split files count as one."""
    events, titles = read_events(config)
    events = events.drop(columns="part", errors="ignore")
    cleaning.judge_ratings(events, config.typed, slice(None))
    highest_rating = float(events["rating"].max()) if "rating" in events else np.nan
    pairs = Split(config.typed).pairs(events)
    del events
    rows = to_rows(pairs)
    counts = (rows.liked.sum(), rows.shape[0] - 1, rows.shape[1] - 1)
    logger.info("  Kept %s likes of %s users and %s items.", *(f"{count:,}" for count in counts))
    return Past(described(rows, config.typed, titles), highest_rating)
