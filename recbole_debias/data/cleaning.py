"""Which rows are likes, and which rows stay. Every step says what it dropped."""

import logging

import numpy as np
import pandas as pd

from recbole_debias.data.feedback import ratings
from recbole_debias.data.feedback.flags import ambiguous, flag
from recbole_debias.data.feedback.rules import Verdict
from recbole_debias.data.feedback.standing import codes, is_like, settle
from recbole_debias.data.reading.values import within
from recbole_debias.errors import InputError
from recbole_debias.settings.schema import DataSettings

logger = logging.getLogger(__name__)


def keep(frame: pd.DataFrame, kept: np.ndarray, reason: str) -> pd.DataFrame:
    """The `kept` rows. `reason` ends the sentence "Dropped 12 rows ..."."""
    if not kept.any():
        raise InputError(f"No rows are left after dropping the {len(frame):,} {reason}.")
    if kept.all():
        return frame
    logger.info("  Dropped %s rows %s.", f"{len(frame) - kept.sum():,}", reason)
    return frame[kept]


def judge_ratings(events: pd.DataFrame, settings: DataSettings, known: np.ndarray | slice) -> None:
    """Complete the events' verdicts, and add `liked`. Only the `known` rows have a say in the scale of the ratings."""
    if "rating" in events and ratings.is_judged_by_scale(settings):
        given = events["rating"].to_numpy()
        if not np.isnan(given[known]).all():
            events["verdict"], least = ratings.with_scale_applied(events, given[known])
            _say_which_ratings_are_likes(given, least)
        elif not is_like(events["verdict"].to_numpy()).any():
            raise InputError("The rating column is empty. To count every row as a like, give --threshold=~.")
    events["liked"] = is_like(events["verdict"].to_numpy())
    if not events["liked"].any():
        raise InputError(
            f"None of the {len(events):,} rows is a like. Set the least value of a like, such as "
            "--threshold='{rating: 3}', or count every row with --threshold=~."
        )


def _say_which_ratings_are_likes(given: np.ndarray, least: float) -> None:
    likes, blank = int((given >= least).sum()), int(np.isnan(given).sum())
    if not likes:
        raise ambiguous(
            f"No rating is {least:g} or more: the ratings run from {np.nanmin(given):g} to {np.nanmax(given):g}.",
            {
                flag("threshold", {"rating": int(np.nanmax(given))}): "or another number, sets the least like",
                "--RATING_FIELD=~": "leaves the ratings unread",
            },
        )
    blanks = f"; {blank:,} are blank, which is neither a like nor a dislike" if blank else ""
    logger.info("  Likes are ratings of %g and up: %s of %s rows%s.", least, f"{likes:,}", f"{len(given):,}", blanks)


def one_row_a_pair(events: pd.DataFrame, settings: DataSettings) -> pd.DataFrame:
    """Each pair as it stands after all its events, sorted by user and item."""
    pairs = settle(events, settings.rm_dup_inter)
    if repeats := len(events) - len(pairs):
        logger.info("  Dropped %s rows that repeat a user and item.", f"{repeats:,}")
    pairs = keep(pairs, pairs.pop("says_something").to_numpy(), "that say nothing for or against their item")
    say_which_pairs_are_no_likes(pairs["verdict"].to_numpy())
    return pairs


def say_which_pairs_are_no_likes(verdicts: np.ndarray) -> None:
    """`verdicts` has the deciding one of each pair."""
    reasons = {Verdict.SHOWN: "passed over", Verdict.DISLIKE: "disliked or taken back", Verdict.RETURN: "returned"}
    counts = np.bincount(verdicts, minlength=len(Verdict))
    if listed := [f"{counts[verdict]:,} {reason}" for verdict, reason in reasons.items() if counts[verdict]]:
        logger.info("  Of %s pairs, these are no likes in the end: %s.", f"{len(verdicts):,}", ", ".join(listed))


def within_count_filters(pairs: pd.DataFrame, counted: np.ndarray, settings: DataSettings) -> pd.DataFrame:
    """The pairs that `in_core` keeps."""
    kept = in_core(pairs, counted, settings, settings.user_sample)
    return keep(pairs, kept, "outside user_inter_num_interval, item_inter_num_interval or user_sample")


def in_core(frame: pd.DataFrame, counted: np.ndarray, settings: DataSettings, user_sample: int | None) -> np.ndarray:
    """Rows whose user and item pass the count filters and the user sample. Only `counted` rows are counted."""
    user, item = codes(frame, "user"), codes(frame, "item")
    rules = [(user, settings.user_inter_num_interval), (item, settings.item_inter_num_interval)]

    def filter_until_stable(kept: np.ndarray) -> np.ndarray:
        while True:
            before = kept.sum()
            for ids, intervals in rules:
                if intervals:
                    kept = kept & within(np.bincount(ids[kept & counted], minlength=ids.max() + 1), intervals)[ids]
            if kept.sum() == before:
                return kept

    kept = filter_until_stable(np.ones(len(frame), bool))
    if user_sample and user_sample < len(users := np.unique(user[kept & counted])):
        logger.info("  Taking a random sample of %s users; it is not the sample of any paper.", f"{user_sample:,}")
        sample = np.random.default_rng(settings.split_seed).choice(users, user_sample, replace=False)
        kept = filter_until_stable(kept & np.isin(user, sample))
    return kept
