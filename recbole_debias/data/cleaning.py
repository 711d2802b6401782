"""Which rows are likes, and which rows stay. Every step says what it dropped."""

import logging

import numpy as np
import pandas as pd

from recbole_debias.config import Config
from recbole_debias.data.reading import names_rating, within
from recbole_debias.errors import InputError

logger = logging.getLogger(__name__)

_SCALES = (1, 5, 10, 20, 100)


def codes(frame: pd.DataFrame, name: str) -> np.ndarray:
    return frame[name].cat.codes.to_numpy()


def pair_numbers(frame: pd.DataFrame) -> np.ndarray:
    """A number for each row's user and item, which sorts by user and then by item."""
    return codes(frame, "user").astype(np.int64) * len(frame["item"].cat.categories) + codes(frame, "item")


def keep(frame: pd.DataFrame, kept: np.ndarray, reason: str) -> pd.DataFrame:
    if not kept.any():
        raise InputError(f"No rows are left after dropping the {len(frame):,} {reason}.")
    if kept.all():
        return frame
    logger.info("Dropped %s rows %s.", f"{len(frame) - kept.sum():,}", reason)
    return frame[kept]


def one_row_a_pair(frame: pd.DataFrame, config: Config) -> pd.DataFrame:
    """Also sorts by user and item. A pair that is in two parts stays in the earlier one."""
    pairs = pair_numbers(frame)
    order = np.argsort(pairs)
    repeats = np.diff(pairs[order]) == 0
    if repeats.any():
        places = np.flatnonzero(np.r_[repeats, False] | np.r_[False, repeats])
        tied = order[places]
        sign = 1 if config["rm_dup_inter"] == "first" else -1
        time = np.nan_to_num(frame["time"].to_numpy()[tied], nan=-np.inf) if "time" in frame else tied
        part = frame["part"].to_numpy()[tied] if "part" in frame else np.zeros_like(tied)
        order[places] = tied[np.lexsort((sign * tied, sign * time, part, pairs[tied]))]
    return keep(frame.take(order), np.r_[True, ~repeats], "that repeat a user and item")


def like_threshold(ratings: np.ndarray, config: Config) -> float | None:
    """`None` if every row is a like: by request, or because `val_interval` has judged the ratings already."""
    threshold = config["threshold"]
    if isinstance(threshold, dict):
        return float(*threshold.values())
    is_filtered = any(names_rating(config, name) for name in config["val_interval"] or {})
    return None if threshold is None or is_filtered else _least_like(ratings)


def likes(frame: pd.DataFrame, config: Config, known: np.ndarray | slice = slice(None)) -> np.ndarray:
    """Which rows are likes. Only the `known` rows have a say in the scale of the ratings."""
    least = like_threshold(frame["rating"].to_numpy()[known], config) if "rating" in frame else None
    if least is None:
        logger.info("Every row counts as a like%s.", "" if "rating" in frame else ": there is no rating column")
        return np.ones(len(frame), bool)
    liked = frame["rating"].to_numpy() >= least
    if not liked.any():
        raise InputError(f"No rating is {least:g} or more. Set the least like, such as --threshold='{{rating: 3}}'.")
    logger.info("Likes are ratings of %g and up: %s of %s rows.", least, f"{liked.sum():,}", f"{len(liked):,}")
    return liked


def _least_like(ratings: np.ndarray) -> float:
    """4 of 5, or the same share of the smallest usual scale that holds the ratings."""
    ratings = ratings[~np.isnan(ratings)]
    if not len(ratings):
        raise InputError("The rating column is empty. To count every row as a like, give --threshold=~.")
    if ratings.max() > _SCALES[-1]:
        raise InputError(
            f"The ratings go up to {ratings.max():g}, which fits no usual scale. Set the least like, such as "
            "--threshold='{rating: 4}'; if they are counts or weights, give --threshold=~."
        )
    return next(top for top in _SCALES if ratings.max() <= top) * 4 / 5


def in_core(frame: pd.DataFrame, counted: np.ndarray, config: Config, user_sample: int | None) -> np.ndarray:
    """Rows whose user and item pass the count filters and the user sample. Only `counted` rows are counted."""
    user, item = codes(frame, "user"), codes(frame, "item")
    rules = [(user, config["user_inter_num_interval"]), (item, config["item_inter_num_interval"])]

    def settle(kept: np.ndarray) -> np.ndarray:
        while True:
            before = kept.sum()
            for ids, intervals in rules:
                if intervals:
                    kept = kept & within(np.bincount(ids[kept & counted], minlength=ids.max() + 1), intervals)[ids]
            if kept.sum() == before:
                return kept

    kept = settle(np.ones(len(frame), bool))
    if user_sample and user_sample < len(users := np.unique(user[kept & counted])):
        logger.info("Taking a random sample of %s users; it is not the sample of any paper.", f"{user_sample:,}")
        sample = np.random.default_rng(config["split_seed"]).choice(users, user_sample, replace=False)
        kept = settle(kept & np.isin(user, sample))
    return kept
