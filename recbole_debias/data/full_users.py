"""Users who have every item, and so no negative to set against a like."""

import logging

import numpy as np

from recbole_debias.errors import InputError

logger = logging.getLogger(__name__)


def rows_with_negatives(users: np.ndarray, activity: np.ndarray, drawable_items: int) -> np.ndarray:
    """The places of the training rows that a loss over pairs can use. `users` holds each row's user."""
    is_full = activity == drawable_items
    usable = np.flatnonzero(~is_full[users])
    if not len(usable):
        raise InputError("Every user has every item in training, so there is no negative to learn from.")
    if is_full.any():
        logger.warning(
            "%d user(s) have every item, and so no negatives; their rows are not in the loss.", is_full.sum()
        )
    return usable
